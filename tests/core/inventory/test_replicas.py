"""A restore validates what replicas share once, and must find what validating every pod finds."""

import re

import orjson
import pytest
from pydantic import TypeAdapter

from deadreckon.core.inventory import replicas
from deadreckon.core.inventory.profile import Profiles
from deadreckon.core.inventory.replicas import OWN_FIELDS, ReplicaDecoder
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.rows import NodePodsRow, PodRow, decode_row, encode_row

ABSENT = object()
VALUES = (ABSENT, None, True, 0, 7, 1.0, 1.5, "", "7", "text", [], {}, {"stage": "queued", "since": 1})


def replica(number, **fact):
    own = {"name": f"web-{number}", "uid": f"u{number}", "version": number, "created": number, "startedAt": number}
    common = {"namespace": "shop", "scheduler": "s", "phase": "Running", "node": "n", "ready": True}
    shape = {"requests": {"cpu": 1}, "tolerations": [("key", "Exists", "", "")]}
    return PodRow({**own, **common, "shape": shape, "owner": ("ReplicaSet", "web", "u"), **fact}, number, number)


def decoder():
    return ReplicaDecoder(Profiles(lambda _: ((), ())))


def decoded(by, stored):
    changed_at, pods = by.decode(stored)
    return NodePodsRow(changed_at, [row for row, _ in pods])


@pytest.mark.parametrize(
    "path",
    [
        "changed_at",
        "pods",
        "pods.1",
        *(f"pods.1.{field}" for field in PodRow.__slots__),
        *(f"pods.1.fact.{field}" for field in (*OWN_FIELDS, "ready", "phase", "shape.requests.cpu", "unknown")),
    ],
)
def test_an_odd_value_after_a_good_replica_is_converted_or_refused_as_ever(path):
    *parents, last = (int(step) if step.isdigit() else step for step in f"row.{path}".split("."))
    for value in VALUES:
        holder = envelope = orjson.loads(encode_row(NodePodsRow(5, [replica(number) for number in range(3)])))
        for step in parents:
            holder = holder[step]
        holder[last] = value
        if value is ABSENT:
            del holder[last]
        stored = orjson.dumps(envelope)
        try:
            expected = decode_row("bound", stored)
        except ValueError as error:
            with pytest.raises(type(error), match=re.escape(str(error))):
                decoder().decode(stored)
        else:
            assert repr(decoded(decoder(), stored)) == repr(expected)


def test_the_fields_that_are_checked_by_type_have_no_further_rule():
    fields = TypeAdapter(PodFact).core_schema["schema"]["fields"]
    for field, kind in OWN_FIELDS.items():
        assert fields[field]["schema"] == TypeAdapter(kind).core_schema


def test_past_its_bound_it_remembers_no_more_and_decodes_the_same(monkeypatch):
    monkeypatch.setattr(replicas, "_MOST_BYTES", 2000)
    row = NodePodsRow(5, [replica(number, labels={"shard": str(number % 50)}) for number in range(200)])
    assert decoded(by := decoder(), encode_row(row)) == row
    assert 1 < len(by.known) < 10

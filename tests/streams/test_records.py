import base64
import codecs
from collections import namedtuple

import orjson
import pytest
from hypothesis import given, strategies as st

from deadreckon.schemas.base import BadInput
from deadreckon.streams.dead_letters import DeadLetter, assemble
from deadreckon.streams.limits import BATCH_BYTES, MAX_EVENTS_PER_RECORD, MAX_NESTING, MAX_RECORD_BYTES
from deadreckon.streams.records import read_record
from tests.schemas.generators import seeded

NODE = {"kind": "Node", "metadata": {"name": "n1"}}
OBSERVED = {"type": "node.observed", "data": NODE}
TICK = {"type": "clock.ticked"}

Record = namedtuple("Record", "key value headers topic partition offset", defaults=((), "in", 1, 7))


@pytest.mark.parametrize(
    ("value", "headers"),
    [
        (orjson.dumps(OBSERVED), None),
        (codecs.BOM_UTF8 + orjson.dumps(OBSERVED, option=orjson.OPT_INDENT_2) + b"\r\n", None),
        (orjson.dumps([OBSERVED]), []),
        (orjson.dumps({"type": "ADDED", "object": NODE}), [("traceparent", None)]),
        (orjson.dumps(NODE), [("ce_type", b"node.observed"), ("content-type", b"application/json")]),
        (orjson.dumps(OBSERVED), {"ce_type": b"ignored", "content-type": b"application/cloudevents+json"}),
    ],
    ids=["structured", "as saved", "array", "watch event", "binary", "structured with ce_ headers"],
)
def test_every_form_of_an_event_gives_the_same_fact(value, headers):
    (event,) = read_record(b"east", value, headers)
    assert (event.cluster, event.fact["type"], event.fact["data"]["name"]) == ("east", "node.observed", "n1")


def test_the_cluster_is_the_events_own_then_the_key_then_default():
    def cluster(key, event, headers=None):
        return read_record(key, event and orjson.dumps(event), headers)[0].cluster

    assert cluster(b"\xff", {**TICK, "cluster": "own"}) == "own"
    assert cluster(b"key", None, [("ce_type", b"clock.ticked"), ("ce_cluster", b"own")]) == "own"
    assert cluster(b"key", TICK) == "key"
    assert cluster(None, TICK) == cluster(b"", TICK) == "default"
    assert "not UTF-8" in str(read_record(b"\xff", orjson.dumps(TICK))[0])


def nested(levels):
    return b'{"type": "clock.ticked", "extra": %b1%b}' % (b"[" * (levels - 1), b"]" * (levels - 1))


def padded(size):
    return orjson.dumps(TICK).ljust(size)


def many(count):
    return orjson.dumps([TICK] * count)


@pytest.mark.parametrize(
    ("make", "limit"), [(nested, MAX_NESTING), (padded, MAX_RECORD_BYTES), (many, MAX_EVENTS_PER_RECORD)]
)
def test_a_limit_admits_its_own_value_and_refuses_the_next(make, limit):
    assert not any(isinstance(result, BadInput) for result in read_record(None, make(limit)))
    (refusal,) = read_record(None, make(limit + 1))
    assert f"limit of {limit}" in str(refusal)


@pytest.mark.parametrize(
    "value", [None, b"", b"\xff", b"{", b"[" * 100_000 + b"]" * 100_000, b"NaN", b'"\\ud800"'], ids=range(7)
)
def test_a_record_that_is_no_json_event_gives_one_refusal(value):
    (refusal,) = read_record(None, value)
    assert isinstance(refusal, BadInput)


optional_bytes = st.none() | st.binary(max_size=20)
any_headers = st.lists(st.tuples(st.sampled_from(["ce_type", "ce_time", "deadreckon.part", "x"]), optional_bytes))


@seeded(200)
@given(optional_bytes, optional_bytes, any_headers)
def test_any_refused_bytes_come_back_from_their_dead_letter(key, value, headers):
    results = [*read_record(key, value, headers), BadInput("", "refused")]
    letter = DeadLetter.of(Record(key, value, headers), results)
    assert (letter.key, letter.value, letter.headers) == (key, value, tuple(headers))
    assert list(assemble(Record(*stored) for stored in letter.records())) == [letter]


def answers(count, **more):
    return [{"type": "binding.succeeded", "data": {"uid": f"u{n}", "node": "n"}, **more} for n in range(count)]


@pytest.mark.parametrize(
    "odd", [TICK, 7, {"kind": "Secret"}, answers(3), *answers(1, extra=answers(500)), {"type": "binding.succeeded"}]
)
def test_a_long_array_gives_what_its_items_would_alone(odd):
    def read(document):
        skipped = []
        return [str(each) for each in read_record(None, orjson.dumps(document), None, skipped.append)], skipped

    before, middle, after = (read(part) for part in (answers(100), [odd], answers(100)))
    whole = read([*answers(100) * 4, odd, *answers(100) * 4])
    assert whole == (before[0] * 4 + middle[0] + after[0] * 4, middle[1])


@pytest.mark.parametrize(
    ("ending", "problem"), [(b",]", "(char {})"), (b"," + nested(MAX_NESTING) + b"]", "nested deeper than the limit")]
)
def test_a_long_array_that_ends_badly_is_refused_whole(ending, problem):
    start, skipped = orjson.dumps([*answers(1), {"kind": "Secret"}, *answers(1000)])[:-1], []
    (refusal,) = read_record(None, start + ending, None, skipped.append)
    assert any(problem.format(len(start) + shift) in str(refusal) for shift in (0, 1))
    assert skipped == []


def test_a_bad_event_in_an_array_costs_only_itself():
    record = Record(None, orjson.dumps([TICK, {"type": "vm.stopped", "data": {}}, TICK]))
    results = read_record(record.key, record.value)
    assert [isinstance(result, BadInput) for result in results] == [False, True, False]
    letter = DeadLetter.of(record, results)
    assert (letter.origin, letter.positions, letter.cause) == ("in/1/7", (1,), "event 1: data.uid: is required")
    assert DeadLetter.of(record, [results[0]]) is None


@pytest.mark.parametrize("large", ["key", "value", "header"])
def test_an_oversized_record_is_kept_whole_in_parts_even_if_a_restart_repeats_some(large):
    parts = {"key": b"k", "value": b"\nv", "header": b"h", large: bytes(range(256)) * 20_000}
    record = Record(parts["key"], parts["value"], [("x", parts["header"]), ("empty", None)])
    letter = DeadLetter.of(record, read_record(record.key, record.value))
    stored = [Record(*each) for each in letter.records()]
    assert max(len(each.value) for each in stored) <= BATCH_BYTES
    assert list(assemble([*stored[:3], Record(None, b"a stranger's"), *stored, *stored])) == [letter]


@pytest.mark.parametrize(
    ("kind", "meant"),
    [("pod", "Pod"), ("Pods", "Pod"), ("Pdo", "Pod"), ("Nodd", "Node"), ("PersistantVolume", "PersistentVolume")],
)
def test_a_misspelt_kind_is_refused(kind, meant):
    found = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}}
    for document in (found, {"type": "ADDED", "object": found}, {"kind": "List", "items": [found]}):
        (refusal,) = read_record(None, orjson.dumps(document))
        assert str(refusal) == f"kind: '{kind}' is not a kind; did you mean {meant}?"


def test_other_projects_kinds_are_skipped_and_named():
    others = [{"apiVersion": "longhorn.io/v1", "kind": "Node"}, {"apiVersion": "example.com/v1", "kind": "Nodd"}]
    skipped = []
    assert read_record(None, orjson.dumps(others), None, skipped.append) == []
    assert skipped == ["Node of longhorn.io/v1", "Nodd"]


def test_data_base64_is_data_within_the_same_limits():
    def result(text, **more):
        event = {"type": "node.observed", "data_base64": base64.encodebytes(text).decode(), **more}
        return read_record(None, orjson.dumps(event))[0]

    assert result(orjson.dumps(NODE)) == read_record(None, orjson.dumps(OBSERVED))[0]
    assert str(result(b"\x08\x01")).startswith("data_base64: not JSON")
    assert str(result(nested(MAX_NESTING + 1))).startswith("data_base64: nested deeper")
    assert str(result(b"{}", data=NODE)).startswith("data_base64: cannot stand beside")


def in_each_mode(name, data):
    """Knative repeats the kind as an attribute."""
    attributes, payload = {"specversion": "1.0", "type": name, "cluster": "west", "kind": "Node"}, orjson.dumps(data)
    yield read_record(b"east", orjson.dumps(attributes | {"data": data}))
    yield read_record(b"east", orjson.dumps(attributes | {"data_base64": base64.b64encode(payload).decode()}))
    yield read_record(b"east", payload, {f"ce_{key}": text.encode() for key, text in attributes.items()})


@pytest.mark.parametrize(
    ("name", "data", "types"),
    [
        ("com.acme.k8s.watch", {"type": "ADDED", "object": NODE}, ["node.observed"]),
        ("com.acme.k8s.watch", {"type": "DELETED", "object": NODE}, ["node.deleted"]),
        ("com.acme.k8s.watch", {"type": "BOOKMARK", "object": NODE}, []),
        ("node.observed", {"type": "MODIFIED", "object": NODE}, ["node.observed"]),
        ("node.observed", {"type": "DELETED", "object": NODE}, ["node.deleted"]),
        ("dev.knative.apiserver.resource.add", NODE, ["node.observed"]),
        ("dev.knative.apiserver.resource.update", NODE, ["node.observed"]),
        ("dev.knative.apiserver.resource.delete", NODE, ["node.deleted"]),
        ("dev.knative.apiserver.resource.add", NODE | {"kind": "Service"}, []),
    ],
)
def test_another_producers_cloud_event_is_read_if_it_says_what_changed(name, data, types):
    for results in in_each_mode(name, data):
        assert [(each.cluster, each.fact["type"]) for each in results] == [("west", each) for each in types]


@pytest.mark.parametrize(
    ("name", "data", "remedy"),
    [
        ("com.acme.k8s.object", NODE, "may be a deleted one, so send the whole watch event"),
        ("dev.knative.apiserver.ref.add", {"kind": "Node", "name": "n1"}, "mode to Resource"),
        ("node.observd", {"type": "ADDED", "object": NODE}, "did you mean node.observed"),
        ("node.observd", NODE, "did you mean node.observed"),
        ("node.deleted", {"type": "ADDED", "object": NODE}, "contradicts its watch event"),
    ],
)
def test_any_other_type_is_refused_with_a_remedy(name, data, remedy):
    for [error] in in_each_mode(name, data):
        assert remedy in error.problem

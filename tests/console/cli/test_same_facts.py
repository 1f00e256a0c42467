"""What `send` and `dead-letters resend` publish gives a worker the facts that a replay reads from the original."""

import asyncio
import json

import orjson
import pytest
from hypothesis import example, given, strategies as st

from deadreckon.console.cli.commands.dead_letters import events_to_resend
from deadreckon.console.cli.commands.send import event_to_send
from deadreckon.console.cli.publishing import publish
from deadreckon.history.files import EventReader, read_events
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.events import EVENTS, INPUT_TOPICS, topic_of
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.limits import MAX_NESTING
from deadreckon.streams.log import Record as LogRecord
from deadreckon.streams.records import read_record, to_journal
from deadreckon.streams.trimming import trimmed_record
from tests.history.samples import lines, saved
from tests.schemas.generators import any_object, damaged, either, events, seeded, some
from tests.streams.test_records import Record
from tests.support.kafka import environment, records_of
from tests.support.programs import output

# Valid as the data of every event that is neither a Kubernetes object nor a policy.
EVERY_FIELD = {
    **dict.fromkeys(["uid", "node", "reason", "command", "workload", "check", "message", "list", "barrier"], "text"),
    **dict.fromkeys(["namespace", "name", "fleet", "room", "request", "version"], "arena"),
    **dict.fromkeys(["sequence", "generation", "resourceVersion", "replicas"], 0),
    **dict.fromkeys(["tagged", "gone", "paused", "installed"], False),
    **dict.fromkeys(["launch", "code", "pool"], "main"),
    "asked": "2026-01-01T00:00:00Z",
    "machines": [{"launch": "main-1"}],
    "event": "matchStarted",
    "kind": "Node",
    "checks": ["smoke"],
    **dict.fromkeys(["key", "meant"], "deadreckon.io/checks"),
    "mode": "shadow",
    "role": "launcher",
    "logic": 1,
    "expires": "2026-01-01T01:00:00+01:00",
    "policy": {"placement": {"strategy": "pack"}},
    "allocations": [{"fleet": "arena", "room": "a", "request": "r"}],
    "template": {"metadata": {"creationTimestamp": None}, "spec": {"containers": [{"env": [{"name": "A"}]}]}},
}
# It takes no field that it does not know.
POOL = {"name": "main", "types": [{"name": "s", "price": 0.1, "allocatable": {"cpu": 2, "memory": "8Gi"}}]}
STATUSES = {"check.reported": "failed", "room.reported": "ready"}
PLAIN_EVENTS = [
    {"type": name, "data": POOL if name == "pool.declared" else EVERY_FIELD | {"status": STATUSES.get(name)}}
    for name, each in EVENTS.items()
    if not each.kind and name != "policy.changed"
]
TIMES = ["2026-01-01", "2026-01-01T01:00:00.5+01:00", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00+05:00"]

tagged = st.builds(dict.__or__, any_object, some({"list": either("first", "")}))
watch_events = some({"type": either("ADDED", "DELETED"), "object": tagged})
envelopes = st.builds(
    dict.__or__,
    either(*PLAIN_EVENTS) | watch_events.map(lambda each: next(unwrap(each))),
    some(time=either(*TIMES), cluster=either("east", "west")),
)
documents = st.one_of(events, tagged, watch_events, envelopes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def as_a_worker_reads(cluster, event):
    return read_record(cluster.encode(), orjson.dumps([event]))[0]


@pytest.mark.parametrize("event", PLAIN_EVENTS, ids=lambda event: event["type"])
def test_every_event_type_has_a_valid_sample(event):
    """If a new type fails here, add its required fields to EVERY_FIELD."""
    assert admit(event).fact["type"] == event["type"]


@seeded(500)
@given(documents | damaged(documents))
@example(PLAIN_EVENTS)
@example([{"type": "clock.ticked", "time": time} for time in (*TIMES, "8999-12-31T23:00:00-05:00")])
def test_a_sent_or_resent_event_is_admitted_as_a_replay_admits_it(folder, document):
    reader = EventReader("lab")
    try:
        read = list(reader.events_at(saved(folder, lines(document))))
    except BadInput:
        return
    replayed = [admitted for _, admitted in read]
    assert [as_a_worker_reads(each.cluster, event_to_send(event, each)) for event, each in read] == replayed
    # Only within a file are objects that share a UID told apart.
    if any("share a UID" in sentence for sentence in reader.notes.sentences()):
        return
    letter = DeadLetter.of(Record(b"lab", json.dumps(document).encode()), [BadInput("type", "is unknown")])
    assert [as_a_worker_reads(*each) for each in events_to_resend(letter)] == replayed


@seeded(60)
@given(st.lists(documents | damaged(documents), min_size=1, max_size=3))
@example(PLAIN_EVENTS)
def test_a_forwarded_copy_has_the_facts_of_its_record_at_their_positions(written):
    record = LogRecord("theirs", 0, 0, b"lab", json.dumps(written).encode())
    results = read_record(record.key, record.value)
    if any(facts := list(map(to_journal, results))):
        copy = trimmed_record(record, results)
        assert list(map(to_journal, read_record(copy.key, copy.value, copy.headers))) == facts


def test_an_event_that_would_spoil_its_batch_is_not_resent():
    nested = json.loads("[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1))
    value = json.dumps({"kind": "Node", "metadata": {"name": "n1"}, "unread": nested}).encode()
    [refusal] = events_to_resend(DeadLetter.of(Record(b"lab", value), [BadInput("kind", "is unknown")]))
    assert str(refusal) == f"nested deeper than the limit of {MAX_NESTING} levels"


@pytest.mark.integration
@pytest.mark.parametrize("way", ["send", "resend"])
def test_kafka_holds_each_clusters_facts_in_the_order_of_the_file(connection, tmp_path, way):
    written = [*PLAIN_EVENTS]
    seeded(100)(given(documents)(lambda document: written.append(document)))()
    file = saved(tmp_path, lines(*written))
    if way == "send":
        output("send", file, "--cluster", "lab", env=environment(connection))
    else:
        letter = DeadLetter.of(Record(b"lab", json.dumps(written).encode()), [BadInput("type", "is unknown")])
        asyncio.run(publish(connection, events_to_resend(letter)))

    def by_cluster(admitted):
        return sorted(((each.cluster, each.fact) for each in admitted), key=lambda pair: pair[0])

    # Only within a file are objects that share a UID told apart.
    files = [lines(*written)] if way == "send" else map(lines, written)
    read = [each for content in files for each in read_events(saved(tmp_path, content), "lab")]
    for topic in INPUT_TOPICS:
        records = asyncio.run(records_of(connection, topic))
        found = [each for record in records for each in read_record(record.key, record.value, record.headers)]
        assert by_cluster(found) == by_cluster(admitted for event, admitted in read if topic_of(event) == topic)

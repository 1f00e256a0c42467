"""Topics of somebody else's watcher: raw watch events, keyed by object and spread over partitions."""

import asyncio
import json
import logging
from asyncio import sleep
from dataclasses import replace
from functools import partial

import orjson
import pytest
from aiokafka.admin import NewTopic

from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.agents.sequencer.relay import Relay
from deadreckon.history.broker import read_journal, read_topics
from deadreckon.history.replay import replay
from deadreckon.schemas.base import BadInput
from deadreckon.streams import watchdog
from deadreckon.streams.connection import Connection
from deadreckon.streams.dead_letters import assemble
from deadreckon.streams.keys import KeyEvidence, KeyRule, evidence_in, key_rule_for
from deadreckon.streams.log import Message, Record
from deadreckon.streams.records import read_record
from tests.agents.events import NO_LISTS, pod
from tests.agents.memory import Group, in_memory
from tests.agents.rig import until
from tests.history import samples
from tests.support.kafka import environment, records_of
from tests.support.programs import deadreckon

IGNORING = KeyRule("east", is_ignored=True)


def watched(found, change="ADDED"):
    return orjson.dumps({"type": change, "object": found})


def relay(bench, worker, offsets, partition=0):
    return worker.spawn(Relay(worker.context, Group(bench, offsets), worker.forwarder, "theirs", partition).run())


def journalled(bench, cluster="east"):
    facts = (fact for entry in bench.entries(cluster) for fact in entry.events)
    return [(fact["type"], fact["data"]["name"]) for fact in facts if fact["type"].startswith("pod.")]


@in_memory
async def test_unkeyed_records_follow_the_workers_cluster_and_keyed_ones_keep_their_own(bench):
    worker = bench.worker(partitions=(0, 1), keys=IGNORING)
    bench.store("pods", 1, Message(None, orjson.dumps(pod("unkeyed"))))
    bench.store("pods", 0, Message(b"west", orjson.dumps(pod("keyed"))))
    bench.store("theirs", 0, Message(b"\xff", orjson.dumps([pod("any-key"), {**pod("named"), "cluster": "west"}])))
    bench.store("theirs", 0, Message(b"default/x", watched({"kind": "Pdo"})))
    relay(bench, worker, {})
    await sleep(2)
    assert {name for _, name in journalled(bench)} == {"unkeyed", "any-key"}
    assert {name for _, name in journalled(bench, "west")} == {"keyed", "named"}
    (letter,) = assemble(bench.records["dead-letters", 0])
    assert (letter.key, letter.headers) == (b"east", (("deadreckon-key", b"default/x"),))
    assert "did you mean Pod" in letter.cause


@in_memory
async def test_the_backlogs_of_a_topics_partitions_are_merged_by_time(bench):
    worker = bench.worker(keys=IGNORING)
    names = [f"pod-{number}" for number in range(20)]
    for number, name in enumerate(names):
        bench.store("theirs", number % 2, Message(name.encode(), orjson.dumps(pod(name))))
        await sleep(0.002)
    read = bench.read

    async def slow_on_one_partition(topic, partition, start, end):
        await sleep(0.5 if (topic, partition) == ("theirs", 0) else 0)
        return await read(topic, partition, start, end)

    bench.read = slow_on_one_partition
    for partition in (0, 1):
        relay(bench, worker, {}, partition)
    await sleep(4)
    assert [name for _, name in journalled(bench)] == names


@in_memory
async def test_a_tombstone_deletes_its_keys_object_even_after_a_restart(bench):
    worker, offsets = bench.worker(keys=IGNORING), {}
    for key, name in ((b"default/a", "a"), (b"default/b", "b"), (b"default/c", "c"), (b"on-node-1", "x")):
        bench.store("theirs", 0, Message(key, watched(samples.pod(name, uid=f"uid-{name}"))))
    bench.store("theirs", 0, Message(b"default/a", None))
    bench.store("theirs", 0, Message(b"default/b", watched(samples.pod("b", uid="uid-b"), "DELETED")))
    first = relay(bench, worker, offsets)
    await sleep(3)
    first.cancel()
    for key in (b"default/b", b"default/c", b"default/c", b"on-node-1", b"never-seen", None):
        bench.store("theirs", 0, Message(key, None))
    relay(bench, worker, offsets)
    await sleep(3)
    assert journalled(bench)[4:] == [("pod.deleted", name) for name in "abc"]
    assert list(worker.model().state.pods.by_name) == ["default/x"]
    assert not bench.records["dead-letters", 0]


@pytest.mark.parametrize(
    ("key", "evidence"),
    [
        *((key, KeyEvidence.CERTAIN) for key in (b"shop/a", b"/registry/pods/shop/a", b"uid-1")),
        *((key, KeyEvidence.POSSIBLE) for key in (b"a", b"zone-a", b"workshop/a")),
        *((key, KeyEvidence.NONE) for key in (b"east", b"shop", None)),
    ],
)
def test_only_a_uid_or_a_namespace_and_name_is_certainly_an_objects_key(key, evidence):
    assert evidence_in(key, read_record(key, watched(samples.pod("a", namespace="shop", uid="uid-1")))) is evidence


@in_memory
async def test_without_the_flag_object_keys_hold_their_partitions_and_nothing_is_lost(bench):
    worker, offsets = bench.worker(partitions=(0, 1)), [{}, {}]
    bench.store("theirs", 0, Message(b"n1", watched(samples.node("n1"))))
    bench.store("theirs", 1, Message(b"west", orjson.dumps(pod("before"))))
    bench.store("theirs", 1, Message(b"n2", watched(samples.node("n2"))))
    bench.store("theirs", 1, Message(b"shop/a", watched(samples.pod("a", namespace="shop", uid="uid-a"))))
    relays = [relay(bench, worker, offsets[partition], partition) for partition in (0, 1)]
    await sleep(10)
    bench.store("pods", 0, Message(b"west", orjson.dumps(pod("meanwhile"))))
    await sleep(10)
    assert [name for _, name in journalled(bench, "west")] == ["before", "meanwhile"]
    assert not [entry for cluster in ("n1", "n2", "shop/a") for entry in bench.entries(cluster)]
    assert offsets == [{"theirs": 0}, {"theirs": 1}]
    held = sorted(each for each in watchdog.stalls(0) if "--ignore-keys" in each)
    assert [each.partition(":")[0] for each in held] == [f"theirs partition {n} is held at offset {n}" for n in (0, 1)]

    for each in relays:
        each.cancel()
    worker.context.reader.keys = IGNORING
    for partition in (0, 1):
        relay(bench, worker, offsets[partition], partition)
    await sleep(10)
    state = worker.model().state
    assert (sorted(state.nodes), list(state.pods.by_name)) == (["n1", "n2"], ["shop/a"])
    assert not [each for each in watchdog.stalls(0) if "--ignore-keys" in each]


@in_memory
async def test_a_cluster_may_be_named_like_its_node_or_by_the_uid_of_a_namespace(bench):
    worker = bench.worker(partitions=(0, 1))
    system = {"kind": "Namespace", "metadata": {"name": "kube-system", "uid": "0a1b"}}
    for key, found in ((b"east", samples.node("east")), (b"0a1b", system), (b"east", samples.pod("east"))):
        bench.store("theirs", 0, Message(key, watched(found)))
    relay(bench, worker, {})
    await sleep(10)
    assert (list(worker.model().state.nodes), journalled(bench)) == (["east"], [("pod.observed", "east")])
    assert bench.entries("0a1b")


@in_memory
async def test_deleting_the_offsets_recovers_a_topic_that_was_read_without_the_flag(bench):
    worker = bench.worker(partitions=(0, 1))
    bench.store("theirs", 0, Message(b"n1", watched(samples.node("n1"))))
    first = relay(bench, worker, {})
    await sleep(10)
    first.cancel()
    assert list(worker.model("n1").state.nodes) == ["n1"]
    worker.context.reader.keys = IGNORING
    relay(bench, worker, {})
    await sleep(10)
    assert (list(worker.model().state.nodes), list(worker.model("n1").state.nodes)) == (["n1"], [])


@in_memory
async def test_only_what_is_read_is_forwarded_and_each_event_keeps_its_position(bench):
    worker = bench.worker(keys=IGNORING)
    whole, partly, binary = pods = [samples.pod(name) for name in ("whole", "partly", "binary")]
    for each in pods:
        each["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    partly["spec"]["priority"] = "high"
    secret = {"kind": "Secret", "data": {"password": "hunter2"}}
    mixed = orjson.dumps([secret, {"type": "pod.observd", "data": whole}, whole, partly])
    bench.store("theirs", 0, Message(b"a", mixed))
    bench.store("theirs", 0, Message(b"b", orjson.dumps(binary), [("ce_type", b"pod.observed"), ("token", b"hunter2")]))
    relay(bench, worker, {})
    await sleep(3)
    facts = [fact for entry in bench.entries("east") for fact in entry.events]
    sources = {fact["data"]["name"]: tuple(fact["source"][2:]) for fact in facts}
    assert sources == {"whole": (0, 1), "partly": (0, 2), "binary": (1, 0)}
    assert "hunter2" not in repr([bench.records["control", partition] for partition in (0, 1)])
    assert [letter.value for letter in assemble(bench.records["dead-letters", 0])] == [mixed]


@pytest.mark.parametrize(
    ("key_of", "warnings"),
    [
        (lambda number: f"default/pod-{number}", 1),
        (lambda number: f"{number:08x}", 1),
        (lambda number: f"cluster-{number % 40}", 0),
        (lambda number: "pod-0", 0),
    ],
)
def test_keys_that_look_like_objects_are_warned_of_once(caplog, key_of, warnings):
    reader = InputReader()
    with caplog.at_level(logging.INFO):
        for number in range(200):
            for event in (pod(f"pod-{number}"), {"kind": "Service"}):
                reader.read(Record("theirs", 0, number, key_of(number).encode(), orjson.dumps(event)))
    assert (caplog.text.count("--ignore-keys"), caplog.text.count("kind Service")) == (warnings, 1)


def test_a_worker_refuses_to_ignore_keys_without_a_topic_to_do_it_on():
    connection = Connection("127.0.0.1:1", extra_topics=("deadreckon.pods",))
    with pytest.raises(BadInput, match="needs an --input-topic"):
        key_rule_for(connection, "east", True)
    assert key_rule_for(replace(connection, extra_topics=("theirs",)), "east", True) == IGNORING


@pytest.mark.integration
async def test_raw_watch_events_keyed_by_object_drive_a_worker_and_replay_to_the_same_binds(rig):
    connection, theirs = rig.connection, rig.connection.topic("theirs")
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(theirs, 7, 1, topic_configs={"cleanup.policy": "compact"})])

    async def send(found, change="ADDED"):
        name = found["metadata"]["name"]
        await rig.send("theirs", name if found["kind"] == "Node" else f"default/{name}", watched(found, change))
        # Records of one millisecond have no order between partitions.
        await sleep(0.002)

    def placed(commands):
        return {each["data"]["name"]: each["data"]["node"] for each in commands if each["type"] == "pod.bind"}

    async def binds(count):
        async def enough():
            return len(found := placed(await rig.commands())) >= count and found

        return await until(enough, f"{count} binds")

    async def is_decided(name):
        return any(each["data"].get("name") == name for each in await rig.commands())

    await rig.send("control", None, NO_LISTS)
    await send({"kind": "PersistentVolumeClaim", "metadata": {"name": "early"}})
    forgetful = rig.worker("--input-topic", theirs, "--cluster", "east")

    async def is_held():
        return "Restart every worker with --ignore-keys" in forgetful.log

    await until(is_held, "the worker without the flag holds")
    await forgetful.stop()

    for number in range(3):
        await send(samples.node(f"n{number}", "4"))
    await send({"kind": "Service", "metadata": {"name": "door"}})
    pods = [samples.pod(f"p{number}", "2", uid=f"u{number}", resourceVersion=str(number + 1)) for number in range(8)]
    for each in pods[:4]:
        await send(each)
    worker = rig.worker("--input-topic", theirs, "--ignore-keys", "--cluster", "east")
    await binds(4)
    for each in pods[4:]:
        await send(each)
        # A busy worker may fetch one partition more than the reorder window after another.
        await until(partial(is_decided, each["metadata"]["name"]), "a decision")
    await binds(6)
    await send(pods[0], "DELETED")
    await rig.send("theirs", "default/p0", None)
    await binds(7)
    await rig.send("theirs", "default/p1", None)
    live = await binds(8)
    assert (live["p6"], live["p7"], len(set(live.values()))) == (live["p0"], live["p1"], 3)
    assert len({record.partition for record in await records_of(connection, "theirs")}) > 3
    assert {each["cluster"] for each in await rig.commands()} == {"east"}
    assert not await records_of(connection, "dead-letters")
    assert "look like objects" not in worker.log
    worker.kill()

    source = ("--broker", connection.broker, "--topic", theirs, "--ignore-keys", "--cluster", "east")
    done = await asyncio.to_thread(deadreckon, "replay", *source, "--json", env=environment(connection))
    assert placed(map(json.loads, done.stdout.splitlines())) == live
    assert "Service (1)" in done.stderr
    journal = await read_journal(connection, "east")
    assert "pvc.observed" in {fact["type"] for entry in journal.entries() for fact in entry.events}
    assert placed(each.to_json() for _, commands in replay(journal) for each in commands) == live
    with pytest.raises(BadInput, match=r"several clusters.* look like objects.* add --ignore-keys"):
        await read_topics(connection, [theirs], None)

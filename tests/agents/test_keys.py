"""Topics of somebody else's watcher: raw watch events, keyed by object and spread over partitions."""

import asyncio
import json
import logging
from asyncio import sleep
from dataclasses import replace

import orjson
import pytest
from aiokafka.admin import NewTopic

from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.agents.sequencer.relay import Relay
from deadreckon.history.broker import read_journal, read_topics
from deadreckon.history.replay import replay
from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Connection
from deadreckon.streams.dead_letters import assemble
from deadreckon.streams.keys import KeyRule, key_rule_for
from deadreckon.streams.log import Message, Record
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

    def placed(commands):
        return {each["data"]["name"]: each["data"]["node"] for each in commands if each["type"] == "pod.bind"}

    async def binds(count):
        async def enough():
            return len(found := placed(await rig.commands())) >= count and found

        return await until(enough, f"{count} binds")

    await rig.send("control", None, NO_LISTS)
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
    assert placed(each.to_json() for _, commands in replay(journal) for each in commands) == live
    with pytest.raises(BadInput, match=r"several clusters.* look like objects.* add --ignore-keys"):
        await read_topics(connection, [theirs], None)

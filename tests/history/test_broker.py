"""Histories read from real Kafka: a real worker's journal, and plain producers' topics."""

import asyncio
import contextlib
import json
import time

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from deadreckon.agents.runtime.context import Tuning
from deadreckon.agents.runtime.worker import Worker
from deadreckon.core.summary import summarize
from deadreckon.history.broker import LATEST, read_journal, read_topics
from deadreckon.history.replay import final_model
from deadreckon.history.verification import verify
from deadreckon.schemas.base import SECOND, BadInput, format_time, parse_time
from deadreckon.streams.journal import extent
from deadreckon.streams.topics import ensure_topics, partition_of
from tests.agents.rig import until
from tests.history.samples import event, node, observed, pod
from tests.support.kafka import environment, records_of
from tests.support.programs import deadreckon

pytestmark = pytest.mark.integration


async def run(connection, *args):
    done = await asyncio.to_thread(deadreckon, *args, "--broker", connection.broker, env=environment(connection))
    assert done.returncode == 0, done.stderr
    return done


async def test_a_journal_is_replayed_and_verified_also_once_its_start_has_expired(connection, tmp_path):
    await ensure_topics(connection)
    worker = Worker(
        connection, tmp_path, tuning=Tuning(checkpoint_every=SECOND // 5, snapshot_after_bytes=1, snapshot_every=1)
    )
    working = asyncio.create_task(worker.run())

    async def send(*events):
        await producer.send_and_wait(connection.topic("control"), json.dumps(events).encode(), key=b"east")

    async def bound(name):
        await send(observed(pod(name, "100m")))

        async def seen():
            return any(f'"name":"{name}"'.encode() in each.value for each in await records_of(connection, "commands"))

        await until(seen, f"the bind of {name}")

    async def snapshot():
        await send(event("clock.ticked", {}))
        return (await read_journal(connection, "east", LATEST)).start

    try:
        async with connection.producer() as producer:
            await send(event("policy.changed", {"placement": {"requireLists": False}}), observed(node("n1")))
            await bound("early")
            gone = (await extent(connection, "east"))[1]

            async def snapshot_after_it():
                return (start := await snapshot()) and start.offset >= gone

            await until(snapshot_after_it, "a snapshot")
            await bound("late")
    finally:
        working.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await working

    whole = await read_journal(connection, None)
    assert (whole.cluster, whole.start, verify(whole).differing) == ("east", None, 0)
    state = summarize(final_model(whole))
    assert state["nodes"]["n1"]["requested"]["pods"] == 2
    with pytest.raises(BadInput, match="no cluster 'west'; it has 'east'"):
        await read_journal(connection, "west")

    place = TopicPartition(connection.topic("journal"), partition_of("east", connection.partitions))
    async with connection.admin() as admin:
        await admin.delete_records({place: RecordsToDelete(gone)})
    await run(connection, "export", "-o", tmp_path / "export.jsonl")
    verified = await asyncio.to_thread(deadreckon, "verify", tmp_path / "export.jsonl")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert "started from the snapshot" in verified.stdout
    assert json.loads((await run(connection, "state", "--json")).stdout) == state
    with pytest.raises(BadInput, match="is gone"):
        await read_journal(connection, "east", next(whole.entries()).time - 1)


async def test_historical_topics_are_merged_by_record_time_and_nothing_is_written(connection):
    await ensure_topics(connection)
    records = [
        ("pods", 1, 1, observed(pod("too-old"), 500), []),
        ("pods", 1, 20, {"type": "ADDED", "object": pod("first", "3")}, []),
        ("pods", 0, 30, observed(pod("second", "3"), 0), []),
        ("pods", 0, 31, {"type": "pod.observed"}, []),
        ("pods", 0, 32, observed(pod("copy")), [("deadreckon-origin", b"elsewhere")]),
        ("nodes", 0, 25, observed(node("n1")), []),
    ]
    # Recent, or retention would remove them.
    base = time.time_ns() // 10**9 * SECOND - 100 * SECOND
    async with connection.producer() as producer:
        for topic, partition, seconds, value, headers in records:
            when = {"partition": partition, "timestamp_ms": base // 1000 + seconds * 1000, "headers": headers}
            await producer.send_and_wait(connection.topic(topic), json.dumps(value).encode(), **when)

    topics = ("--topic", connection.topic("pods"), "--topic", "nodes")
    done = await run(connection, "replay", *topics, "--since", format_time(base + 10 * SECOND), "--json")
    commands = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["type"], each["data"]["name"], (parse_time(each["time"]) - base) / SECOND) for each in commands] == [
        ("pod.unschedulable", "first", 20),
        ("pod.bind", "first", 25),
        ("pod.unschedulable", "second", 30),
    ]
    assert "Left out 1 malformed" in done.stderr
    assert not await records_of(connection, "commands") + await records_of(connection, "dead-letters")
    with pytest.raises(BadInput, match="no topic 'absent'"):
        await read_topics(connection, ["absent"], None)
    with pytest.raises(BadInput, match="no entries yet"):
        await read_journal(connection, None)

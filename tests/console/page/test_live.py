"""The page and its replay process on real Kafka."""

import asyncio
import contextlib
import os
import re
import signal
from dataclasses import replace
from unittest import mock

import orjson
import psutil
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from playwright.async_api import expect

from deadreckon.agents.runtime.context import Tuning
from deadreckon.agents.runtime.worker import Worker
from deadreckon.console.http.bodies import HttpError
from deadreckon.console.page.queries import PageQueries
from deadreckon.console.page.remote import RemoteQueries
from deadreckon.core.explain.answer import Subject
from deadreckon.history.broker import LATEST, read_journal
from deadreckon.history.travel import timeline
from deadreckon.history.travel.explaining import explain
from deadreckon.history.travel.kafka_sources import KafkaCatalog
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.journal import extent
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Message
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import ensure_topics, partition_of
from tests.agents.rig import until
from tests.console.page.serving import at, history_of
from tests.support.kafka import environment, running_worker
from tests.support.programs import eventually, free_port, is_alive
from tests.support.story import event, listed, node, pod

pytestmark = pytest.mark.integration


async def send(connection, cluster, *events):
    async with KafkaSink(connection, cluster) as sink:
        await sink.send(events)


async def test_a_worker_serves_any_cluster_live_from_a_process_that_dies_with_it(page, connection, tmp_path):
    await ensure_topics(connection)
    for cluster in ("east", "west"):
        await send(connection, cluster, *listed("Node", node(f"{cluster}-1")), *listed("Pod"))
    with running_worker(tmp_path, environment(connection)) as log:
        url = await asyncio.to_thread(eventually, lambda: re.search(r"http://\S+:\d+", log.read_text()), "HTTP")
        (worker,) = (child for child in psutil.Process().children() if str(tmp_path / "tables") in child.cmdline())
        assert worker.children() == []
        await page.goto(f"{url[0]}/#cluster=west")
        await expect(page.locator("#mode")).to_have_text("Acting")
        await send(connection, "west", pod("p", 2))
        await expect(page.locator("#pointed")).to_contain_text("2 assumed")
        await page.locator("#feed a", has_text="default/p").first.click()
        await expect(page.locator("#answer")).to_contain_text("It is assumed on west-1")
        await expect(page.locator("#answer")).to_contain_text(f"{connection.topic('pods')}[")

        await page.locator("#slider").fill("0")
        await expect(page.locator("#pointed")).not_to_contain_text("2 assumed")
        await send(connection, "east", event("acting.paused"))
        await page.locator("#cluster").select_option("east")
        await expect(page.locator("#mode")).to_have_text("Paused")

        (replayer,) = worker.children()
        assert replayer.nice() > worker.nice() or worker.nice() == 19
        worker.kill()
        await asyncio.to_thread(eventually, lambda: not is_alive(replayer), "the replay process ends")
        await expect(page.locator("#banners")).to_contain_text("Not up to date: the server does not answer.")


async def test_once_the_journals_start_has_expired_the_page_starts_from_snapshots(connection, tmp_path):
    await ensure_topics(connection)
    tuning = Tuning(checkpoint_every=SECOND // 5, snapshot_after_bytes=1, snapshot_every=1)
    worker = Worker(connection, tmp_path, tuning=tuning)
    working = asyncio.create_task(worker.run())

    async def place(name):
        async def is_assumed():
            return (model := worker.model("test")) and model.state.pods.get(name) in model.state.ledger.loads

        await send(connection, "test", pod(name))
        await until(is_assumed, f"the bind of {name}")
        return worker.model("test").time

    async def is_in_a_snapshot():
        await send(connection, "test", event("clock.ticked"))
        return (start := (await read_journal(connection, "test", LATEST)).start) and start.offset >= gone

    try:
        await send(connection, "test", *listed("Node", node("n")), *listed("Pod"))
        await place("early")
        gone = (await extent(connection, "test"))[1]
        await until(is_in_a_snapshot, "a snapshot")
        placed_at = await place("late")
    finally:
        working.cancel()
        await asyncio.wait([working])
    journal = TopicPartition(connection.topic("journal"), partition_of("test", connection.partitions))
    async with connection.admin() as admin:
        await admin.delete_records({journal: RecordsToDelete(gone)})

    async with KafkaLog(connection) as log:
        catalog = KafkaCatalog(connection, log)
        assert await catalog.clusters() == ["test"]
        # Once from the oldest snapshot, and once as if the page were opened an hour later, from the newest.
        for look_back in (timeline._LOOK_BACK, -3600 * SECOND):
            with mock.patch.object(timeline, "_LOOK_BACK", look_back):
                times = timeline.Timeline(await catalog.source("test"))
                for moment, pods in ((None, {"early", "late"}), (placed_at - 1, {"early"}), (0, {"early"})):
                    async with times.at(moment) as playback:
                        assert set(playback.model.state.pods) == pods
                assert "placement" not in (await explain(times, Subject.parse("pod/early"), None)).facts


async def test_a_cluster_that_shares_a_partition_sees_only_its_own_entries_and_misses_none(connection):
    partition = partition_of("test", await ensure_topics(connection))
    async with KafkaLog(connection) as log:
        times = timeline.Timeline(await KafkaCatalog(connection, log).source("test"))
        for offset, cluster in enumerate(["other", "test", "other", "other", "test"]):
            message = Message(cluster.encode(), Entry(cluster, offset, at(offset)).encode())
            await log.append(connection.topic("journal"), partition, [message])
            async with times.at(None) as playback:
                seen = [entry.offset for entry, _ in playback.recent.provisional()]
        assert seen == [1, 4]


async def append(connection, *entries):
    partition = partition_of("test", await ensure_topics(connection))
    async with KafkaLog(connection) as log:
        await log.append(connection.topic("journal"), partition, [Message(b"test", each.encode()) for each in entries])


async def test_the_replay_process_comes_back_after_a_kill_and_stops_when_idle(connection):
    await append(connection, *history_of((0, node("n"))).entries())
    async with contextlib.aclosing(RemoteQueries(connection, "test", idle_seconds=0.3)) as queries:
        asking = asyncio.create_task(queries.ask("state", {"resource": "cpu"}))
        await asyncio.to_thread(eventually, lambda: queries.pid, "it starts")
        os.kill(queries.pid, signal.SIGKILL)
        with pytest.raises(HttpError, match="the next question starts another"):
            await asking
        await append(connection, Entry("test", 1, at(1)))
        status, body = await queries.ask("state", {"resource": "cpu"})
        assert (status, orjson.loads(body)["offset"]) == (200, 1)
        process = psutil.Process(queries.pid)
        await asyncio.to_thread(eventually, lambda: not is_alive(process), "it stops")


async def test_a_replay_that_outgrows_its_memory_is_stopped_and_says_so(connection):
    async with contextlib.aclosing(RemoteQueries(connection, "test", memory=2**20)) as queries:
        for _ in range(2):
            with pytest.raises(HttpError, match="needs more than 1 MiB"):
                await queries.ask("clusters", {})
            assert queries.pid is None


async def test_an_unreachable_broker_is_named(connection):
    address = f"127.0.0.1:{free_port()}"
    async with KafkaLog(away := replace(connection, broker=address, patience=0)) as log:
        status, body = await PageQueries(KafkaCatalog(away, log), "test").ask("state", {"resource": "cpu"})
    assert (status, address in orjson.loads(body)["message"]) == (400, True)

import asyncio
import subprocess
from asyncio import sleep
from pathlib import Path

import pytest

from deadreckon.schemas.base import format_time
from deadreckon.streams.records import read_record
from deadreckon.streams.sink import KafkaSink
from tests.agents.events import pod
from tests.agents.memory import in_memory
from tests.support.kafka import records_of

BEAT = {"type": "watcher.heartbeat", "data": {}}


@in_memory
async def test_heartbeats_add_no_cluster_and_are_passed_over_under_an_older_logic(bench):
    bench.found()
    worker = bench.worker(logic=3)
    await sleep(1)
    entries = len(bench.entries())
    bench.send(BEAT)
    await sleep(1)
    await worker.stop()
    worker = bench.worker()
    bench.send(BEAT)
    bench.send(BEAT, cluster="eats")
    await sleep(60)
    assert (len(bench.entries()), bench.entries("eats"), bench.records["dead-letters", 0]) == (entries, [], [])
    assert worker.model().acting


@in_memory
async def test_a_watcher_that_died_while_the_workers_were_away_is_missed_at_once(bench):
    bench.found()
    worker = bench.worker()
    await sleep(1)
    await worker.stop()
    for _ in range(3):
        bench.send({**BEAT, "data": {"sent": format_time(bench.now())}})
        await sleep(10)
    bench.send(pod("a"))
    await sleep(600)
    worker = bench.worker()
    await sleep(5)
    assert (worker.model().acting, bench.bound()) == (False, [])
    bench.send({**BEAT, "data": {"sent": format_time(bench.now())}})
    await sleep(1)
    assert bench.bound() == ["a"]
    bench.check_against_replay(worker)


@pytest.mark.integration
async def test_the_first_release_skips_a_heartbeat_that_this_one_sends_and_reads(released, connection):
    async with KafkaSink(connection, "east") as sink:
        await sink.send([BEAT])
    [record] = (each.value for each in await records_of(connection, "pods"))
    assert [each.fact["type"] for each in read_record(b"east", record)] == ["watcher.heartbeat"]
    script = f"from deadreckon.streams.records import read_record; print(read_record(b'east', {record!r}))"
    command = [Path(released).with_name("python"), "-Ic", script]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")

import json
import subprocess
from asyncio import sleep
from pathlib import Path

from deadreckon.schemas.base import format_time
from deadreckon.schemas.heartbeats import HEARTBEAT_KIND
from deadreckon.streams.records import read_record
from tests.agents.events import pod
from tests.agents.memory import in_memory

BEAT = {"type": "watcher.heartbeat", "kind": HEARTBEAT_KIND, "data": {}}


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


def test_the_first_release_skips_a_heartbeat_that_this_one_reads(released):
    record = json.dumps([BEAT]).encode()
    assert [each.fact["type"] for each in read_record(b"east", record)] == ["watcher.heartbeat"]
    script = f"from deadreckon.streams.records import read_record; print(read_record(b'east', {record!r}))"
    done = subprocess.run([Path(released).with_name("python"), "-Ic", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")

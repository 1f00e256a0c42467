"""A row that Kafka refuses stops nothing, and every worker still gets it."""

import asyncio
import logging
import random
import shutil

import pytest

from deadreckon.agents.decider import decider
from deadreckon.streams.log import Refused
from tests.agents.events import pod
from tests.agents.memory import in_memory
from tests.agents.rig import clusters_on, running_rig
from tests.streams.test_topics import create


def running(name, on, image_bytes):
    found = pod(name)
    # Random, because tables are compressed.
    found["data"]["spec"]["containers"][0]["image"] = random.Random(name).randbytes(image_bytes // 2).hex()
    found["data"]["spec"]["nodeName"] = on
    return found


def refuse_above(bench, most):
    write, refusals = bench.write, []

    async def limited(target, pieces, land):
        if target in ("tables", "checkpoint") and sum(len(value or b"") for *_, value in pieces) > most:
            refusals.append(target)
            raise Refused("too large")
        await write(target, pieces, land)

    bench.write = limited
    return refusals


@in_memory
async def test_a_refused_row_is_tried_once_and_a_worker_without_it_rebuilds(bench):
    refusals = refuse_above(bench, 1_000_000)
    for cluster in ("east", "west"):
        bench.found(cluster)
    worker = bench.worker(logic=3)
    for number in range(3):
        bench.send(running(f"odd-{number}", "only", 1_300_000))
        bench.send(pod(f"p{number}"), cluster="west")
        await asyncio.sleep(6)
    await worker.stop()
    assert (refusals, worker.counters.oversized_writes) == (["tables"], 3)
    assert bench.bound("west") == ["p0", "p1", "p2"]

    for rebuilds in (0, 1):
        worker = bench.worker(logic=3)
        bench.send(pod(f"after-{rebuilds}"))
        await asyncio.sleep(6)
        assert worker.counters.rebuilds == rebuilds
        bench.check_against_replay(worker)
        await worker.stop()
        del bench.rows[0]["east", ("pods", "bound/only")]
    assert (bench.bound(), bench.resets()) == (["after-0", "after-1"], [])


@in_memory
async def test_a_refused_slice_or_checkpoint_stops_nothing(bench):
    refusals = refuse_above(bench, 200)
    bench.found()
    for name in "ab":
        worker = bench.worker()
        bench.send(pod(name))
        await asyncio.sleep(6)
        bench.check_against_replay(worker)
        await worker.stop()
    assert set(refusals) == {"tables", "checkpoint"}
    assert (bench.bound(), bench.resets()) == (["a", "b"], [])


def test_a_slow_step_is_logged_with_its_cluster(monkeypatch, caplog):
    async def decide(bench):
        bench.found()
        bench.worker(logic=3)
        await asyncio.sleep(1)

    monkeypatch.setattr(decider, "_SLOW_STEP", -1)
    with caplog.at_level(logging.WARNING):
        in_memory(decide)()
    assert "cluster 'east' took 0.0 s over journal offset 0" in caplog.text
    assert "run `deadreckon upgrade`" in caplog.text


@pytest.mark.integration
async def test_a_node_whose_pods_outgrow_a_topic_of_one_megabyte(connection, tmp_path):
    await create(connection, "table-pods", cleanup_policy="compact", max_message_bytes="1000000")
    async with running_rig(connection, tmp_path) as rig:
        odd, other = clusters_on(0, 0)
        await rig.found(odd, other)
        for number in range(30):
            await rig.send("pods", odd, running(f"odd-{number}", f"{odd}-node", 60_000))
        worker = rig.worker()
        await worker.counts("oversized_writes")
        await worker.counts("checkpoints")
        worker.kill()
        shutil.rmtree(worker.tables)
        worker.start()
        await rig.add_pods(odd)
        await rig.add_pods(other)
        await rig.all_bound()
        await worker.counts("rebuilds")
    assert "Traceback" not in worker.log
    assert f"the row 'bound/{odd}-node' of cluster '{odd}' has" in worker.log

"""A worker that is too slow for its timers. Slices of a pass cost virtual time, and block the loop meanwhile."""

import asyncio
from asyncio import sleep
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from deadreckon.core.concerns.consolidation import passes
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, format_time
from tests.agents.events import node, pod
from tests.agents.memory import in_memory

NODES = 120
QUIET_SECONDS = 10
POLICY = {"placement": {"requireLists": False}, "consolidation": {"quietSeconds": QUIET_SECONDS}}


@contextmanager
def slices_that_take(seconds):
    """Each looks at one node. Yields their count by journal offset."""
    slices, run_slice = Counter(), passes.Passes.run_slice

    def run_slowly(self, key):
        slices[self._state.cluster.offset] += 1
        asyncio.get_running_loop()._time += seconds
        run_slice(self, key)

    with patch.object(passes, "_SLICE", 1), patch.object(passes.Passes, "run_slice", run_slowly):
        yield slices


async def started(bench, **tuning):
    """A long pass begins once the nodes are quiet. It finds nothing, since no pod has an owner."""
    bench.send({"type": "policy.changed", "data": POLICY})
    nodes, pods = [node(f"node-{n}") for n in range(NODES)], [pod(f"pod-{n}") for n in range(NODES)]
    for number in range(NODES):
        nodes[number]["data"]["metadata"]["labels"] = {names.CONSOLIDATE: "true"}
        pods[number]["data"]["spec"]["nodeName"] = f"node-{number}"
    bench.send(node("only"), *nodes)
    bench.send(*pods)
    worker = bench.worker(**tuning)
    await sleep(QUIET_SECONDS - 1)
    return worker


def has_ended_a_pass(worker):
    return worker.model().concern(Consolidation).passes.progress.cursor == NODES


async def beat_with_a_slow_clock(bench):
    """The sender's clock counts in an entry that is `behind`, and this one would then make the model stale."""
    bench.send({"type": "watcher.heartbeat", "data": {}})
    while True:
        await sleep(10)
        bench.send({"type": "watcher.heartbeat", "data": {"sent": format_time(bench.now() - 3600 * SECOND)}})


@in_memory
async def test_during_a_slow_pass_pods_are_bound_and_checkpoints_are_taken_and_it_ends(bench):
    with slices_that_take(0.5) as slices:
        worker = await started(bench, slice_bytes=256)
        worker.spawn(beat_with_a_slow_clock(bench))
        await sleep(20)
        checkpoints = worker.counters.checkpoints
        for name in "abc":
            sent = bench.now()
            bench.send(pod(name))
            while name not in bench.bound():
                await sleep(0.001)
            assert bench.now() - sent < 3 * SECOND
            await sleep(10)
            assert worker.model().acting
        assert worker.counters.checkpoints >= checkpoints + 3
        assert not has_ended_a_pass(worker)
        async with asyncio.timeout(60):
            while not has_ended_a_pass(worker):
                await sleep(0.5)
        assert max(slices.values()) == 2
        await worker.stop()
    with slices_that_take(0):
        bench.check_against_replay(worker)


@in_memory
async def test_a_pass_that_begins_while_the_worker_is_busy_is_not_caught_up_on_at_once(bench):
    with slices_that_take(0) as slices:
        worker = await started(bench)
        worker.freeze()
        await sleep(3.5)
        worker.thaw()
        await sleep(8)
        assert has_ended_a_pass(worker)
        assert 2 < max(slices.values()) <= 21


@in_memory
async def test_a_worker_that_keeps_up_postpones_nothing(bench):
    with slices_that_take(0.04):
        worker = await started(bench)
        stood_still = worker.model().state.cluster.stood_still
        await sleep(8)
        assert has_ended_a_pass(worker)
        assert worker.model().state.cluster.stood_still == stood_still

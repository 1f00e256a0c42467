"""A worker's memory and restart time, at one size and at a tenth of it.

    python -m benchmarks.footprint [--nodes 5000] [--pods 150000] [--plain]

Memory is the process's peak resident size. A restart runs from the process's start, with its tables intact, to the
bind of a pending pod. The cluster is that of `full_cluster`; with --plain it has only nodes and bare replicas.
"""

import argparse
from collections.abc import Iterable
from itertools import chain

from benchmarks import full_cluster
from benchmarks.workers import Bench, Worker, open_bench, packed, run
from deadreckon.schemas.base import Json
from deadreckon.schemas.events import topic_of

_NEWCOMERS = 3


async def _send(bench: Bench, events: Iterable[Json]) -> None:
    by_topic: dict[str, list[Json]] = {}
    for event in events:
        waiting = by_topic.setdefault(topic_of(event), [])
        waiting.append(event)
        if len(waiting) == 100:
            await bench.send(packed(by_topic.pop(topic_of(event))))
    await bench.send(chain.from_iterable(map(packed, by_topic.values())))


def _listed(kind: str, events: Iterable[Json]) -> Iterable[Json]:
    start, end = ({"type": f"list.{edge}", "data": {"kind": kind, "list": kind}} for edge in ("started", "ended"))
    return chain([start], events, [end])


async def _populate(bench: Bench, worker: Worker, nodes: int, pods: int) -> None:
    await _send(bench, chain(full_cluster.equipment(nodes), _listed("Node", map(full_cluster.node, range(nodes)))))
    await _send(bench, _listed("Pod", full_cluster.pods(pods - _NEWCOMERS, nodes)))
    await worker.reaches("acting", 1)
    await _send(bench, full_cluster.newcomers(pods))
    await worker.reaches("pods", pods)
    assert await worker.metric("dead_letters_total") == 0


async def _measure_at(broker: str, nodes: int, pods: int, is_plain: bool) -> None:
    async with open_bench(broker) as bench:
        worker = bench.add_worker()
        await (bench.populate(worker, nodes, pods) if is_plain else _populate(bench, worker, nodes, pods))
        async with bench.probing() as probe:
            # The first may have been taken before the list ended.
            for _ in range(2):
                checkpoints = await worker.metric("checkpoints_total")
                await probe()
                await worker.reaches("checkpoints_total", checkpoints + 1)
            running = worker.peak_mib
            await worker.stop()
            worker.start()
            seconds = await probe()
        assert await worker.metric("pods") == pods + 3
        assert await worker.metric("rebuilds_total") == 0, "the tables were not intact"
        memory = f"{running:.0f} MiB after listing, {worker.peak_mib:.0f} MiB after a restart"
        print(f"{nodes:,} nodes, {pods:,} pods: {memory}; the restart took {seconds:.1f} s", flush=True)


async def measure(broker: str, arguments: argparse.Namespace) -> None:
    for divisor in (10, 1):
        await _measure_at(broker, max(1, arguments.nodes // divisor), arguments.pods // divisor, arguments.plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--plain", action="store_true")
    run(parser, measure)

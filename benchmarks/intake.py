"""How many events a second one worker takes in, and how soon it answers a lone one.

    python -m benchmarks.intake [--nodes 5000] [--events 300000] [--unlike]

The events are pods' life cycles on a listed cluster (bound, running, deleted), 500 to a record, and encoded beforehand.
The clock stops when a pod sent after them has its bind, so it covers the journal, the model and the checkpoints.
Pods come as 50 replicas each; with --unlike, every pod has a label of its own, as a StatefulSet's have.
"""

import argparse
import asyncio
import time
from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.workers import open_bench, packed, pod, run
from deadreckon.schemas.base import Json

PODS_ALIVE_PER_NODE = 4
_LONE_EVENTS = 300
_LONE_EVENTS_PER_SECOND = 20


def life_cycles(nodes: int, events: int) -> Iterator[Json]:
    alive = nodes * PODS_ALIVE_PER_NODE
    for number in range(events // 3):
        yield pod(alive + number, nodes, "Pending")
        yield pod(alive + number, nodes)
        yield pod(number, nodes, change="deleted")


def unlike(event: Json) -> Json:
    metadata = event["data"]["metadata"]
    metadata["labels"]["pod"] = metadata["name"]
    return event


async def measure(broker: str, arguments: argparse.Namespace) -> None:
    async with open_bench(broker) as bench:
        worker = bench.add_worker()
        await bench.populate(worker, arguments.nodes, arguments.nodes * PODS_ALIVE_PER_NODE)
        cycles = life_cycles(arguments.nodes, arguments.events)
        records = list(packed(map(unlike, cycles) if arguments.unlike else cycles))
        async with bench.probing() as probe:
            await probe()
            before, cpu, began = await worker.metric("events_total"), worker.cpu_seconds, time.perf_counter()
            await bench.send(records)
            await probe()
            seconds, cpu = time.perf_counter() - began, worker.cpu_seconds - cpu
            events = await worker.metric("events_total") - before
            assert events == arguments.events // 3 * 3 + 1
            print(f"intake: {events / seconds:,.0f} events a second; {cpu / events * 1e6:.0f} µs of worker CPU each")

            waits = []
            for _ in range(_LONE_EVENTS):
                waits.append(await probe() * 1000)
                await asyncio.sleep(max(0, 1 / _LONE_EVENTS_PER_SECOND - waits[-1] / 1000))
            p99 = quantiles(waits, n=100, method="inclusive")[98]
            print(f"a lone pod to its bind, through Kafka: median {median(waits):.1f} ms, p99 {p99:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--unlike", action="store_true")
    run(parser, measure)

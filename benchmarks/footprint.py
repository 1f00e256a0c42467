"""A worker's memory and restart time, at one size and at a tenth of it.

    python -m benchmarks.footprint [--nodes 5000] [--pods 150000]

Memory is the process's peak resident size. A restart runs from the process's start, with its tables intact, to the
bind of a pending pod.
"""

import argparse

from benchmarks.workers import open_bench, run


async def _measure_at(broker: str, nodes: int, pods: int) -> None:
    async with open_bench(broker) as bench:
        worker = bench.add_worker()
        await bench.populate(worker, nodes, pods)
        async with bench.probing() as probe:
            checkpoints = await worker.metric("checkpoints_total")
            await probe()
            await worker.reaches("checkpoints_total", checkpoints + 1)
            running = worker.peak_mib
            await worker.stop()
            worker.start()
            seconds = await probe()
        assert await worker.metric("pods") == pods + 2
        assert await worker.metric("rebuilds_total") == 0, "the tables were not intact"
        memory = f"{running:.0f} MiB after listing, {worker.peak_mib:.0f} MiB after a restart"
        print(f"{nodes:,} nodes, {pods:,} pods: {memory}; the restart took {seconds:.1f} s", flush=True)


async def measure(broker: str, arguments: argparse.Namespace) -> None:
    for divisor in (10, 1):
        await _measure_at(broker, max(1, arguments.nodes // divisor), arguments.pods // divisor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    run(parser, measure)

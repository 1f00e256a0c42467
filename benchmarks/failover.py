"""How long a cluster goes undecided when its worker is killed and a standby takes over.

    python -m benchmarks.failover [--nodes 500] [--pods 15000] [--rounds 5]

Each round sends SIGKILL to the worker that has the cluster, then a pending pod, and waits for that pod's bind. Most
of the time is the group's session timeout: DEADRECKON_SESSION_SECONDS, 6 by default.
"""

import argparse
import asyncio
from statistics import median

from benchmarks.workers import Bench, Worker, open_bench, run

# Longer than a checkpoint's period, so that the standby has the rows.
_SETTLE_SECONDS = 7


async def _active_once_shared(bench: Bench) -> Worker:
    for worker in bench.workers:
        await worker.reaches("partition_ready", 1)
    await asyncio.sleep(_SETTLE_SECONDS)
    while True:
        for worker in bench.workers:
            if await worker.metric("acting"):
                return worker
        await asyncio.sleep(0.1)


async def measure(broker: str, arguments: argparse.Namespace) -> None:
    async with open_bench(broker) as bench:
        await bench.populate(bench.add_worker(), arguments.nodes, arguments.pods)
        bench.add_worker()
        seconds = []
        async with bench.probing() as probe:
            for number in range(1, arguments.rounds + 1):
                active = await _active_once_shared(bench)
                active.kill()
                seconds.append(await probe())
                print(f"round {number}: {seconds[-1]:.1f} s", flush=True)
                active.start()
    size = f"{arguments.nodes:,} nodes, {arguments.pods:,} pods"
    print(f"kill to the next bind, {size}: median {median(seconds):.1f} s, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=15_000)
    parser.add_argument("--rounds", type=int, default=5)
    run(parser, measure)

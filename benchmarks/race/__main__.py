"""Races `deadreckon up` against kube-scheduler, in turns, each on a fresh real API server.

    python -m benchmarks.race [--rounds 3] [MEASURE ...]

Bursts: the pods are created beforehand, and timed from the first write to a pod until the last bind, and until the last
Event. CPU covers the same time, and ours includes Kafka. The ceiling is a client that only writes; it runs once.
Everyday: 20 pods a second on 500 nodes, from sending the creation to seeing the pod bound; then no pods at all.
"""

import argparse
import asyncio
import sys
from statistics import median

import uvloop

from benchmarks.race.contenders import CEILING, OURS, PEER
from benchmarks.race.heats import Figures, burst_heat, everyday_heat
from benchmarks.race.workloads import BURSTS
from deadreckon.cluster.client.https import connect
from tests.support.kube_servers import KubeServers

_LIMIT_SECONDS = 600


async def _heat(measure: str, contender: str, plane: KubeServers) -> Figures:
    async with asyncio.timeout(_LIMIT_SECONDS), connect(str(plane.kubeconfig), None) as api:
        if measure in BURSTS:
            return await burst_heat(contender, plane, api, BURSTS[measure])
        return await everyday_heat(contender, plane, api)


def _report(measure: str, heats: dict[str, list[Figures]]) -> None:
    print(f"\n{measure:40}{''.join(f'{contender:>24}' for contender in heats)}{'ours / theirs':>16}")
    for figure in heats[OURS][0]:
        runs = {contender: [heat[figure] for heat in each if figure in heat] for contender, each in heats.items()}
        cells = [f"{median(each):.4g} ({min(each):.4g}-{max(each):.4g})" if each else "" for each in runs.values()]
        ratio = f"{median(runs[OURS]) / median(runs[PEER]):.2f}" if runs[PEER] and median(runs[PEER]) else ""
        print(f"{figure:40}{''.join(f'{cell:>24}' for cell in cells)}{ratio:>16}", flush=True)


def main() -> None:
    measures = ["everyday", *BURSTS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(measures):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    for measure in arguments.measures or measures:
        heats: dict[str, list[Figures]] = {PEER: [], OURS: []}
        if measure in BURSTS:
            heats[CEILING] = []
        for round_number in range(1, arguments.rounds + 1):
            for contender, results in heats.items():
                if contender == CEILING and results:
                    continue
                print(f"{measure}, round {round_number}: {contender}", file=sys.stderr, flush=True)
                with KubeServers(controllers=()) as plane:
                    results.append(uvloop.run(_heat(measure, contender, plane)))
        _report(measure, heats)


if __name__ == "__main__":
    main()

"""The price of the nodes that the whole model buys, and the CPU time that it takes to choose them.

    python -m benchmarks.provisioning first DIR    the nine inputs, beside their lower bounds and Karpenter
    python -m benchmarks.provisioning seeds DIR    workloads like them, beside a computed lower bound
    python -m benchmarks.provisioning bounds DIR   that bound, beside the nine published ones
    python -m benchmarks.provisioning halve DIR    delete half of the pods, and let it settle
    python -m benchmarks.provisioning speed DIR    10,000 pods

DIR holds catalogue-NAME.json, workload-KIND.json and results.csv. `seeds` and `bounds` need the extra `benchmarks`.
"""

import argparse
import csv
import gc
import itertools
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from benchmarks.provisioning.inputs import (
    CATALOGUES,
    KINDS,
    PodMix,
    TypeCatalogue,
    generate,
    read_catalogue,
    read_workload,
)
from benchmarks.provisioning.measures import first_plan, halve, time_planning
from deadreckon.core.model import GC_THRESHOLDS


def _inputs(options: argparse.Namespace) -> Iterator[tuple[str, str, TypeCatalogue, PodMix]]:
    for name, kind in itertools.product(options.catalogue or CATALOGUES, options.workload or KINDS):
        yield name, kind, read_catalogue(options.folder, name), read_workload(options.folder, kind)


def _published(folder: Path) -> dict[tuple[str, str], dict[str, str]]:
    with (folder / "results.csv").open(newline="") as file:
        return {(row["catalogue"], row["workload"]): row for row in csv.DictReader(file)}


def _summarize(label: str, excesses: list[float]) -> None:
    print(f"{label}: {mean(excesses):.1%} on average, {max(excesses):.1%} at worst")


def first(options: argparse.Namespace) -> None:
    published = _published(options.folder)
    excesses: dict[str, list[float]] = {}
    for name, kind, catalogue, mix in _inputs(options):
        row, cluster = published[name, kind], first_plan(catalogue, mix)
        bound, nodes = float(row["lower_bound"]), len(cluster.machines)
        prices = {"first plan": cluster.price}
        cluster.settle()
        cluster.check()
        prices |= {
            "settled": cluster.price,
            "best known": float(row["best_known"]),
            "Karpenter first": float(row["karpenter_first_launch"]),
            "Karpenter consolidated": float(row["karpenter_consolidated"]),
        }
        for label, price in prices.items():
            excesses.setdefault(label, []).append(price / bound - 1)
        figures = "; ".join(f"{label} {price:.3f} ({price / bound - 1:+.1%})" for label, price in prices.items())
        evictions = f"{cluster.counts['pod.evict']} evictions, Karpenter {row['karpenter_evictions']}"
        print(f"{name} {kind}: bound {bound:.3f}; {nodes} nodes; {figures}; {evictions}", flush=True)
    for label, each in excesses.items():
        _summarize(f"{label}, above the bound", each)


def seeds(options: argparse.Namespace) -> None:
    from benchmarks.provisioning.bound import lower_bound

    excesses = []
    for name in options.catalogue or CATALOGUES:
        catalogue = read_catalogue(options.folder, name)
        for kind, seed in itertools.product(options.workload or KINDS, range(1, options.seeds + 1)):
            mix = generate(kind, seed, options.pods or 540)
            price, bound = first_plan(catalogue, mix).price, lower_bound(catalogue, mix)
            excesses.append(price / bound - 1)
            print(f"{name} {kind} {seed}: bound {bound:.3f}; first plan {price:.3f} ({excesses[-1]:+.1%})", flush=True)
    _summarize("above the bound", excesses)


def bounds(options: argparse.Namespace) -> None:
    from benchmarks.provisioning.bound import lower_bound

    published = _published(options.folder)
    for name, kind, catalogue, mix in _inputs(options):
        ours, theirs = lower_bound(catalogue, mix), float(published[name, kind]["lower_bound"])
        print(f"{name} {kind}: computed {ours:.4f}; published {theirs:.4f} ({ours / theirs - 1:+.2%})", flush=True)


def halves(options: argparse.Namespace) -> None:
    excesses = []
    for (name, kind, catalogue, mix), seed in itertools.product(_inputs(options), range(1, options.seeds + 1)):
        result = halve(catalogue, mix, seed)
        excesses.append(result.price_settled / result.price_fresh - 1)
        print(
            f"{name} {kind} {seed}: from {result.price_before:.3f} to {result.price_settled:.3f};"
            f" fresh {result.price_fresh:.3f} ({excesses[-1]:+.1%}); {result.evictions} evictions"
            f" for {result.pods} pods; {result.launches} launches; {result.minutes:.0f} minutes;"
            f" longest step {result.longest_step * 1000:.0f} ms",
            flush=True,
        )
    _summarize("above a fresh plan", excesses)


def speed(options: argparse.Namespace) -> None:
    kinds = options.workload or ("mixed", "constrained", "distinct")
    for name, kind in itertools.product(options.catalogue or ("aws",), kinds):
        times = time_planning(read_catalogue(options.folder, name), generate(kind, 1, options.pods or 10_000))
        phases = {"arriving": times.arriving, "planning": times.planning, "binding": times.binding}
        figures = "; ".join(
            f"{phase} {sum(steps):.2f} s, longest step {max(steps, default=0) * 1000:.0f} ms"
            for phase, steps in phases.items()
        )
        print(f"{name} {kind}: {times.nodes} nodes for {times.price:.2f}; {figures}", flush=True)
        gc.collect()


def main(arguments: list[str] | None = None) -> None:
    measures = {"first": first, "seeds": seeds, "bounds": bounds, "halve": halves, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=measures)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--catalogue", action="append", metavar="NAME", help="only this one; may be repeated")
    parser.add_argument("--workload", action="append", choices=[*KINDS, "distinct"], help="the same")
    parser.add_argument("--seeds", type=int, default=3, help="how many, for `seeds` and `halve`")
    parser.add_argument("--pods", type=int, help="for `seeds` and `speed`")
    options = parser.parse_args(arguments)
    try:
        measures[options.what](options)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    gc.set_threshold(*GC_THRESHOLDS)
    main()

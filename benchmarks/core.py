"""The core alone, at full size and at a tenth of it. Each figure is CPU time, in a process of its own.

python -m benchmarks.core [--nodes 5000] [MEASURE ...]
"""

import argparse
import gc
import multiprocessing
import statistics
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import psutil

from benchmarks import devices
from benchmarks.synthetic import HOST, ZONE, Driver, deleted, nodes, pod, shape
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.model import GC_THRESHOLDS, Model
from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.entry import Entry, Fact

PODS_PER_NODE = 30
BATCH = 250


def _batches(events: list[Json]) -> Iterator[list[Json]]:
    return (events[start : start + BATCH] for start in range(0, len(events), BATCH))


def _binds(driver: Driver, events: list[Json]) -> list[tuple[str, str]]:
    commands = (command for batch in _batches(events) for command in driver.step(batch))
    return [(command.data["name"], command.data["node"]) for command in commands if command.type == "pod.bind"]


def constraint(kind: str, app: str) -> Json:
    selecting = {"labelSelector": {"matchLabels": {"app": app}}}
    if kind == "spread":
        return {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE, **selecting}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **selecting}]}
    return {"affinity": {"podAntiAffinity": required}} if kind == "anti-affinity" else {}


def placements(kind: str, size: int) -> str:
    driver = Driver()
    driver.step(nodes(size))
    apps = [f"app-{number % 60}" for number in range(4 * size)]
    pods = [pod(f"pod-{i}", shape(i, kind == "own shape"), app, **constraint(kind, app)) for i, app in enumerate(apps)]
    driver.spent()
    placed = len(_binds(driver, pods))
    assert placed == len(pods)
    return f"{placed / driver.spent():,.0f} placements a second"


def listed_images(number: int) -> list[Json]:
    """As many as a kubelet lists, of 2,000. Every other node has the pods' own."""
    names = [f"registry.example.com/team/app-{(number * 7 + each * 31) % 2000}" for each in range(50)]
    listed = [{"names": [f"{name}@sha256:{'0' * 64}", f"{name}:1"], "sizeBytes": 2**28} for name in names]
    return [{"names": ["example.invalid/app:1"], "sizeBytes": 2**29}, *listed] if number % 2 else listed


def _nodes_with_images(count: int, shift: int = 0) -> Iterator[Json]:
    for number, event in enumerate(nodes(count)):
        event["data"]["status"]["images"] = listed_images(number + shift)
        yield event


def _throughput_left(without: Driver, with_it: Driver, size: int) -> float:
    """The median of rounds in which both place the same pods, taking turns to be first."""
    ratios, drivers = [], [without, with_it]
    without.spent(), with_it.spent()
    for first in range(0, 2 * size, BATCH):
        pods = [pod(f"pod-{i}", shape(i), f"app-{i % 60}") for i in range(first, first + BATCH)]
        drivers.reverse()
        assert [len(_binds(driver, pods)) for driver in drivers] == [BATCH, BATCH]
        ratios.append(without.spent() / with_it.spent())
    return statistics.median(ratios)


def zones(size: int) -> str:
    """With and without the default spread of replicas over five zones."""
    without, spreading = Driver(), Driver()
    without.step([{"type": "policy.changed", "data": {"placement": {"weights": {"zoneSpread": 0}}}}, *nodes(size)])
    spreading.step(nodes(size))
    return f"{_throughput_left(without, spreading, size):.0%} of the throughput"


def images(size: int) -> str:
    """With and without images on the nodes."""
    bare, full = Driver(), Driver()
    tracemalloc.start()
    bare.step(nodes(size))
    without = tracemalloc.get_traced_memory()[0]
    full.step(_nodes_with_images(size))
    grown = tracemalloc.get_traced_memory()[0] - 2 * without
    tracemalloc.stop()
    ratio = _throughput_left(bare, full, size)
    full.step(_nodes_with_images(size // 10, shift=2))
    return (
        f"{ratio:.0%} of the throughput, {grown / 2**20:.0f} MiB, {full.spent() / (size // 10) * 1e6:.0f} µs a new list"
    )


def _populate(driver: Driver, size: int, own_shapes: bool = False) -> None:
    for first in range(0, size * PODS_PER_NODE, 5000):
        numbers = range(first, min(first + 5000, size * PODS_PER_NODE))
        driver.step(
            pod(f"old-{i}", shape(i, own_shapes), f"app-{i % 600}", f"node-{i // PODS_PER_NODE:05}") for i in numbers
        )


def memory(own_shapes: bool, size: int) -> str:
    before = psutil.Process().memory_info().rss
    driver = Driver()
    driver.step(nodes(size))
    _populate(driver, size, own_shapes)
    grown, pods = psutil.Process().memory_info().rss - before, size * PODS_PER_NODE
    return f"{grown / 2**20:,.0f} MiB, {grown / pods:,.0f} B and {driver.spent() / pods * 1e6:.0f} µs a pod"


def _life_cycles(driver: Driver, first: int, count: int) -> Iterator[list[Json]]:
    """Entries that take pods through creation, bind, start and deletion: five events and a placement each."""
    for start in range(first, first + count, BATCH):
        make = {f"pod-{i}": partial(pod, f"pod-{i}", shape(i), f"app-{i % 60}") for i in range(start, start + BATCH)}
        yield [each() for each in make.values()]
        pods = driver.model.state.pods
        chosen = {name: scheduling.target for name in make if (scheduling := pods[f"uid-{name}"].scheduling)}
        assert all(chosen.values())
        yield [{"type": "binding.succeeded", "data": {"uid": f"uid-{name}", "node": on}} for name, on in chosen.items()]
        yield [make[name](on, "Pending") for name, on in chosen.items()]
        yield (running := [make[name](on) for name, on in chosen.items()])
        yield list(map(deleted, running))


def replay(size: int) -> str:
    """From stored bytes to commands, with the source offsets that a sequencer adds."""
    driver = Driver()
    stored, count = [], 0
    for part in (iter([nodes(size)]), _life_cycles(driver, 0, 8 * size)):
        for events in part:
            entry = driver.entry(events, after=0.01)
            for position, fact in enumerate(entry.events):
                fact["source"] = ("deadreckon.pods", 0, entry.offset, position)
            stored.append(entry.encode())
            driver.model.step(entry)
            count += len(events)
    model, spent = Model("bench"), defaultdict[str, float](float)
    for offset, record in enumerate(stored):
        began = time.process_time()
        entry = Entry.decode(record, offset)
        decoded, kind = time.process_time(), _kind_of(entry.events[0])
        model.step(entry)
        spent["parsing"] += decoded - began
        spent[kind] += time.process_time() - decoded
    shares = ", ".join(f"{kind} {seconds / sum(spent.values()):.0%}" for kind, seconds in spent.items())
    return f"{count / sum(spent.values()):,.0f} events a second ({shares})"


def _kind_of(event: Fact) -> str:
    if event["type"] != "pod.observed":
        return event["type"]
    return f"seen {event['data']['phase']} on its node" if "node" in event["data"] else "placement"


def consolidation(size: int) -> str:
    """The worst kind of pass: every node is a candidate, and each plan fails only after several placements."""
    driver = Driver(live=True)
    driver.step([{"type": "policy.changed", "data": {"placement": {"requireLists": False}}}])
    # Each node's pods take 20.25 CPUs, so only the smallest of them fit elsewhere.
    driver.step(nodes(size, "20.5", {"deadreckon.io/consolidate": "true"}))
    _populate(driver, size)
    driver.step(after=59)
    driver.spent()
    progress = driver.model.concern(Consolidation).passes.progress
    passes = progress.passes
    while progress.passes == passes or progress.attempted_at_revision != progress.started_from_revision:
        driver.step_to_deadline()
    assert progress.cursor == size
    longest = max(driver.seconds)
    return f"{driver.spent():.2f} s for a fruitless pass, longest step {longest * 1000:.0f} ms"


def draining(size: int) -> str:
    """A pass that plans drains for a tenth of the nodes."""
    driver = Driver(live=True)
    driver.step([{"type": "policy.changed", "data": {"placement": {"requireLists": False}}}])
    driver.step(nodes(size, "32", {"deadreckon.io/consolidate": "true"}))
    _populate(driver, size)
    driver.step(after=59)
    driver.spent()
    while len(driver.model.concern(Consolidation).drains.rows) < size // 10:
        driver.step_to_deadline()
    longest = max(driver.seconds)
    return f"{driver.spent():.2f} s to plan {size // 10} drains, longest step {longest * 1000:.0f} ms"


def stuck(own_shapes: bool, size: int) -> str:
    """The same churn with and without pods that fit nowhere, in alternating rounds."""
    calm, crowded = Driver(), Driver()
    for driver in (calm, crowded):
        driver.step(nodes(size))
    too_large = [pod(f"big-{i}", {**shape(i, own_shapes), "cpu": "65"}, f"big-{i % 10}") for i in range(2 * size)]
    assert not _binds(crowded, too_large)
    calm.spent(), crowded.spent()
    for first in range(0, 4 * size, 2 * BATCH):
        for driver in (calm, crowded):
            for events in _life_cycles(driver, first, 2 * BATCH):
                driver.step(events, after=0.01)
    return f"{len(too_large):,} stuck pods leave {calm.spent() / crowded.spent():.0%} of the throughput"


def long_life(size: int) -> str:
    driver, resident = Driver(), []
    driver.step(nodes(size // 10))
    rounds = 40 * size
    for first in range(0, 5 * rounds, rounds):
        for events in _life_cycles(driver, first, rounds):
            driver.step(events, after=0.1)
            driver.model.changed_rows()
            driver.spent()
        resident.append(f"{psutil.Process().memory_info().rss / 2**20:.0f}")
    return f"MiB after each {rounds:,} life cycles: {', '.join(resident)}"


MEASURES: dict[str, Callable[[int], str]] = {
    "placement": partial(placements, "plain"),
    "placement-own-shapes": partial(placements, "own shape"),
    "placement-spread": partial(placements, "spread"),
    "placement-anti-affinity": partial(placements, "anti-affinity"),
    "devices": devices.burst,
    "devices-backlog": devices.backlog,
    "placement-zones": zones,
    "placement-images": images,
    "replay": replay,
    "memory": partial(memory, False),
    "memory-own-shapes": partial(memory, True),
    "consolidation": consolidation,
    "draining": draining,
    "stuck": partial(stuck, False),
    "stuck-own-shapes": partial(stuck, True),
    "long-life": long_life,
}


def _measure(name: str, size: int) -> str:
    gc.set_threshold(*GC_THRESHOLDS)
    return MEASURES[name](size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in arguments.measures or MEASURES:
            for size in (arguments.nodes // 10, arguments.nodes):
                print(f"{name:24} {size:6,} nodes  {pool.apply(_measure, (name, size))}", flush=True)


if __name__ == "__main__":
    main()

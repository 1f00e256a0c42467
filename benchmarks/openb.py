"""Alibaba's "openb" GPU cluster trace (Weng et al., USENIX ATC 2023), as events.

    python -m benchmarks.openb events DIR [--deletions] > trace.jsonl
    python -m benchmarks.openb replay DIR
    python -m benchmarks.openb consolidate DIR [--seed N] [--strategy spread|pack]

DIR holds openb_node_list_all_node.csv and openb_pod_list_default.csv. Kubernetes has no fractional GPUs, so a pod
asks for `num_gpu` whole ones. The trace names no owners, so the pods of one shape are made the replicas of one
ReplicaSet, with no budget. A drain may move those; it would leave the pods of Jobs alone.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import orjson

from benchmarks.synthetic import START, Driver, deleted, node, pod
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.commands import Command

GPU = "nvidia.com/gpu"
Amounts = tuple[int, int, int]


class Trace:
    def __init__(self, folder: Path) -> None:
        self.pod_rows = _rows(folder / "openb_pod_list_default.csv")
        self.pods = {row["name"]: _amounts(row, "num_gpu") for row in self.pod_rows}
        self.nodes = {row["sn"]: _amounts(row, "gpu") for row in _rows(folder / "openb_node_list_all_node.csv")}

    def node_event(self, name: str, taints: tuple[Json, ...] = (), labels: Json | None = None) -> Json:
        return node(name, {**_quantities(self.nodes[name]), "pods": "110"}, labels, taints)

    def pod_event(self, name: str, on: str = "") -> Json:
        event = pod(name, _quantities(self.pods[name]), "app-{}-{}-{}".format(*self.pods[name]), on)
        if on:
            event["data"]["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        return event

    def events(self, deletions: bool) -> Iterator[Json]:
        timeline = [(int(row["creation_time"]), False, row["name"]) for row in self.pod_rows]
        timeline += [(int(row["deletion_time"]), True, row["name"]) for row in self.pod_rows if deletions]
        yield from ({**self.node_event(name), "time": format_time(START)} for name in self.nodes)
        # The trace spans 149 days. With nobody to confirm them, binds would be repeated for all of that time.
        for position, (_, is_deletion, name) in enumerate(sorted(timeline), start=1):
            event = self.pod_event(name)
            yield {**(deleted(event) if is_deletion else event), "time": format_time(START + position * SECOND // 1000)}

    def over_committed(self, placed: dict[str, str]) -> list[str]:
        """Judged from the trace's own numbers, not from the model."""
        used = {name: np.zeros(4, np.int64) for name in self.nodes}
        for name, host in placed.items():
            used[host] += (*self.pods[name], 1)
        return [name for name, amounts in used.items() if (amounts > (*self.nodes[name], 110)).any()]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _amounts(row: dict[str, str], gpus: str) -> Amounts:
    return int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])


def _quantities(amounts: Amounts) -> Json:
    cpu, memory, gpus = amounts
    return {"cpu": f"{cpu}m", "memory": f"{memory}Mi", **({GPU: str(gpus)} if gpus else {})}


def replay(trace: Trace) -> None:
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.writelines(orjson.dumps(event) + b"\n" for event in trace.events(deletions=False))
        file.flush()
        seconds = []
        for _ in range(5):
            began = time.perf_counter()
            command = [sys.executable, "-m", "deadreckon.console", "replay", file.name, "--json"]
            printed = subprocess.run(command, capture_output=True, check=True).stdout
            seconds.append(time.perf_counter() - began)
    binds = (each["data"] for each in map(orjson.loads, printed.splitlines()) if each["type"] == "pod.bind")
    placed = {bind["name"]: bind["node"] for bind in binds}
    print(f"{len(trace.pods):,} pods on {len(trace.nodes):,} nodes in {median(seconds):.2f} s (median of 5 commands)")
    print(f"{len(placed):,} bound; {len(trace.over_committed(placed))} nodes over-committed")


class Cluster:
    """Obeys at once. An evicted pod is replaced by one of the same shape, which is Ready once it is bound."""

    def __init__(self, trace: Trace, strategy: str) -> None:
        self.trace = trace
        self.driver = Driver()
        self.placed: dict[str, str] = {}
        self.counts = Counter[str]()
        # By a pod's present name.
        self.times_moved = Counter[str]()
        policy = {"type": "policy.changed", "data": {"placement": {"strategy": strategy}}}
        self.tell([policy, *map(trace.node_event, trace.nodes)])

    def tell(self, events: list[Json], after: float = 0.0) -> None:
        commands = self.driver.step(events, after)
        while events := [event for command in commands for event in self._obey(command)]:
            commands = self.driver.step(events)

    def _obey(self, command: Command) -> Iterator[Json]:
        trace, data = self.trace, command.data
        labels = {names.CONSOLIDATE: "true"}
        self.counts[command.type] += 1
        if command.type == "pod.bind":
            self.placed[data["name"]] = data["node"]
            yield trace.pod_event(data["name"], data["node"])
        elif command.type == "pod.evict":
            replacement = f"replacement-{len(trace.pods)}"
            trace.pods[replacement] = trace.pods[data["name"]]
            self.times_moved[replacement] = self.times_moved.pop(data["name"], 0) + 1
            yield deleted(trace.pod_event(data["name"], self.placed.pop(data["name"])))
            yield trace.pod_event(replacement)
        elif command.type == "node.cordon":
            taint = {"key": names.DISRUPTED, "value": data["plan"], "effect": "NoSchedule"}
            yield trace.node_event(data["node"], (taint,), labels)
        elif command.type == "node.uncordon":
            yield trace.node_event(data["node"], (), labels)
        elif command.type == "node.remove":
            yield deleted(trace.node_event(data["node"]))


def lower_bound(trace: Trace, pods: list[str]) -> int:
    """No fewer nodes can hold these pods, even if pods could be split: for any weighting of the resources, the
    largest nodes must add up to the demand."""
    capacity = np.array(list(trace.nodes.values()), float)
    demand = np.array([trace.pods[name] for name in pods], float).sum(axis=0)
    shares = capacity / demand
    weightings = (np.array([a, b, 40 - a - b]) / 40 for a in range(41) for b in range(41 - a))
    return max(int(np.searchsorted(np.cumsum(np.sort(shares @ each)[::-1]), 1 - 1e-9)) + 1 for each in weightings)


def consolidate(trace: Trace, seed: int, strategy: str) -> None:
    cluster = Cluster(trace, strategy)
    for name in list(trace.pods):
        cluster.tell([trace.pod_event(name)], after=0.001)
    # Pods that never fitted go too, or they would refill the room.
    staying = random.Random(seed).sample(sorted(cluster.placed), len(cluster.placed) // 2)
    leaving = sorted(trace.pods.keys() - set(staying))
    cluster.tell([deleted(trace.pod_event(name, cluster.placed.pop(name, ""))) for name in leaving])
    before, began = len(set(cluster.placed.values())), cluster.driver.time
    cluster.tell([trace.node_event(name, (), {names.CONSOLIDATE: "true"}) for name in trace.nodes])
    last_removal, removed = began, 0
    while cluster.driver.time < last_removal + 900 * SECOND:
        cluster.tell([], after=5)
        if cluster.counts["node.remove"] > removed:
            last_removal, removed = cluster.driver.time, cluster.counts["node.remove"]
    assert len(cluster.placed) == len(staying), "a displaced pod was left without a node"
    assert not trace.over_committed(cluster.placed)
    after, bound = len(set(cluster.placed.values())), lower_bound(trace, staying)
    evictions, moved = cluster.counts["pod.evict"], cluster.times_moved
    workloads = len({trace.pods[name] for name in staying})
    print(f"{len(staying):,} pods of {workloads} ReplicaSets, with no budgets, Jobs or volumes")
    print(f"nodes in use: {before:,} before, {after:,} after {evictions:,} evictions")
    print(f"{after / bound - 1:.1%} above the lower bound of {bound:,}")
    print(f"{len(moved):,} pods moved, none more than {max(moved.values(), default=0)} times")
    minutes = (last_removal - began) / SECOND / 60
    print(f"{minutes:.0f} minutes of cluster time; {cluster.counts['node.uncordon']} drains given up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["events", "replay", "consolidate"])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--deletions", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--strategy", choices=["spread", "pack"], default="spread")
    arguments = parser.parse_args()
    try:
        trace = Trace(arguments.folder)
    except OSError as error:
        parser.error(str(error))
    if arguments.what == "events":
        sys.stdout.buffer.writelines(orjson.dumps(event) + b"\n" for event in trace.events(arguments.deletions))
    elif arguments.what == "replay":
        replay(trace)
    else:
        consolidate(trace, arguments.seed, arguments.strategy)


if __name__ == "__main__":
    main()

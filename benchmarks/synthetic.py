"""Events for made-up clusters, and a model to feed them to."""

import itertools
import time
from collections.abc import Iterable

from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, Json, parse_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC

START = parse_time("2026-01-01T00:00:00Z")
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
# cpu in millicores, memory in MiB
SHAPES = [(100, 128), (250, 512), (500, 1024), (1000, 2048), (200, 4096), (2000, 1024)]

_versions = itertools.count(1)


def observed(kind: str, name: str, metadata: Json, **rest: Json) -> Json:
    identity = {"name": name, "uid": f"uid-{name}", "resourceVersion": str(next(_versions))}
    return {"type": f"{kind}.observed", "data": {"metadata": identity | metadata, **rest}}


def deleted(event: Json) -> Json:
    return {**event, "type": event["type"].replace("observed", "deleted")}


def node(name: str, allocatable: Json, labels: Json | None = None, taints: Iterable[Json] = ()) -> Json:
    metadata = {"labels": {HOST: name, **(labels or {})}}
    return observed("node", name, metadata, spec={"taints": list(taints)}, status={"allocatable": allocatable})


def pod(name: str, requests: Json, app: str, on: str = "", phase: str = "", **spec: object) -> Json:
    """A replica of `app`."""
    owner = {"kind": "ReplicaSet", "name": app, "uid": f"uid-{app}", "controller": True}
    container = {"name": "main", "image": "example.invalid/app:1", "resources": {"requests": requests}}
    return observed(
        "pod",
        name,
        {"namespace": "default", "labels": {"app": app}, "ownerReferences": [owner]},
        spec={"schedulerName": "deadreckon", "nodeName": on, "containers": [container], **spec},
        status={"phase": phase or ("Running" if on else "Pending")},
    )


def nodes(count: int, cpu: str = "64", labels: Json | None = None) -> list[Json]:
    allocatable = {"cpu": cpu, "memory": "256Gi", "pods": "110"}
    return [node(f"node-{i:05}", allocatable, {ZONE: f"zone-{i % 5}", **(labels or {})}) for i in range(count)]


def shape(number: int, own: bool = False) -> Json:
    cpu, memory = SHAPES[number % len(SHAPES)]
    return {"cpu": f"{cpu}m", "memory": str(memory * 2**20 + (number if own else 0))}


class Driver:
    """Steps a model, and times only the steps."""

    def __init__(self, live: bool = False, logic: int = LOGIC) -> None:
        self.logic = logic
        self.model = Model("bench")
        self.live = live
        self.time = START
        self.seconds: list[float] = []

    def entry(self, events: Iterable[Json], after: float = 0.0) -> Entry:
        self.time += round(after * SECOND)
        facts = [as_of(self.logic, admit(each).fact) for each in events]
        return Entry("bench", self.model.offset + 1, self.time, facts, live=self.live, logic=self.logic)

    def step(self, events: Iterable[Json] = (), after: float = 0.0) -> list[Command]:
        entry = self.entry(events, after)
        began = time.process_time()
        commands = self.model.step(entry)
        self.seconds.append(time.process_time() - began)
        return commands

    def step_to_deadline(self) -> list[Command]:
        deadline = self.model.next_deadline()
        assert deadline is not None
        self.time = max(self.time, deadline)
        return self.step()

    def spent(self) -> float:
        """CPU seconds since the last call."""
        seconds, self.seconds = self.seconds, []
        return sum(seconds)

"""What the sides are given. Each load is a generator that yields, after each round, how many things that round held."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import orjson

from benchmarks import intake, workers
from benchmarks.core import BATCH, PODS_PER_NODE, constraint
from benchmarks.served import as_served
from benchmarks.synthetic import deleted, nodes, pod, shape
from deadreckon.schemas.base import Json
from deadreckon.schemas.objects import trim

# Calls a method of a `Side`.
Call = Callable[..., Any]
Load = Callable[[Call, int], Iterator[int]]

_ROUNDS = 60
_ROUNDS_TO_A_CHECKPOINT = 60
_NO_LISTS = {"type": "policy.changed", "data": {"placement": {"requireLists": False}}}


def _take(call: Call, events: Iterable[Json], wanted: str = "pod.bind") -> list[Json]:
    return [data for kind, data in call("take", orjson.dumps(list(events))) if kind == wanted]


def _set_up(call: Call, *parts: Iterable[Json]) -> None:
    for events in map(iter, ([_NO_LISTS], *parts)):
        while batch := list(islice(events, workers.EVENTS_PER_RECORD)):
            _take(call, batch)
    call("checkpoint")
    call("spent")


def _served(event: Json) -> Json:
    return {**event, "data": as_served(event["data"])}


def _watched(event: Json) -> Json:
    return {**event, "data": trim("Pod", as_served(event["data"]))}


def _intake(form: Callable[[Json], Json], call: Call, size: int) -> Iterator[int]:
    alive = (form(workers.pod(number, size)) for number in range(size * intake.PODS_ALIVE_PER_NODE))
    _set_up(call, map(workers.node, range(size)), alive)
    events = map(form, intake.life_cycles(size, 2 * _ROUNDS * workers.EVENTS_PER_RECORD))
    for turn in range(1, 2 * _ROUNDS + 1):
        _take(call, islice(events, workers.EVENTS_PER_RECORD))
        if turn % _ROUNDS_TO_A_CHECKPOINT == 0:
            call("checkpoint")
        yield workers.EVENTS_PER_RECORD


def _trimming(call: Call, size: int) -> Iterator[int]:
    events = intake.life_cycles(size, _ROUNDS * BATCH)
    for _ in range(_ROUNDS):
        call("trim", orjson.dumps([as_served(event["data"]) for event in islice(events, BATCH)]))
        yield BATCH


def _life_cycles(batch: int, call: Call, size: int) -> Iterator[int]:
    """Five events and a placement for each pod."""
    _set_up(call, nodes(size))
    for first in range(0, max(_ROUNDS * batch, 1000), batch):
        make = {f"pod-{i}": partial(pod, f"pod-{i}", shape(i), f"app-{i % 60}") for i in range(first, first + batch)}
        binds = _take(call, (each() for each in make.values()))
        assert len(binds) == batch
        _take(call, ({"type": "binding.succeeded", "data": {"uid": b["uid"], "node": b["node"]}} for b in binds))
        _take(call, (make[bind["name"]](bind["node"], "Pending") for bind in binds))
        _take(call, running := [make[bind["name"]](bind["node"]) for bind in binds])
        _take(call, map(deleted, running))
        yield 5 * batch


def _empty_steps(call: Call, size: int) -> Iterator[int]:
    _set_up(call, nodes(size))
    for _ in range(1000):
        _take(call, [])
        yield 1


def _burst(kind: str, call: Call, size: int) -> Iterator[int]:
    _set_up(call, nodes(size))
    for first in range(0, max(2 * size, 5000), BATCH):
        apps = {i: f"app-{i % 60}" for i in range(first, first + BATCH)}
        pods = (pod(f"pod-{i}", shape(i), app, **constraint(kind, app)) for i, app in apps.items())
        assert len(_take(call, pods)) == BATCH
        yield BATCH


def _preemption(call: Call, size: int) -> Iterator[int]:
    """Eight pods fill each node, and each newcomer needs one of them to leave."""
    low = {f"low-{i}": pod(f"low-{i}", {"cpu": "8"}, f"low-{i % 60}", f"node-{i // 8:05}") for i in range(8 * size)}
    _set_up(call, nodes(size), low.values())
    for first in range(0, 400, 50):
        urgent = (pod(f"high-{i}", {"cpu": "8"}, "high", priority=10) for i in range(first, first + 50))
        victims = _take(call, urgent, "pod.evict")
        assert len(_take(call, (deleted(low[victim["name"]]) for victim in victims))) == 50
        yield 50


def _restore(form: Callable[[Json], Json], call: Call, size: int) -> Iterator[int]:
    pods = (form(workers.pod(number, size)) for number in range(size * PODS_PER_NODE))
    _set_up(call, map(workers.node, range(size)), pods)
    for _ in range(2):
        call("restore")
        yield size * PODS_PER_NODE


_OF_A_WORKER = ("validate", "encode", "decode", "step", "rows")
# name: (the load, what it counts, the stages that count)
LOADS: dict[str, tuple[Load, str, tuple[str, ...]]] = {
    "intake": (partial(_intake, dict), "event", _OF_A_WORKER),
    "intake-unlike": (partial(_intake, intake.unlike), "event", _OF_A_WORKER),
    "intake-watched": (partial(_intake, _watched), "event", _OF_A_WORKER),
    "intake-untrimmed": (partial(_intake, _served), "event", _OF_A_WORKER),
    "trimming": (_trimming, "event", ("trim",)),
    "replay": (partial(_life_cycles, BATCH), "event", ("decode", "step")),
    "lone-events": (partial(_life_cycles, 1), "event", _OF_A_WORKER),
    "empty-steps": (_empty_steps, "step", ("decode", "step")),
    "burst": (partial(_burst, "plain"), "pod", ("step",)),
    "burst-spread": (partial(_burst, "spread"), "pod", ("step",)),
    "burst-anti-affinity": (partial(_burst, "anti-affinity"), "pod", ("step",)),
    "burst-preemption": (_preemption, "pod", ("step",)),
    "restore": (partial(_restore, dict), "pod", ("restore",)),
    "restore-unlike": (partial(_restore, intake.unlike), "pod", ("restore",)),
}

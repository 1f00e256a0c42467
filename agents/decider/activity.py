"""Counts what happens in a cluster, from its entries and their commands: waits, evictions and failed hooks.

Nothing here is stored, or bears on a decision. What a restart separates, such as a bind and its pod's arrival on the
node, may go uncounted, but nothing is counted twice.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from deadreckon.core.buying.setbacks import NO_CAPACITY
from deadreckon.core.concerns.consolidation.concern import Consolidation
from deadreckon.core.explain.drain_causes import DRAIN_CAUSES, drain_cause
from deadreckon.core.explain.pod_lives import eviction_cause, eviction_lapses, wait_began, wait_ended
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry, Fact

WAIT_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 120, 300, 600, 1800, 3600)
EVICTION_CAUSES = ("preemption", "gang", *DRAIN_CAUSES)
HOOKS = ("permit", "launcher", "provider")

_REMEMBERED = 10_000
_FAILURES = {"check.reported", "vm.failed", "node.failed", "node.delayed"}
_COMMANDS = {"pod.bind", "pod.evict", "pod.reject"}


@dataclass
class Totals:
    # For each of WAIT_BUCKETS and one more, not cumulative.
    waits: list[int] = field(default_factory=lambda: [0] * (len(WAIT_BUCKETS) + 1))
    waited_seconds: float = 0
    evictions: dict[str, int] = field(default_factory=lambda: dict.fromkeys(EVICTION_CAUSES, 0))
    preemptions: int = 0
    hook_failures: dict[str, int] = field(default_factory=lambda: dict.fromkeys(HOOKS, 0))


class _Eviction(NamedTuple):
    cause: str
    # Its preemptor's UID and the node, if it has one.
    preemption: tuple[str, str] | None
    command: Command


class Activity:
    def __init__(self) -> None:
        # By UID: when each pod without a node was first seen, and the node of our latest bind.
        self._first_seen: dict[str, int] = {}
        self._binds: dict[str, str] = {}
        self._evictions = LRUCache[str, _Eviction](_REMEMBERED)
        # Commands and answers are repeated.
        self._counted = LRUCache[Hashable, bool](_REMEMBERED)

    def note(self, entry: Entry, commands: Sequence[Command], model: Model, totals: Totals) -> None:
        """After the model's step."""
        first_seen = self._first_seen
        for event in entry.events:
            kind, data = event["type"], event["data"]
            if kind == "pod.observed" or kind == "pod.deleted":
                uid = data["uid"]
                if "node" in data or kind == "pod.deleted":
                    if uid in first_seen:
                        self._end_wait(data, entry.time, totals)
                elif uid not in first_seen:
                    first_seen[uid] = entry.time
                if (kind == "pod.deleted" or "terminating" in data) and uid in self._evictions:
                    self._count_eviction(self._evictions.pop(uid), entry.time, totals)
            elif kind == "binding.succeeded":
                if data["uid"] in first_seen and (pod := model.state.pods.get(data["uid"])):
                    self._end_wait({**pod.fact, "node": data["node"]}, entry.time, totals)
            elif kind in _FAILURES:
                self._note_failure(event, totals)
        for command in commands:
            if command.type in _COMMANDS and not command.shadow:
                self._note_command(command, model, totals)
        if len(first_seen) > 2 * len(unbound := model.state.pods.off_node) + _REMEMBERED:
            # Pods that a list lacked have no event for their end.
            self._first_seen = {uid: time for uid, time in first_seen.items() if uid in unbound}
            self._binds = {uid: node for uid, node in self._binds.items() if uid in unbound}

    def _end_wait(self, pod: Json, time: int, totals: Totals) -> None:
        first_seen, ours = self._first_seen.pop(pod["uid"]), self._binds.pop(pod["uid"], None)
        if ours and ours == pod.get("node"):
            seconds = (
                max(wait_ended(pod.get("startedAt"), time) - wait_began(pod.get("created"), first_seen), 0) / SECOND
            )
            totals.waits[bisect_left(WAIT_BUCKETS, seconds)] += 1
            totals.waited_seconds += seconds

    def _count_eviction(self, eviction: _Eviction, time: int, totals: Totals) -> None:
        if time <= eviction_lapses(eviction.command):
            totals.evictions[eviction.cause] += 1
            totals.preemptions += bool(eviction.preemption and self._is_new(eviction.preemption))

    def _note_command(self, command: Command, model: Model, totals: Totals) -> None:
        data = command.data
        uid = data["uid"]
        if command.type == "pod.bind":
            self._binds[uid] = data["node"]
            if uid not in self._first_seen:
                # It has waited since before this model was restored.
                pod = model.state.pods.get(uid)
                self._first_seen[uid] = pod.scheduling.since if pod and pod.scheduling else command.time
        elif command.type == "pod.reject":
            if data["code"] == "ChecksTimedOut":
                version = "timed out", data["namespace"], data["workload"], data["version"]
                totals.hook_failures["permit"] += self._is_new(version)
        elif (victim := model.state.pods.get(uid)) and not victim.terminating:
            preemptor = model.state.pods.by_name.get(data.get("preemptor") or "")
            preemption = (preemptor.uid, data["node"]) if preemptor else None
            self._evictions[uid] = _Eviction(_cause_of(data, model), preemption, command)

    def _note_failure(self, event: Fact, totals: Totals) -> None:
        kind, data, failures = event["type"], event["data"], totals.hook_failures
        if kind == "check.reported":
            check = kind, data["namespace"], data["workload"], data["version"], data["check"]
            if data["status"] == "failed":
                failures["permit"] += self._is_new(check)
            else:
                self._counted.pop(check, None)
        elif kind == "vm.failed":
            failures["launcher"] += self._is_new((kind, data["uid"]))
        elif kind == "node.delayed":
            failures["provider"] += "source" not in event or self._is_new(tuple(event["source"]))
        elif data["code"] not in (NO_CAPACITY, "Abandoned"):
            failures["provider"] += self._is_new((kind, data["launch"]))

    def _is_new(self, key: Hashable) -> bool:
        is_new = key not in self._counted
        self._counted[key] = True
        return is_new


def _cause_of(eviction: Json, model: Model) -> str:
    cause = eviction_cause(eviction)
    return drain_cause(model.concern(Consolidation), eviction["node"]) if cause == "drain" else cause

"""How long pods really waited for a node. Only an observed bind ends a wait; a replayed one never does."""

import heapq
import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.explain.agreement import live_obstacle
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.pod_lives import wait_began, wait_ended
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.history.report.reading import OTHERS, Reading, ReportPart, listing, within_bound, workload_name
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.entry import Entry

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_BOUNDS_SECONDS = (0.1, 1, 10, 60, 600)
_WORST = 10


class Waits(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        pods = reading.state.pods.off_node
        # By UID: since when. None once the API server has accepted its bind.
        self._since: dict[str, int | None] = {
            uid: self._birth(pod.fact) for uid, pod in pods.items() if pod.awaits_node
        }
        self._accepted = 0
        self._by_workload: dict[str, array[int]] = {}
        self._worst: list[tuple[int, str, str, int]] = []
        self._left_out = Counter[str]()
        self._longest_earlier = 0

    def _birth(self, pod: PodFact) -> int:
        return wait_began(pod.get("created"), self.reading.now)

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.awaits_node:
            if pod.uid not in self._since:
                self._since[pod.uid] = self._birth(pod.fact)
        elif pod.uid in self._since:
            self._end(pod, pod.node)
        elif before is None and pod.node and self.reading.is_open:
            self._left_out["firstSeenBound"] += self.reading.is_new("Pod", pod.fact.get("created"))

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        if pod.uid in self._since:
            self._end(pod, "")

    @override
    def list_ended(self, ended: EndedList) -> None:
        """After lost history, the model does not say which pods have gone."""
        for uid in self._since.keys() - self.reading.state.pods.off_node.keys() if ended.kind == "Pod" else ():
            self._accepted -= self._since.pop(uid) is None

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for event in entry.events:
            pod = self.reading.state.pods.get(event["data"]["uid"]) if event["type"] == "binding.succeeded" else None
            if pod and self._since.get(pod.uid) is not None:
                self._end(pod, event["data"]["node"])
                self._since[pod.uid] = None
                self._accepted += 1

    @property
    def waiting(self) -> int:
        return len(self._since) - self._accepted

    def _end(self, pod: PodInfo, node: str) -> None:
        reading, since = self.reading, self._since.pop(pod.uid)
        self._accepted -= since is None
        if since is None or not reading.is_open:
            return
        bound = max(wait_ended(pod.fact.get("startedAt"), reading.now), since)
        if not node:
            self._left_out["endedUnbound"] += 1
        elif reading.now == reading.begin:
            self._left_out["untimed"] += 1
        elif since < reading.opens:
            self._left_out["createdEarlier"] += 1
            self._longest_earlier = max(self._longest_earlier, bound - since)
        else:
            workload = within_bound(self._by_workload, workload_name(pod.fact), OTHERS)
            self._by_workload.setdefault(workload, array("q")).append(bound - since)
            push = heapq.heappush if len(self._worst) < _WORST else heapq.heappushpop
            push(self._worst, (bound - since, pod.full_name, node, bound))
            reading.series.add("binds", bound)
            reading.series.peak("longestWaitSeconds", bound, bound - since)

    def to_json(self) -> Json:
        waits = np.sort(np.concatenate([array("q"), *self._by_workload.values()])).tolist()
        edges = [0, *(bisect_left(waits, bound * SECOND) for bound in _BOUNDS_SECONDS), len(waits)]
        workloads: list[Json] = [
            {"workload": name, "pods": len(each), **_percentiles(sorted(each))}
            for name, each in self._by_workload.items()
        ]
        left_out = ("createdEarlier", "firstSeenBound", "endedUnbound", "untimed")
        return {
            "pods": len(waits),
            "seconds": _percentiles(waits),
            "histogram": [
                {"belowSeconds": bound, "pods": end - start}
                for bound, (start, end) in zip((*_BOUNDS_SECONDS, None), pairwise(edges), strict=True)
            ],
            "byWorkload": listing(sorted(workloads, key=lambda row: (-row["max"], row["workload"]))),
            "worst": [
                {"pod": pod, "node": node, "seconds": waited / SECOND, "boundAt": format_time(time)}
                for waited, pod, node, time in sorted(self._worst, reverse=True)
            ],
            "leftOut": {name: self._left_out[name] for name in left_out},
            "longestEarlierSeconds": self._longest_earlier / SECOND if self._left_out["createdEarlier"] else None,
            "stillWaiting": self._still_waiting(),
        }

    def _still_waiting(self) -> Json:
        reading = self.reading
        groups: dict[str, list[tuple[int, str, PodInfo]]] = {}
        for uid, since in self._since.items():
            if since is not None and (pod := reading.state.pods.get(uid)):
                groups.setdefault(workload_name(pod.fact), []).append((since, pod.full_name, pod))
        oldest: Iterable[tuple[int, str, PodInfo]] = sorted(min(pods) for pods in groups.values())
        rows = listing([{"pod": pod, "since": since} for since, _, pod in oldest])
        rows["rows"] = [
            {
                "workload": (workload := workload_name(row["pod"].fact)),
                "pods": len(groups[workload]),
                "pod": row["pod"].full_name,
                "seconds": (reading.now - row["since"]) / SECOND,
                "reason": _why_waiting(reading.model.parts.context, row["pod"]),
            }
            for row in rows["rows"]
        ]
        return {"pods": sum(map(len, groups.values())), **rows}


def _percentiles(ordered: Sequence[int]) -> Json:
    """By nearest rank, as in `whatif`."""
    return {
        name: ordered[math.ceil(len(ordered) * percent / 100) - 1] / SECOND if ordered else None
        for name, percent in _PERCENTILES.items()
    }


def _why_waiting(context: Context, pod: PodInfo) -> str:
    scheduling = pod.scheduling
    if pod.permit and pod.permit.message:
        return pod.permit.message
    if gates := pod.fact.get("gates"):
        return f"held by the scheduling gate {words.listed(gates)}"
    if scheduling is None:
        placer, theirs = context.state.placer, f"its scheduler is {pod.fact['scheduler']}"
        return theirs if placer.best(pod.profile, "spread") else f"{theirs}; {placer.diagnose(pod.profile).message}"
    if scheduling.stage == "assumed":
        return str(live_obstacle(context, pod) or f"it fits {scheduling.target}, and was not seen bound")
    return scheduling.message or str(context.state.not_acting_reason() or f"it is {scheduling.stage}")

"""The pods that we told to go, each once, and whether they then went."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.concerns.fleets.rollout import OLD_AND_IDLE, REPLACED
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.explain.pod_lives import SEEN_LEAVING_WITHIN
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.history.report.drains import DrainCauses
from deadreckon.history.report.reading import (
    MOST_REMEMBERED,
    MOST_ROWS,
    OTHERS,
    Reading,
    ReportPart,
    listing,
    within_bound,
    workload_name,
)
from deadreckon.history.report.rollouts import Rollouts
from deadreckon.schemas.base import Json, format_time, parse_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.entry import Entry

_ORDERS = ("pod.evict", "pod.abandon", "room.delete")


@dataclass(slots=True)
class _Order:
    cause: str
    workload: str
    row: Json
    counts_until: int = 0


class EvictedPods(ReportPart):
    def __init__(self, reading: Reading, drains: DrainCauses, rollouts: Rollouts) -> None:
        super().__init__(reading)
        self._drains, self._rollouts = drains, rollouts
        self._orders: LRUCache[str, _Order] = LRUCache(MOST_REMEMBERED)
        self._recomputed: LRUCache[str, None] = LRUCache(MOST_REMEMBERED)
        # In this entry. A timer's command may be older than the events of its entry.
        self._left: dict[str, PodFact] = {}
        self._totals = Counter[str]()
        self._sent, self._carried_out = Counter[str](), Counter[str]()
        self._by_workload: dict[str, Counter[str]] = {}
        self._by_kubelets = Counter[str]()
        self._first: list[Json] = []

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.terminating or pod.fact["phase"] == "Failed":
            self._left[pod.uid] = pod.fact
        failure = pod.fact.get("failure")
        if failure and before and "failure" not in before and self.reading.is_open and pod.uid not in self._orders:
            self._by_kubelets[within_bound(self._by_kubelets, failure, OTHERS)] += 1

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        if pod.fact["phase"] != "Succeeded":
            self._left[pod.uid] = pod.fact

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            command = decision.command
            if command.type in _ORDERS and not command.shadow and command.time >= self.reading.opens:
                self._note(command, decision)
        for uid in self._left:
            order = self._orders.get(uid)
            if order and not order.row["carriedOut"] and self.reading.now <= order.counts_until:
                order.row["carriedOut"] = True
                self._carried_out[order.cause] += 1
                workload = within_bound(self._by_workload, order.workload, OTHERS)
                self._by_workload.setdefault(workload, Counter())[order.cause] += 1
                self.reading.series.add("evictions", self.reading.now)
        self._left.clear()

    def _note(self, command: Command, decision: Decision) -> None:
        data, uid = command.data, command.data.get("uid") or ""
        known = self.reading.state.pods.get(uid)
        pod = known.fact if known else self._left.get(uid)
        order = self._orders.get(uid)
        if not uid or not (cause := order.cause if order else self._cause(command, pod)):
            return
        if not decision.was_sent:
            self._totals["recomputed"] += decision.provenance == "recomputed" and uid not in self._recomputed
            self._recomputed[uid] = None
            return
        self._totals["commands"] += 1
        if order is None:
            name = {"namespace": data["namespace"], "name": data.get("name") or data["room"]}
            row = {
                "time": format_time(command.time),
                "pod": "{namespace}/{name}".format_map(name),
                "node": data.get("node") or (pod and pod.get("node")),
                "cause": cause,
                "reason": data["reason"],
                "carriedOut": False,
            }
            order = self._orders[uid] = _Order(cause, workload_name(pod or name), row)
            self._sent[cause] += 1
            self._first += [row] if len(self._first) < MOST_ROWS else []
        order.counts_until = (parse_time(data["expires"]) if "expires" in data else command.time) + SEEN_LEAVING_WITHIN

    def _cause(self, command: Command, pod: PodFact | None) -> str:
        """Empty for a room that is deleted because it has ended, or is not wanted."""
        data = command.data
        if command.type == "pod.abandon":
            return "hostReleased"
        if command.type == "pod.evict":
            if "plan" in data:
                return self._drains.of(data["node"], data["plan"])
            return "preemption" if "preemptor" in data else "gang"
        if pod is None or data["reason"] not in (REPLACED, OLD_AND_IDLE):
            return ""
        if self._rollouts.is_outdated(pod):
            return "rollout"
        return self._drains.under_way(pod.get("node", "")) or "roomReplaced"

    def to_json(self) -> Json:
        workloads = sorted(self._by_workload.items(), key=lambda item: (-item[1].total(), item[0]))
        return {
            "commands": self._totals["commands"],
            "sent": self._sent.total(),
            "carriedOut": self._carried_out.total(),
            "recomputed": self._totals["recomputed"],
            "byCause": [
                {"cause": cause, "sent": sent, "carriedOut": self._carried_out[cause]}
                for cause, sent in self._sent.most_common()
            ],
            "byWorkload": listing(
                [
                    {"workload": name, "pods": each.total(), "causes": dict(each.most_common())}
                    for name, each in workloads
                ]
            ),
            "pods": {"total": self._sent.total(), "rows": self._first},
            "byKubelets": dict(self._by_kubelets.most_common(MOST_ROWS)),
        }

"""Nodes that were seen to come and go, whose doing that was, and what they cost meanwhile."""

from collections import Counter
from collections.abc import Iterable, Sequence

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import key_of_node
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.history.report.drains import DrainCauses
from deadreckon.history.report.reading import MOST_KEYS, MOST_ROWS, Reading, ReportPart, applicable
from deadreckon.history.whatif.bill import Bill
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.entry import Entry


class NodeChanges(ReportPart):
    def __init__(self, reading: Reading, drains: DrainCauses, price_lists: Iterable[Json]) -> None:
        super().__init__(reading)
        self._drains = drains
        self.bill = Bill(price_lists)
        # It outlasts lost history, unlike the model's.
        self.present: dict[str, NodeFact] = {}
        self.allocatable_cpu = self.requested_cpu = 0
        # By launch id: why we ordered it. By a node's UID, or its name or launch: why it is to go.
        self._ordered: LRUCache[str, str] = LRUCache(MOST_KEYS)
        self._doomed: LRUCache[str, str] = LRUCache(MOST_KEYS)
        self._changes: list[tuple[str, NodeFact, float | None]] = []
        self._counts = {"added": Counter[str](), "removed": Counter[str]()}
        self._first: list[Json] = []
        self._declared: dict[str, Json] = {}
        self._is_billing = False
        for name in sorted(reading.model.concern(Market).pools.rows):
            self.pool_changed(name)
        for name in reading.state.nodes:
            self.node_changed(name, None)
        for pod in reading.state.pods.values():
            self.pod_changed(pod, None)

    @property
    def has_pools(self) -> bool:
        return bool(self._declared)

    def advance(self) -> None:
        """Before anything changes the bill."""
        if self.reading.is_open:
            if not self._is_billing:
                self._is_billing = True
                self.bill.advance(self.reading.opens)
            self.bill.advance(self.reading.now)

    @override
    def pool_changed(self, name: str) -> None:
        row = self.reading.model.concern(Market).pools.rows.get(name)
        if row and row.declared is not self._declared.get(name):
            self._declared[name] = row.declared
            self.advance()
            self.bill.declare(row.declared)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        self.advance()
        node, known = self.reading.state.nodes.get(name), self.present.pop(name, None)
        self.allocatable_cpu += _cpu(node) - _cpu(known)
        if known and (node is None or node["uid"] != known["uid"]):
            self._changes.append(("removed", known, self.bill.price_of(name)))
            self.bill.cease(name)
            known = None
        if node:
            self.present[name] = node
            self.bill.begin(name, node["labels"])
            if known is None and self.reading.is_new("Node", node.get("created")):
                self._changes.append(("added", node, self.bill.price_of(name)))

    @override
    def list_ended(self, ended: EndedList) -> None:
        for name in sorted(self.present.keys() - self.reading.state.nodes.keys()) if ended.kind == "Node" else ():
            self.node_changed(name, None)

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        self.requested_cpu += _requested(pod.fact) - _requested(before)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self.requested_cpu -= _requested(pod.fact)

    @override
    def history_lost(self) -> None:
        self.requested_cpu = 0

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for event in entry.events:
            if event["type"] == "node.interrupted":
                self._doomed[event["data"].get("node") or event["data"]["launch"]] = "interruption"
        for command in applicable(decisions):
            data = command.data
            if command.type == "node.create":
                self._ordered[data["launch"]] = data["reason"]
            elif command.type == "node.remove":
                self._doomed[data["uid"]] = self._drains.of(data["node"], data["plan"])
            elif command.type == "node.uncordon":
                self._doomed.pop(data["uid"], None)
            elif command.type == "node.abandon":
                self._doomed.setdefault(data["launch"], "abandoned")
        for change, node, price in self._changes if self.reading.is_open else ():
            self._count(change, node, price)
        self._changes.clear()

    def _count(self, change: str, node: NodeFact, price: float | None) -> None:
        launch, reason = node["labels"].get(names.LAUNCH, ""), ""
        if change == "added":
            reason = self._ordered.get(launch, "")
            cause = "bought" if reason else "other"
        else:
            causes = [self._doomed.pop(key, "") for key in (node["uid"], node["name"], launch)]
            cause = next(filter(None, causes), "other")
        self._counts[change][cause] += 1
        if len(self._first) < MOST_ROWS:
            row = {"time": format_time(self.reading.now), "node": node["name"], "change": change, "cause": cause}
            kind = key_of_node(node["labels"]).type or None
            self._first.append({**row, "reason": reason, "type": kind, "price": price})

    def to_json(self) -> Json:
        added, removed = self._counts["added"], self._counts["removed"]
        return {
            "atStart": len(self.present) - added.total() + removed.total(),
            "atEnd": len(self.present),
            "added": added.total(),
            "removed": removed.total(),
            "addedByCause": dict(added.most_common()),
            "removedByCause": dict(removed.most_common()),
            "changes": {"total": added.total() + removed.total(), "rows": self._first},
        }


def _cpu(node: NodeFact | None) -> int:
    return node["allocatable"].get("cpu", 0) if node else 0


def _requested(pod: PodFact | None) -> int:
    is_running = pod is not None and "node" in pod and pod["phase"] not in ("Succeeded", "Failed")
    return pod["shape"].get("requests", {}).get("cpu", 0) if pod and is_running else 0

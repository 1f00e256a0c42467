"""Launches of VMs and nodes that failed, and checks that failed or timed out. Each counts once, however often told."""

from collections import Counter
from collections.abc import Sequence

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.concerns.provisioning.lifecycle import NOT_NEEDED
from deadreckon.core.explain.decisions import Decision
from deadreckon.history.report.reading import (
    MOST_KEYS,
    MOST_REMEMBERED,
    OTHERS,
    Reading,
    ReportPart,
    applicable,
    listing,
    within_bound,
)
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.stored.entry import Entry

_Key = tuple[str, ...]


class FailedLaunches(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        # By pod UID or launch id: what its commands said.
        self._orders: LRUCache[str, Json] = LRUCache(MOST_KEYS)
        self._failed: LRUCache[tuple[str, str], None] = LRUCache(MOST_REMEMBERED)
        self._totals = Counter[str]()
        self._groups: dict[_Key, Json] = {}

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for command in applicable(decisions):
            data = command.data
            if command.type == "vm.launch":
                self._orders[data["uid"]] = data
            elif command.type == "node.create":
                self._orders.setdefault(data["launch"], data)
            elif command.type == "node.abandon":
                order = self._orders.get(data["launch"], data)
                self._orders[data["launch"]] = {"abandoned": data["reason"], **order}
        for event in entry.events:
            if event["type"] == "vm.failed":
                self._vm_failed(event["data"])
            elif event["type"] == "node.failed":
                self._node_failed(event["data"])

    def _vm_failed(self, data: Json) -> None:
        order, pod = self._orders.get(data["uid"]), self.reading.state.pods.get(data["uid"])
        known = order or (pod.fact if pod else {})
        where, image = str(known.get("node", "")), str(known.get("image", ""))
        self._count("vm", data["uid"], (where, image, ""), data.get("reason") or "")

    def _node_failed(self, data: Json) -> None:
        order = self._orders.get(data["launch"], {})
        # We called it off, so nothing went wrong.
        if order.get("abandoned") != str(NOT_NEEDED):
            offer = " in ".join(filter(None, (order.get("type"), order.get("zone"))))
            message = data.get("message") or order.get("abandoned", "")
            self._count("node", data["launch"], (order.get("pool", ""), offer, data["code"]), message)

    def _count(self, kind: str, identity: str, details: tuple[str, str, str], message: str) -> None:
        is_repeat, self._failed[kind, identity] = (kind, identity) in self._failed, None
        if is_repeat or not self.reading.is_open:
            return
        self._totals[kind] += 1
        key = within_bound(self._groups, (kind, *details), (kind, OTHERS, "", ""))
        row = dict(zip(("kind", "where", "what", "code"), key, strict=True))
        first = {"message": message[:1024], "firstAt": format_time(self.reading.now), "launches": 0}
        self._groups.setdefault(key, row | first)["launches"] += 1

    def to_json(self) -> Json:
        rows = sorted(self._groups.values(), key=lambda row: -row["launches"])
        return {"vms": self._totals["vm"], "nodes": self._totals["node"], **listing(rows)}


class FailedChecks(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        # Both by namespace, workload, version and check.
        self._latest: LRUCache[_Key, tuple[int, str]] = LRUCache(MOST_REMEMBERED)
        self._rows: LRUCache[_Key, Json] = LRUCache(MOST_KEYS)
        self._rejected: LRUCache[tuple[str, str], None] = LRUCache(MOST_REMEMBERED)
        self._totals = Counter[str]()

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for event in entry.events:
            if event["type"] == "check.reported":
                self._reported(event["data"])
        for command in applicable(decisions):
            if command.type == "pod.reject" and command.time >= self.reading.opens:
                self._rejects(command.data, command.time)

    def _reported(self, data: Json) -> None:
        key, sequence = (data["namespace"], data["workload"], data["version"], data["check"]), data.get("sequence")
        highest, status = self._latest.get(key, (-1, ""))
        if sequence is not None and sequence < highest:
            return
        self._latest[key] = highest if sequence is None else sequence, data["status"]
        if data["status"] == "failed" and status != "failed" and self.reading.is_open:
            self._row(key, "failed", data.get("message") or "", self.reading.now)
        if row := self._rows.get(key):
            row["succeededLater"] = data["status"] == "succeeded"

    def _rejects(self, data: Json, time: int) -> None:
        outcome = "timedOut" if data["code"] == "ChecksTimedOut" else "failed"
        # A malformed list names no check.
        for check in data["checks"] or [""]:
            key = data["namespace"], data["workload"], data["version"], check
            # Keptn reports under lower-case names.
            keptn = key[0], key[1].lower().replace("_", "-"), key[2].lower(), check
            row = self._row(keptn if keptn in self._rows else key, outcome, data["message"], time)
            row["pods"] += (data["uid"], check) not in self._rejected
            self._rejected[data["uid"], check] = None

    def _row(self, key: _Key, outcome: str, message: str, time: int) -> Json:
        if key not in self._rows:
            self._totals[outcome] += 1
            self._rows[key] = {
                **dict(zip(("namespace", "workload", "version", "check"), key, strict=True)),
                **{"outcome": outcome, "time": format_time(time), "message": message[:1024]},
                **{"pods": 0, "succeededLater": False},
            }
        return self._rows[key]

    def to_json(self) -> Json:
        rows = listing(sorted(self._rows.values(), key=lambda row: (row["succeededLater"], row["time"])))["rows"]
        totals = self._totals
        return {"failed": totals["failed"], "timedOut": totals["timedOut"], "total": totals.total(), "rows": rows}

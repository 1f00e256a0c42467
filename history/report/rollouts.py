"""Rollouts, as pods show them: no controller is watched, but each labels its pods with their template's version."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.explain.decisions import Decision
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.history.report.reading import MOST_KEYS, MOST_ROWS, Reading, ReportPart, applicable, workload_name
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.stored.entry import Entry

_VERSION_LABELS = (names.FLEET_VERSION, "pod-template-hash", "controller-revision-hash")
_OUTCOMES = ("stalled", "underWay", "rolledBack", "superseded", "removed", "completed")


@dataclass(eq=False)
class _Rollout:
    workload: str
    old: str
    new: str
    # None if it began before the history did.
    began: int | None
    ended: int | None = None
    outcome: str = "underWay"
    message: str = ""


@dataclass
class _Workload:
    version: str
    # Of the pod that made `version` the current one.
    created: int
    # Of its pods that have not ended: their UIDs by version, and those that are not ready.
    pods: dict[str, set[str]] = field(default_factory=dict)
    unready: set[str] = field(default_factory=set)
    latest: _Rollout | None = None
    # Of a fleet. It falls back on an old version by itself, and that is no rollback.
    declared: str = ""


def _version(pod: PodFact) -> str:
    labels = pod.get("labels", {}) if "owner" in pod else {}
    return next((labels[key] for key in _VERSION_LABELS if key in labels), "")


class Rollouts(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._workloads: LRUCache[str, _Workload] = LRUCache(MOST_KEYS)
        self._changed: set[str] = set()
        self._outcomes = Counter[str]()
        self._ended: list[_Rollout] = []
        for _, pod in sorted(reading.state.pods.by_name.items()):
            self.pod_changed(pod, None)

    def is_outdated(self, pod: PodFact) -> bool:
        workload = self._workloads.get(workload_name(pod))
        return workload is not None and workload.version != _version(pod)

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if before:
            self._remove(before)
        if not (version := _version(pod.fact)) or pod.finished or pod.terminating:
            return
        name, created = workload_name(pod.fact), pod.fact.get("created", self.reading.now)
        workload = self._workloads.setdefault(name, _Workload(version, created))
        if workload.latest and workload.latest.outcome == "removed" and version == workload.latest.new:
            workload.latest.ended, workload.latest.outcome = None, "underWay"
        if version != workload.version and before is None:
            self._other_version(name, workload, version, created, self.reading.is_new("Pod", pod.fact.get("created")))
        workload.pods.setdefault(version, set()).add(pod.uid)
        if "ready" not in pod.fact:
            workload.unready.add(pod.uid)
        self._changed.add(name)

    def _other_version(self, name: str, workload: _Workload, version: str, created: int, is_new: bool) -> None:
        latest = workload.latest
        if latest and latest.ended is None and (version == latest.old or version in workload.pods):
            # The old controller replaces its pods for as long as it has any.
            return
        if not is_new and created < workload.created:
            workload.latest = latest or _Rollout(name, version, workload.version, None)
        else:
            self._begin(name, workload, version, self.reading.now if is_new else None)
            workload.created = created

    def _begin(self, name: str, workload: _Workload, version: str, began: int | None) -> None:
        latest = workload.latest
        if latest and latest.outcome == "rolledBack" and latest.new == version:
            # Between two tries of a version that keeps failing, it has no pods.
            latest.ended, latest.outcome = None, "underWay"
        else:
            if latest and latest.ended is None:
                latest.ended, latest.outcome = self.reading.now, "superseded"
            if latest:
                self._keep(latest)
            workload.latest = _Rollout(name, workload.version, version, began)
        workload.version = version

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._remove(pod.fact)

    def _remove(self, pod: PodFact) -> None:
        if (version := _version(pod)) and (workload := self._workloads.get(name := workload_name(pod))):
            workload.unready.discard(pod["uid"])
            workload.pods.get(version, set()).discard(pod["uid"])
            if not workload.pods.get(version, True):
                del workload.pods[version]
            self._changed.add(name)

    @override
    def history_lost(self) -> None:
        for workload in self._workloads.values():
            workload.pods, workload.unready = {}, set()

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for event in (each for each in entry.events if each["type"] in ("fleet.declared", "fleet.deleted")):
            if workload := self._workloads.get(name := "fleet/{namespace}/{name}".format_map(event["data"])):
                workload.declared = event["data"].get("version", "")
                self._changed.add(name)
        for command in applicable(decisions):
            if command.type == "fleet.status":
                self._fleet_said(command.data)
        if not self._changed or "Pod" in self.reading.state.missing_lists():
            return
        for workload in filter(None, map(self._workloads.get, self._changed)):
            rollout = workload.latest
            if rollout and rollout.ended is None and len(workload.pods) == 1 and not workload.unready:
                (left,) = workload.pods
                if left == rollout.new or workload.declared != rollout.new:
                    rollout.ended, rollout.outcome = (
                        self.reading.now,
                        "completed" if left == rollout.new else "rolledBack",
                    )
                    workload.version = left
            elif rollout and rollout.ended is None and not workload.pods and not workload.declared:
                rollout.ended, rollout.outcome = self.reading.now, "removed"
        self._changed.clear()

    def _fleet_said(self, status: Json) -> None:
        name = f"fleet/{status['namespace']}/{status['fleet']}"
        if (workload := self._workloads.get(name)) is None:
            return
        workload.declared = "" if status["state"] in ("Deleting", "Deleted") else status["version"]
        if status["state"] == "Stalled" and status["version"] != workload.version:
            self._begin(name, workload, status["version"], self.reading.now)
        if (rollout := workload.latest) and rollout.ended is None:
            is_stalled = status["state"] == "Stalled"
            rollout.outcome = "stalled" if is_stalled else "underWay"
            rollout.message = status["message"] if is_stalled else ""
            self._changed.add(name)

    def _keep(self, rollout: _Rollout) -> None:
        if rollout.ended is None or rollout.ended >= self.reading.opens:
            self._outcomes[rollout.outcome] += 1
            self._ended.append(rollout)
        if len(self._ended) > 2 * MOST_ROWS:
            self._ended = sorted(self._ended, key=_worst_first)[:MOST_ROWS]

    def to_json(self) -> Json:
        for workload in self._workloads.values():
            if rollout := workload.latest:
                self._keep(rollout)
        now = self.reading.now
        rows = [
            {
                "workload": each.workload,
                "from": each.old,
                "to": each.new,
                "outcome": each.outcome,
                "beganAt": None if each.began is None else format_time(each.began),
                "seconds": None if each.began is None else ((each.ended or now) - each.began) / SECOND,
                "message": each.message,
            }
            for each in sorted(self._ended, key=_worst_first)[:MOST_ROWS]
        ]
        return {"total": self._outcomes.total(), **{each: self._outcomes[each] for each in _OUTCOMES}, "rows": rows}


def _worst_first(rollout: _Rollout) -> tuple[int, int, str]:
    return _OUTCOMES.index(rollout.outcome), rollout.began or 0, rollout.workload

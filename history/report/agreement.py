"""How often we agree with another scheduler, and which workloads we could not have placed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from cachetools import LRUCache
from typing_extensions import override

from deadreckon.core.explain.agreement import Grade, is_anothers, judge, live_obstacle
from deadreckon.core.explain.decisions import Decision
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason
from deadreckon.history.report.reading import (
    MOST_REMEMBERED,
    OTHERS,
    Reading,
    ReportPart,
    listing,
    within_bound,
    workload_name,
)
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry


@dataclass
class _Finding:
    """Of one workload and one cause. The words are those for its first pod."""

    pod: str
    node: str
    reason: str
    pods: int = 0
    running: int = 0


class Agreements(ReportPart):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._sent: LRUCache[str, Command] = LRUCache(MOST_REMEMBERED)
        self._grades = Counter[str]()
        self._approximate = 0
        self._schedulers = Counter[str]()
        self._causes = Counter[tuple[str, str]]()
        # By grade, then by workload and the reason's code.
        self._findings: dict[str, dict[tuple[str, str], _Finding]] = {"refused": {}, "unplaceable": {}}

    @override
    def entry_done(self, entry: Entry, decisions: Sequence[Decision]) -> None:
        for each in decisions:
            if each.command.type == "pod.bind" and each.was_sent:
                self._sent[each.command.data["uid"]] = each.command

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._sent.pop(pod.uid, None)

    @override
    def pod_landing(self, pod: PodInfo, node: str) -> None:
        context, sent = self.reading.model.parts.context, self._sent.pop(pod.uid, None)
        if not (self.reading.is_open and is_anothers(context, pod, sent)):
            return
        grade, _, _, reason, is_approximate = judge(context, pod, node, sent)
        self._approximate += is_approximate
        self._grades[grade] += 1
        self._schedulers[within_bound(self._schedulers, pod.fact["scheduler"], OTHERS)] += 1
        if reason and grade in self._findings:
            self._finding(grade, pod, node, reason).pods += 1
        elif reason:
            self._causes[grade, reason.brief] += 1

    def _finding(self, grade: str, pod: PodInfo, node: str, reason: Reason) -> _Finding:
        table = self._findings[grade]
        key = within_bound(table, (workload_name(pod.fact), reason.code), (OTHERS, reason.code))
        return table.setdefault(key, _Finding(pod.full_name, node, str(reason)))

    def _audit(self) -> int:
        """Most pods are older than a trial, and they come back to the scheduler at their next restart."""
        context, audited = self.reading.model.parts.context, 0
        state = context.state
        for _, pod in sorted(state.pods.by_name.items()):
            is_static = pod.profile.owner is not None and pod.profile.owner[0] == "Node"
            is_ours = not state.cluster.shadow and context.assumptions.is_ours(pod)
            if pod.home and not (is_static or is_ours or pod.terminating):
                audited += 1
                if reason := live_obstacle(context, pod):
                    self._finding("unplaceable", pod, pod.node, reason).running += 1
        return audited

    def to_json(self) -> Json:
        audited, grades = self._audit(), self._grades
        compared, unplaceable = grades.total() - grades["unknown"], self._findings["unplaceable"]
        return {
            "compared": compared,
            **{grade: grades[grade] for grade in get_args(Grade)},
            "approximate": self._approximate,
            "agreeShare": (grades["same"] + grades["equal"]) / compared if compared else None,
            "allowShare": (grades["same"] + grades["equal"] + grades["lower"]) / compared if compared else None,
            "schedulers": [name for name, _ in self._schedulers.most_common(5)],
            "causes": [{"grade": grade, "reason": why, "pods": n} for (grade, why), n in self._causes.most_common()],
            "runningChecked": audited,
            "runningUnplaceable": sum(each.running for each in unplaceable.values()),
            "unplaceableWorkloads": {"workloads": len({name for name, _ in unplaceable}), **_rows(unplaceable)},
            "refusedWorkloads": _rows(self._findings["refused"]),
        }


def _rows(findings: dict[tuple[str, str], _Finding]) -> Json:
    ordered = sorted(findings.items(), key=lambda item: (-max(item[1].pods, item[1].running), item[0]))
    return listing([{"workload": workload, "code": code, **vars(each)} for (workload, code), each in ordered])

"""Tells the sender of each verdict what became of it."""

from collections.abc import Iterable

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.permits.holds import Holds
from deadreckon.core.concerns.permits.near_misses import CheckKey, NearMisses
from deadreckon.core.concerns.permits.verdicts import Recorded, key_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State
from deadreckon.schemas import limits
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.permits import CheckReceipt, CheckSubject, VerdictOutcome
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.pod_checks import is_check_name

_FIELDS = ("namespace", "workload", "version", "check")


class Receipts(Listener):
    def __init__(self, state: State, holds: Holds) -> None:
        self._state = state
        self._holds = holds
        # Answered once the whole entry is applied, so that a pod later in it counts.
        self._reports: list[tuple[Json, Recorded]] = []
        # The UIDs of the pods that name checks and have no node.
        self._unbound: set[str] = set()
        for pod in state.pods.off_node.values():
            self.pod_changed(pod, None)

    @override
    @skips_plain_pods(unless=lambda self: self._unbound)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if "checks" in pod.fact and pod.awaits_node:
            self._unbound.add(pod.uid)
        else:
            self._unbound.discard(pod.uid)

    @override
    @skips_plain_pods(unless=lambda self: self._unbound)
    def pod_ended(self, pod: PodInfo) -> None:
        self._unbound.discard(pod.uid)

    def owe(self, report: Json, recorded: Recorded) -> None:
        self._reports.append((report, recorded))

    @override
    def events_applied(self) -> None:
        if not self._reports:
            return
        reports, self._reports = self._reports, []
        near_misses = NearMisses(self._awaited())
        for report, recorded in reports:
            self._answer(report, recorded, near_misses)

    def _awaited(self) -> Iterable[CheckKey]:
        for uid in self._unbound:
            if self._holds.holds_back(pod := self._state.pods[uid]):
                checks = pod.fact["checks"]
                for name in self._holds.with_status(pod, "pending", "failed"):
                    yield pod.fact["namespace"], checks["workload"], checks["version"], name

    def _answer(self, report: Json, recorded: Recorded, near_misses: NearMisses) -> None:
        subject = tuple(report[field] for field in _FIELDS)
        pods = [
            pod for pod in self._holds.verdicts.pods_of(key_of(report)) if subject[3] in pod.fact["checks"]["names"]
        ]
        waiting = sum(map(self._holds.holds_back, pods))
        similar = [] if pods or recorded.is_dropped else near_misses.of(subject)
        outcome: VerdictOutcome
        if newer := recorded.newer:
            outcome = "outdated"
            message = (
                f"Dropped: its sequence, {report['sequence']}, is below {newer.sequence}, which says {newer.status}."
            )
        elif recorded.is_dropped:
            outcome, message = "refused", f"Dropped: this version would have {limits.VERDICTS}."
        elif waiting:
            outcome, message = "awaited", f"It applies to {words.counted(waiting, 'waiting pod')}."
        else:
            outcome, message = "unawaited", _unawaited(report["check"], len(pods), similar)
        self._state.emit(
            CheckReceipt,
            namespace=report["namespace"],
            workload=report["workload"],
            version=report["version"],
            check=report["check"],
            status=report["status"],
            sequence=report.get("sequence"),
            outcome=outcome,
            waiting=waiting,
            similar=[CheckSubject(namespace=n, workload=w, version=v, check=c) for n, w, v, c in similar],
            message=message,
            reason=outcome,
        )


def _unawaited(check: str, not_held: int, similar: list[CheckKey]) -> str:
    message = "No pod waits for it; it is stored for later ones."
    if not is_check_name(check):
        message = "No pod can wait for it, since that is not a check's name; report one check at a time."
    if not_held:
        message += f" It changes nothing for {words.counted(not_held, 'pod')} of this version, no longer or never held."
    if similar:
        awaited = (f"{name} of {space}/{workload} version {version}" for space, workload, version, name in similar)
        message += f" Pods do wait for {'; '.join(awaited)}."
    return message

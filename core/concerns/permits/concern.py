"""How pre-deployment checks take part in the model."""

from collections.abc import Callable, Mapping

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.permits.explanation import explain_checks
from deadreckon.core.concerns.permits.holds import PERMIT, Holds
from deadreckon.core.concerns.permits.listing import Listing
from deadreckon.core.concerns.permits.receipts import Receipts
from deadreckon.core.concerns.permits.verdicts import VERDICT_EXPIRY
from deadreckon.core.concerns.permits.warnings import CheckWarnings
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.permits import PERMITS

_CHECKS_PENDING = Reason("ChecksPending", "its checks have yet to succeed")
_HOLDS_REPLACEMENT = Reason("ChecksPending", "{pod} has checks that would hold its replacement", "pending checks")
_UNANSWERED = Reason("ChecksPending", "nobody has reported the success of its check {checks}")
_FAILED = Reason("CheckFailed", "its check {checks} has failed")
_MALFORMED = Reason("ChecksMalformed", "its list of checks is refused: {problem}")


class Permits(Concern):
    schemas = PERMITS
    gauges = (Gauge("permits_waiting", "permits_waiting", "Pods that wait for their checks."),)

    def __init__(self, context: Context) -> None:
        self._state = context.state
        self._holds = Holds(context.state, context.assumptions)
        self._warnings = CheckWarnings(context, self._holds)
        self._receipts = Receipts(context.state, self._holds)
        self.listing = Listing(context.state, self._holds)
        # Warnings come first, to see a pod's permit as it was before the change.
        self.listeners = (self._warnings, self._holds, self._receipts)

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        return {
            "check.reported": self._check_reported,
            "checks.misplaced": self._warnings.checks_misplaced,
            "checks.misspelt": self._warnings.checks_misspelt,
        }

    def _check_reported(self, data: Json) -> None:
        recorded = self._holds.verdicts.record(data)
        if recorded.changed_status:
            self._holds.status_changed(data)
        if self._state.logic.closes_permit_gaps:
            self._receipts.owe(data, recorded)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {PERMIT: self._holds.review, VERDICT_EXPIRY: self._holds.verdicts.expire}

    @override
    @skips_plain_pods()
    def turns_away(self, pod: PodInfo) -> bool:
        return "checks" in pod.fact and self._holds.park_if_failed(pod)

    @override
    @skips_plain_pods()
    def placement_hold(self, pod: PodInfo) -> Reason | None:
        return _CHECKS_PENDING if "checks" in pod.fact and not self._holds.is_cleared(pod) else None

    @override
    def hold(self, pod: PodInfo, node: str) -> None:
        self._holds.reserve(pod, node)

    @override
    def move_blocker(self, pod: PodInfo) -> Reason | None:
        return (
            _HOLDS_REPLACEMENT.about(pod=pod.full_name) if "checks" in pod.fact and self.placement_hold(pod) else None
        )

    @override
    def live_hold(self, pod: PodInfo) -> Reason | None:
        if "checks" not in pod.fact or self._holds.verdicts.passed(pod):
            return None
        if problem := pod.fact["checks"].get("problem"):
            return _MALFORMED.about(problem=problem)
        if failed := self._holds.with_status(pod, "failed"):
            return _FAILED.about(checks=words.listed(failed))
        return _UNANSWERED.about(checks=words.listed(self._holds.with_status(pod, "pending")))

    @override
    def read_gauges(self) -> Mapping[str, int]:
        permits = (pod.permit for pod in self._state.pods.off_node.values() if pod.permit)
        return {"permits_waiting": sum(permit.state == "waiting" for permit in permits)}

    @override
    def explain_pod(self, answer: Answer, pod: PodInfo) -> None:
        if "checks" in pod.fact and answer.state not in ("assumed", "nominated") and not pod.node:
            explain_checks(answer, pod, self._holds.verdicts.of(pod.fact), self._state.now)

"""Pods that wait for their pre-deployment checks, holding a reservation or a scheduling gate.

Nothing polls: a verdict or the one deadline moves a pod on, and only a new verdict revives a rejected one.
"""

from typing_extensions import override

from deadreckon.core.concerns.permits.verdicts import Verdicts, key_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.assumptions import Assumptions
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.permits import Permit, PermitCode, PodPermit, PodReject, PodUngate, PodWait
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

PERMIT = Timer("permit", 90, live_only=True)

_REJECTED = ("failed", "timed-out")


def is_gated(pod: PodInfo) -> bool:
    return names.CHECKS in pod.fact.get("gates", ())


class Holds(Listener):
    def __init__(self, state: State, assumptions: Assumptions) -> None:
        self._state = state
        self._assumptions = assumptions
        self.verdicts = Verdicts(state)
        self._times_every_wait = state.logic.closes_permit_gaps

    def with_status(self, pod: PodInfo, *statuses: str) -> list[str]:
        return [name for name, verdict in self.verdicts.of(pod.fact).items() if verdict.status in statuses]

    def is_cleared(self, pod: PodInfo) -> bool:
        if "checks" not in pod.fact or self._state.cluster.shadow:
            return True
        return self.verdicts.passed(pod)

    def holds_back(self, pod: PodInfo) -> bool:
        """Whether a check that has not succeeded would keep it from running."""
        is_ours_to_place = pod.scheduling is not None and pod.scheduling.stage != "assumed"
        return pod.awaits_node and (is_ours_to_place or is_gated(pod))

    def park_if_failed(self, pod: PodInfo) -> bool:
        """Park a pod that is about to be placed, if its checks have already failed. Otherwise start its wait."""
        if self.is_cleared(pod):
            return False
        if (pod.permit and pod.permit.state in _REJECTED) or self.with_status(pod, "failed") or self._is_hopeless(pod):
            self._assumptions.move(pod, "parked")
            self.review(pod.uid)
            return True
        if self._state.logic.closes_permit_gaps:
            self._state.timers.set(PERMIT, pod.uid, self._waiting_permit(pod).deadline_at)
        return False

    def _is_hopeless(self, pod: PodInfo) -> bool:
        """No verdict releases a pod whose list of checks is malformed, so it gets no reservation."""
        return self._state.logic.closes_permit_gaps and "problem" in pod.fact["checks"]

    def reserve(self, pod: PodInfo, node: str) -> None:
        self._assumptions.move(pod, "reserved", node).message = ""
        if pod.permit:
            pod.permit.message = ""
        self.review(pod.uid)

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        checks, checks_before = pod.fact.get("checks"), before and before.get("checks")
        if checks is None and checks_before is None:
            return
        if checks != checks_before:
            self.verdicts.follow(pod.uid, before, pod.fact)
            self._start_afresh(pod)
        elif before and before.get("gates") != pod.fact.get("gates"):
            self._state.schedule_now(PERMIT, pod.uid)
        if not pod.awaits_node:
            self._drop_permit(pod)

    def _drop_permit(self, pod: PodInfo) -> None:
        pod.permit = None
        self._state.pods.touch(pod)
        self._state.timers.cancel(PERMIT, pod.uid)

    def _start_afresh(self, pod: PodInfo) -> None:
        self._drop_permit(pod)
        if pod.scheduling and pod.scheduling.stage in ("parked", "reserved"):
            self._assumptions.requeue(pod)
        self._state.schedule_now(PERMIT, pod.uid)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        if "checks" in pod.fact:
            self.verdicts.follow(pod.uid, pod.fact, None)
        self._state.timers.cancel(PERMIT, pod.uid)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        state = self._state
        for pod in () if name in state.nodes else list(state.ledger.usage(name).loads):
            if isinstance(pod, PodInfo) and pod.scheduling and pod.scheduling.stage == "reserved":
                self._assumptions.requeue(pod)

    @override
    def start_over(self) -> None:
        for uid, pod in sorted(self._state.pods.off_node.items()):
            if "checks" in pod.fact:
                self._state.schedule_now(PERMIT, uid)

    @override
    def events_applied(self) -> None:
        had_gate, self._times_every_wait = self._times_every_wait, self._state.logic.closes_permit_gaps
        # The logic was raised, and pods that fit nowhere have no deadline yet.
        if self._times_every_wait and not had_gate:
            self.start_over()

    def status_changed(self, data: Json) -> None:
        for pod in self.verdicts.pods_of(key_of(data)):
            if pod.home:
                self._state.revise()
            if pod.node or data["check"] not in pod.fact["checks"]["names"]:
                continue
            if not (pod.permit and pod.permit.state in _REJECTED):
                self._state.schedule_now(PERMIT, pod.uid)
            elif not self.with_status(pod, "failed") and "problem" not in pod.fact["checks"]:
                self._start_afresh(pod)

    def review(self, uid: str) -> None:
        state = self._state
        pod = state.pods[uid]
        stage = pod.scheduling.stage if pod.scheduling else ""
        is_held = is_gated(pod) or stage in ("reserved", "parked", "stuck", "nominated", "grouped")
        times_every_wait = state.logic.closes_permit_gaps
        if times_every_wait and not is_held and pod.permit and pod.permit.state == "waiting":
            is_held = stage in ("queued", "backoff")
            # Its gate has gone, or it is no longer ours to place.
            if not is_held:
                self._drop_permit(pod)
        if "checks" not in pod.fact or not is_held or not pod.awaits_node:
            return
        state.pods.touch(pod)
        if self.is_cleared(pod):
            self._release(pod, stage)
        elif pod.permit and pod.permit.state in _REJECTED:
            pass
        elif (failed := self.with_status(pod, "failed")) or self._is_hopeless(pod):
            details = "; ".join(filter(None, (self.verdicts.of(pod.fact)[name].message for name in failed)))
            self._reject(pod, Permit("failed"), "CheckFailed", failed, "failed" + (details and f": {details}"))
        elif stage == "reserved" or is_gated(pod):
            self._wait(pod, says_so=True)
        elif times_every_wait:
            # Its condition says why it fits nowhere, and autoscalers go by that.
            self._wait(pod, says_so=False)

    def _release(self, pod: PodInfo, stage: str) -> None:
        state = self._state
        pod.permit = Permit("released")
        if is_gated(pod):
            state.emit(PodUngate, **pod.reference(), reason="every check succeeded")
            state.timers.set(PERMIT, pod.uid, state.repeat_at)
        elif stage in ("reserved", "parked", "stuck", "grouped"):
            self._assumptions.requeue(pod)

    def _waiting_permit(self, pod: PodInfo) -> Permit:
        state = self._state
        if pod.permit is None or pod.permit.state != "waiting":
            pod.permit = Permit("waiting", state.now + span(state.policy.permits.timeout_seconds))
            state.pods.touch(pod)
        return pod.permit

    def _wait(self, pod: PodInfo, *, says_so: bool) -> None:
        state = self._state
        timeout = state.policy.permits.timeout_seconds
        permit, pending = self._waiting_permit(pod), self.with_status(pod, "pending")
        if state.now >= permit.deadline_at:
            self._reject(pod, Permit("timed-out"), "ChecksTimedOut", pending, f"did not succeed within {timeout:g} s")
            return
        state.timers.set(PERMIT, pod.uid, permit.deadline_at)
        if says_so and (message := _message(pod, pending, "has yet to succeed")) != permit.message:
            permit.message = message
            self._say(PodWait, pod, "WaitingForChecks", pending, "checks pending")

    def _reject(self, pod: PodInfo, permit: Permit, code: PermitCode, checks: list[str], outcome: str) -> None:
        permit.message = _message(pod, checks, outcome)
        pod.permit = permit
        self._state.timers.cancel(PERMIT, pod.uid)
        if pod.scheduling and pod.scheduling.stage != "gated":
            self._assumptions.move(pod, "parked").message = ""
        self._say(PodReject, pod, code, checks, permit.message)

    def _say(self, declared: type[PodPermit], pod: PodInfo, code: PermitCode, checks: list[str], reason: str) -> None:
        assert pod.permit
        self._state.emit(
            declared,
            **pod.reference(),
            code=code,
            message=pod.permit.message,
            workload=pod.fact["checks"]["workload"],
            version=pod.fact["checks"]["version"],
            checks=checks,
            gated="gates" in pod.fact,
            reason=reason,
        )


def _message(pod: PodInfo, checks: list[str], outcome: str) -> str:
    stated = pod.fact["checks"]
    subject = f"Check {', '.join(checks)} of {stated['workload']} version {stated['version']}"
    return stated.get("problem") or f"{subject} {outcome}"

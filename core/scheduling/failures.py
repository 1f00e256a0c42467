"""Preemptions that evicted pods in vain. They count per workload, so a replaced preemptor starts no loop."""

from deadreckon.core import words
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.concerns.preemption import FAILURES, AttemptRow, FailuresRow

RETRY = Timer("preemption_retry", 44)

_REMEMBERED_SECONDS = 3600
_NODES_REMEMBERED = 16

_BACKING_OFF = Reason("PreemptionBackoff", "Its workload preempts nothing for {wait}, because {cause}.")
_GIVEN_UP = Reason(
    "PreemptionGivenUp",
    "Its workload preempts no more, after evicting pods in vain {times}; the last time, {cause}. "
    "It still takes space that comes free.",
)


def _workload(pod: PodInfo) -> str:
    return pod.profile.group or pod.profile.line_key


class Failures:
    def __init__(self, state: State) -> None:
        self._state = state
        self._rows = state.store.table(FAILURES)

    def record(self, pod: PodInfo, attempt: AttemptRow, cause: Reason, *, cost_pods: bool, backs_off: bool) -> None:
        state, key = self._state, _workload(pod)
        row = self._rows.put(key, self._rows.get(key) or FailuresRow())
        # Replicas that preempted side by side fail as one.
        if not row.count or attempt.began_at >= row.failed_at:
            row.count += 1
        row.failed_at, row.pod, row.cause = state.now, pod.uid, str(cause)
        row.cost_pods |= cost_pods
        row.nodes = [*row.nodes, attempt.node][-_NODES_REMEMBERED:]
        first = state.policy.placement.preemption_backoff_seconds
        wait = doubled(first, row.count - 1, max(first, _REMEMBERED_SECONDS)) if backs_off else 0
        row.retry_at = max(row.retry_at, state.now + wait)
        state.timers.set(RETRY, key, row.retry_at)

    def forget(self, pod: PodInfo) -> None:
        if self._rows.drop(key := _workload(pod)):
            self._state.timers.cancel(RETRY, key)
            self._state.queue.wake_all()

    def review(self, key: str) -> None:
        """The back-off has ended, or the failures may be forgotten."""
        state, row = self._state, self._rows[key]
        pod = state.pods.get(row.pod)
        if state.now < row.retry_at + span(_REMEMBERED_SECONDS) or (row.cost_pods and pod and pod.scheduling):
            state.timers.set(RETRY, key, state.now + span(_REMEMBERED_SECONDS))
        else:
            self._rows.drop(key)
        state.queue.wake_all()

    def nodes(self, pod: PodInfo) -> list[str]:
        """Where its workload has failed."""
        row = self._rows.get(_workload(pod)) if self._rows else None
        return row.nodes if row else []

    def hold(self, pod: PodInfo) -> Reason | None:
        """Why the pod may not preempt now."""
        state, row = self._state, self._rows.get(_workload(pod)) if self._rows else None
        if row and row.count >= state.policy.placement.max_failed_preemptions:
            return _GIVEN_UP.about(times=words.counted(row.count, "time"), cause=row.cause)
        if row and state.now < row.retry_at:
            return _BACKING_OFF.about(wait=words.duration(row.retry_at - state.now), cause=row.cause)
        return None

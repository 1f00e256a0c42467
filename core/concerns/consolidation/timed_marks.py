"""Pods that forbid their disruption for a time from their start."""

from typing_extensions import override

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.kinds.pod import PodFact

# By pod uid. It raises the revision, so that a pass looks at the node again.
MARK_ENDS = Timer("mark_ends", 177)


def mark_ends_at(fact: PodFact) -> int | None:
    """None if it has no such mark, or has not started."""
    lasts = fact["disruption"].get("forbiddenFor") if "disruption" in fact else None
    return None if lasts is None or "startedAt" not in fact else fact["startedAt"] + lasts


class TimedMarks(Listener):
    def __init__(self, state: State) -> None:
        self._state = state

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if "disruption" in pod.fact and (ends := mark_ends_at(pod.fact)) and ends > self._state.cluster.time:
            self._state.timers.no_later_than(MARK_ENDS, pod.uid, self._state.now + ends - self._state.cluster.time)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self._state.timers.cancel(MARK_ENDS, pod.uid)

    def ended(self, uid: str) -> None:
        self._state.revise()
        # It may have been made longer meanwhile.
        self.pod_changed(self._state.pods[uid], None)

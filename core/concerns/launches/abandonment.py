"""Ends the pods of a released host, which no launcher or kubelet is left to report on."""

from collections.abc import Iterable

from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.concerns.launches import HostRow, PodAbandon

ABANDON = Timer("abandon", 55, live_only=True)


class Abandonment:
    def __init__(self, state: State) -> None:
        self._state = state

    def lost_pods(self, name: str, host: HostRow) -> list[str]:
        """A waiter has lost nothing yet, and still gets its VM if the host is alive."""
        state = self._state
        is_down = name not in state.nodes or not state.nodes[name]["ready"]
        pods = (pod for pod in state.pods.on(name) if not pod.resident)
        return sorted(pod.uid for pod in pods if is_down or pod.terminating or pod.uid in host.holders)

    def begin(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._state.schedule_now(ABANDON, uid)

    def send(self, uid: str) -> None:
        state = self._state
        if (pod := state.pods.get(uid)) and not pod.finished:
            state.emit(PodAbandon, **pod.reference(), node=pod.node, reason="an operator released its host")
            state.timers.set(ABANDON, uid, state.repeat_at)

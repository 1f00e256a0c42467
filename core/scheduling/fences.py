"""A taint that keeps other schedulers from refilling a node while we preempt there.

A node's fact has it as `fence` and not among its taints, so our own placement sees through it. The kubelet admits a
bound pod whatever its NoSchedule taints.
"""

from collections.abc import Callable

from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.concerns.preemption import FENCES, FenceRow, NodeFence, NodeUnfence

# After the queue is served, so that a fence passes from one preemptor to the next without a gap.
FENCE = Timer("fence", 135)


class Fences:
    def __init__(self, state: State, preemptors_on: Callable[[str], list[str]]) -> None:
        """`preemptors_on` names the pods that need a node's fence."""
        self._state = state
        self._preemptors_on = preemptors_on
        self.rows = state.store.table(FENCES)

    def is_seen(self, name: str) -> bool:
        row, node = self.rows.get(name), self._state.nodes.get(name)
        return row is not None and node is not None and node.get("fence") == row.value

    def review_soon(self, name: str) -> None:
        if name in self.rows or "fence" in self._state.nodes.get(name, ()) or self._preemptors_on(name):
            self._state.schedule_now(FENCE, name)

    def review(self, name: str) -> None:
        """Bring the node's taint in line with whether any preemptor needs it."""
        state, node = self._state, self._state.nodes.get(name)
        if node is None:
            self.rows.drop(name)
        elif preemptors := self._preemptors_on(name):
            self._keep(name, preemptors[0])
        elif row := self.rows.drop(name):
            # Also after a change to shadow mode: we set it while live, and nobody else would take it off.
            self._remove(name, row.value, "no preemptor waits for it")
        elif "fence" in node and not state.cluster.shadow:
            self._remove(name, node["fence"], "no preemption accounts for its taint")

    def _keep(self, name: str, preemptor: str) -> None:
        state, row = self._state, self.rows.get(name)
        repeat = span(state.policy.commands.repeat_seconds)
        if row is None or (not self.is_seen(name) and state.now >= row.sent_at + repeat):
            # A new value for each fence, so that the removal of an earlier one cannot take it off.
            value = row.value if row else f"{state.cluster.offset}-{len(state.commands)}"
            row = self.rows.put(name, FenceRow(value, state.now))
            uid, reason = state.nodes[name]["uid"], f"preempting for {preemptor}"
            state.emit(NodeFence, node=name, uid=uid, fence=value, expires=state.expiry, reason=reason)
        state.timers.set(FENCE, name, state.repeat_at if self.is_seen(name) else row.sent_at + repeat)

    def _remove(self, name: str, value: str, reason: str) -> None:
        state = self._state
        state.emit(NodeUnfence, node=name, uid=state.nodes[name]["uid"], fence=value, reason=reason).shadow = False
        state.timers.set(FENCE, name, state.repeat_at)

"""Leaves a node alone after a drain onto it, and for longer each time that a drain of it fails."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import format_time
from deadreckon.schemas.concerns.consolidation import FAILED_DRAINS, FailedDrainsRow
from deadreckon.schemas.kinds.node import NodeFact

REST = Timer("rest", 180)

_RESTING = Reason("Resting", "it was recently drained onto or given up on")
_BACKING_OFF = Reason("BackingOff", "it is left alone until {until}, after {failures} (the last: {cause})")


class Rests(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self._failed = state.store.table(FAILED_DRAINS)

    def reason(self, name: str) -> Reason | None:
        state, failed = self._state, self._failed.get(name)
        if failed and state.now < failed.retry_at:
            until, failures = format_time(failed.retry_at + state.cluster.stood_still), _failures(failed)
            return _BACKING_OFF.about(until=until, failures=failures, cause=failed.cause)
        return None if state.timers.due_at(REST, name) is None else _RESTING

    def rest(self, name: str) -> None:
        state, failed = self._state, self._failed.get(name)
        until = state.now + span(state.policy.consolidation.rest_seconds)
        state.timers.set(REST, name, max(until, failed.retry_at if failed else 0))

    def back_off(self, node: NodeFact, cause: Reason, has_disrupted: bool) -> None:
        state, name, policy = self._state, node["name"], self._state.policy.consolidation
        earlier = self._failed[name].count if name in self._failed else 0
        first = policy.backoff_seconds if has_disrupted else policy.rest_seconds
        wait = doubled(first, earlier, policy.max_backoff_seconds)
        failed = self._failed.put(name, FailedDrainsRow(earlier + 1, state.now + wait, str(cause)))
        self.rest(name)
        message = f"The node is left alone for {words.duration(wait)}, after {_failures(failed)}: {cause}"
        state.warn("Node", node, "DrainFailed", message)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if before and (node is None or node["uid"] != before["uid"]) and self._failed.drop(name):
            self._state.timers.cancel(REST, name)


def _failures(failed: FailedDrainsRow) -> str:
    return words.counted(failed.count, "failed drain")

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

_LEAST_REPLACING_BACKOFF_SECONDS = 60

_RESTING = Reason("Resting", "it was recently drained onto or given up on")
_BACKING_OFF = Reason("BackingOff", "it is left alone until {until}, after {failures} (the last: {cause})")


class Rests(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self._failed = state.store.table(FAILED_DRAINS)

    def reason(self, name: str) -> Reason | None:
        return self.back_off_reason(name) or (None if self._state.timers.due_at(REST, name) is None else _RESTING)

    def back_off_reason(self, name: str) -> Reason | None:
        state, failed = self._state, self._failed.get(name)
        if failed and state.now < failed.retry_at:
            until, failures = format_time(failed.retry_at + state.cluster.stood_still), _failures(failed)
            return _BACKING_OFF.about(until=until, failures=failures, cause=failed.cause)
        return None

    def rest(self, name: str) -> None:
        state, failed = self._state, self._failed.get(name)
        until = state.now + span(state.policy.consolidation.rest_seconds)
        state.timers.set(REST, name, max(until, failed.retry_at if failed else 0))

    def cut_short(self, name: str) -> None:
        """Nothing was drained onto it after all."""
        if name not in self._failed:
            self._state.timers.cancel(REST, name)

    def back_off(self, node: NodeFact, cause: Reason, has_disrupted: bool) -> None:
        name, policy = node["name"], self._state.policy.consolidation
        wait = self._count_failure(name, cause, policy.backoff_seconds if has_disrupted else policy.rest_seconds)
        self.rest(name)
        message = f"The node is left alone for {words.duration(wait)}, after {_failures(self._failed[name])}: {cause}"
        self._state.warn("Node", node, "DrainFailed", message)

    def back_off_replacing(self, node: NodeFact, cause: Reason, first_seconds: float | None) -> None:
        state, name = self._state, node["name"]
        # Even a policy without rests must not buy in a loop.
        usual = max(state.policy.consolidation.rest_seconds, _LEAST_REPLACING_BACKOFF_SECONDS)
        wait = self._count_failure(name, cause, first_seconds or usual)
        state.timers.set(REST, name, state.now + wait)
        state.warn("Node", node, "ReplacementFailed", f"The node is left alone for {words.duration(wait)}: {cause}")

    def _count_failure(self, name: str, cause: Reason, first_seconds: float) -> int:
        """Returns the wait."""
        earlier = self._failed[name].count if name in self._failed else 0
        wait = doubled(first_seconds, earlier, self._state.policy.consolidation.max_backoff_seconds)
        self._failed.put(name, FailedDrainsRow(earlier + 1, self._state.now + wait, str(cause)))
        return wait

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if before and (node is None or node["uid"] != before["uid"]) and self._failed.drop(name):
            self._state.timers.cancel(REST, name)


def _failures(failed: FailedDrainsRow) -> str:
    return words.counted(failed.count, "failed drain")

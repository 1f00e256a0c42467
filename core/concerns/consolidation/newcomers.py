"""Nodes that joined a short while ago. Someone added them for pods that may not have landed yet."""

from typing_extensions import override

from deadreckon.core.buying.pools import Pools
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.kinds.node import NodeFact

# It is set for as long as its node counts as new.
JOINED = Timer("joined", 175)

_POD_PENDING = Reason("NewNode", "it joined less than {seconds:g} s ago, and {pod} is pending", "it has just joined")
_DAEMON_UNREADY = Reason(
    "NewNode", "it joined less than {seconds:g} s ago, and its daemon {pod} is not ready", "it has just joined"
)


class Newcomers(Listener):
    def __init__(self, state: State, pools: Pools) -> None:
        self._state, self._pools = state, pools

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        state = self._state
        node = state.nodes.get(name)
        if node and before and (before["uid"], before.get("created")) == (node["uid"], node.get("created")):
            return
        state.timers.cancel(JOINED, name)
        if node is None or not state.logic.drains_with_care:
            return
        left = span(state.policy.consolidation.new_node_seconds)
        if "created" in node:
            left -= max(state.cluster.time - node["created"], 0)
        elif state.is_first_step or "Node" in state.missing_lists():
            return
        if left > 0:
            state.timers.set(JOINED, name, state.now + left)

    @override
    def policy_changed(self) -> None:
        state = self._state
        if not state.logic.renews_node_ages:
            return
        for name, node in sorted(state.nodes.items()):
            left = span(state.policy.consolidation.new_node_seconds)
            if "created" in node:
                left -= max(state.cluster.time - node["created"], 0)
            else:
                # Its age is not known, so its time can only be cut.
                left = min(left, (state.timers.due_at(JOINED, name) or state.now) - state.now)
            if left > 0:
                state.timers.set(JOINED, name, state.now + left)
            else:
                state.timers.cancel(JOINED, name)

    def no_longer_new(self, _: str) -> None:
        self._state.revise()

    def blocker(self, node: str) -> Reason | None:
        """Not once it is cordoned: the pods that its drain displaces are pending for a moment too."""
        state = self._state
        if state.timers.due_at(JOINED, node) is None or node in state.ledger.closed:
            return None
        seconds = state.policy.consolidation.new_node_seconds
        # We know what our own nodes were bought for, and their launches have waited for that.
        unplaced = () if self._was_bought(state.nodes[node]) else state.pods.off_node.values()
        if pending := min((pod.full_name for pod in unplaced if _is_pending(pod)), default=""):
            return _POD_PENDING.about(seconds=seconds, pod=pending)
        unready = (pod.full_name for pod in state.pods.on(node) if pod.resident and "ready" not in pod.fact)
        return _DAEMON_UNREADY.about(seconds=seconds, pod=daemon) if (daemon := min(unready, default="")) else None

    def _was_bought(self, node: NodeFact) -> bool:
        return names.LAUNCH in node["labels"] and self._pools.of(node) is not None


def _is_pending(pod: PodInfo) -> bool:
    return pod.awaits_node and pod.standing != "assumed"

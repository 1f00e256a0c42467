"""A purchase that was given up. It is asked to be deleted until its provider says that no machine is left."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.purchases import PURCHASE
from deadreckon.core.concerns.provisioning.launched_nodes import LaunchedNodes, launch_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.rows import PurchaseRow

# It is set for as long as a Node stays closed after its machine has gone. The Node's deletion is seen later.
MACHINE_GONE = Timer("machine_gone", 127)
# The Node of a machine that no longer exists. Its pods cannot be running.
MACHINE_MISSING = Reason("MachineMissing", "node {node} is not Ready, and its provider no longer lists its machine")

_CLOSED_AFTERWARDS = span(120)
_SENDS_BEFORE_WARNING = 3

_ABANDONED = Reason("Abandoned", "node(s) belonged to an abandoned launch", "its launch was abandoned")


class Abandoning(Listener):
    def __init__(self, state: State, market: Market, nodes: LaunchedNodes) -> None:
        self._state, self._pools, self._purchases, self._nodes = state, market.pools, market.purchases, nodes
        for launch in nodes.launches():
            for name in filter(self._is_closed, nodes.of(launch)):
                state.ledger.set_closed(name, _ABANDONED, True)

    def review(self, launch: str, purchase: PurchaseRow) -> int | None:
        """Returns when to look again."""
        state = self._state
        if self._is_worth_keeping(launch, purchase):
            # The watch of pods can be ahead of that of nodes, and till then only the purchase counts against limits.
            is_seen = purchase.node or purchase.machine in state.nodes or self._nodes.of(launch)
            if state.logic.counts_unseen_nodes and not is_seen:
                return state.repeat_at
            self._purchases.end(launch)
            return None
        if state.cluster.shadow:
            return None
        if not purchase.sends and self._awaits_binds(launch):
            return state.repeat_at
        if not purchase.sends or state.now >= purchase.repeat_at:
            if purchase.sends == _SENDS_BEFORE_WARNING:
                message = (
                    f"Launch {launch} was abandoned {words.duration(state.now - purchase.since_at)} ago, and its "
                    "provider has not confirmed that. Its machine may still run, and its pods wait until it is gone."
                )
                state.warn("NodePool", self._pools.rows[purchase.pool].declared, "AbandonUnanswered", message)
            self._purchases.send(launch)
        return purchase.repeat_at

    def _is_worth_keeping(self, launch: str, purchase: PurchaseRow) -> bool:
        state = self._state
        if purchase.abandon_code == MACHINE_MISSING.code:
            return any(state.nodes[name]["ready"] for name in self._nodes.of(launch))
        # A Node that lacks the launch's label may still be known by its name.
        unlabelled = (*state.pods.on(purchase.node), *state.pods.on(purchase.machine))
        return self._nodes.has_workload(launch) or any(not pod.resident for pod in unlabelled)

    def _awaits_binds(self, launch: str) -> bool:
        """A bind that is not confirmed may have landed. It is repeated until its answer settles that."""
        owners = (owner for name in self._nodes.of(launch) for owner in self._state.ledger.usage(name).loads)
        pods = (owner for owner in owners if isinstance(owner, PodInfo) and not owner.resident)
        return any(pod.scheduling and pod.scheduling.stage == "assumed" for pod in pods)

    def machine_gone(self, launch: str) -> None:
        for name in self._nodes.of(launch):
            self._state.timers.set(MACHINE_GONE, name, self._state.now + _CLOSED_AFTERWARDS)

    def _is_abandoning(self, node: str) -> bool:
        purchase = self._purchases.rows.get(launch_of(self._state.nodes.get(node)))
        return purchase is not None and purchase.stage == "abandoning"

    def _is_closed(self, node: str) -> bool:
        return self._is_abandoning(node) or self._state.timers.due_at(MACHINE_GONE, node) is not None

    def close_or_open(self, node: str) -> None:
        self._state.set_closed(node, _ABANDONED, self._is_closed(node))

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if launch_of(before) != launch_of(node):
            self._state.timers.cancel(MACHINE_GONE, name)
            self.close_or_open(name)

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        for name in self._nodes.of(launch):
            self.close_or_open(name)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        self.purchase_changed(launch, purchase)

    @override
    @skips_plain_pods(unless=lambda self: self._purchases.rows)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if self._purchases.rows and pod.home and self._is_abandoning(pod.home):
            self._state.schedule_now(PURCHASE, launch_of(self._state.nodes[pod.home]))

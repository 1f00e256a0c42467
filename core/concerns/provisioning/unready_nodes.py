"""Warns of a pool's node that stays not Ready. It is paid for, and nothing removes it while its machine runs."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.provisioning.launched_nodes import launch_of
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.kinds.node import NodeFact

UNREADY_NODE = Timer("unready_node", 196)

_PATIENCE = span(900)
_REPEAT = span(6 * 3600)


class UnreadyNodes(Listener):
    def __init__(self, state: State, market: Market) -> None:
        self._state, self._market = state, market
        self._names = {name for name, node in state.nodes.items() if not node["ready"]}

    def _is_unready(self, name: str) -> bool:
        node = self._state.nodes.get(name)
        return bool(node and not (node["ready"] or node["drained"]) and self._market.pools.of(node))

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if node and not node["ready"]:
            self._names.add(name)
        else:
            self._names.discard(name)
        self._watch(name)

    def _watch(self, name: str) -> None:
        state = self._state
        if not (state.logic.tends_pool_nodes and self._is_unready(name)):
            state.timers.cancel(UNREADY_NODE, name)
        elif state.timers.due_at(UNREADY_NODE, name) is None:
            state.timers.set(UNREADY_NODE, name, state.now + _PATIENCE)

    @override
    def pool_changed(self, name: str) -> None:
        self.start_over()

    @override
    def start_over(self) -> None:
        for name in sorted(self._names):
            self._watch(name)

    def warn(self, name: str) -> None:
        if not self._is_unready(name):
            return
        state, node = self._state, self._state.nodes[name]
        # A launch has a deadline of its own.
        if launch_of(node) in self._market.purchases.rows:
            state.timers.set(UNREADY_NODE, name, state.now + _PATIENCE)
            return
        offer = self._market.supply.offer_of(node)
        cost = f"costs {words.price(offer.price)} an hour" if offer else "is paid for"
        message = (
            f"The node has not been Ready for {words.duration(_PATIENCE)} or more. While its machine runs it {cost}, "
            "and counts against its pool's limits. Repair it, or delete its machine."
        )
        state.warn("Node", node, "PaidForButNotReady", message)
        state.timers.set(UNREADY_NODE, name, state.now + _REPEAT)

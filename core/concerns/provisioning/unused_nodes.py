"""Warns of a pool's node that stays not Ready, or cordoned and empty. It is paid for, and nothing removes it."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.provisioning.launched_nodes import launch_of
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.kinds.node import NodeFact

UNUSED_NODE = Timer("unused_node", 196)

_PATIENCE = span(900)
_REPEAT = span(6 * 3600)


def _takes_no_pods(node: NodeFact) -> bool:
    return node["unschedulable"] or not node["ready"]


class UnusedNodes(Listener):
    def __init__(self, state: State, market: Market) -> None:
        self._state, self._market = state, market
        self._names = {name for name, node in state.nodes.items() if _takes_no_pods(node)}

    def _is_unused(self, name: str) -> bool:
        node = self._state.nodes.get(name)
        return bool(node and _takes_no_pods(node) and not node["drained"] and self._market.pools.of(node))

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if node and _takes_no_pods(node):
            self._names.add(name)
        else:
            self._names.discard(name)
        self._watch(name)

    def _watch(self, name: str) -> None:
        state = self._state
        if not (state.logic.tends_pool_nodes and self._is_unused(name)):
            state.timers.cancel(UNUSED_NODE, name)
        elif state.timers.due_at(UNUSED_NODE, name) is None:
            state.timers.set(UNUSED_NODE, name, state.now + _PATIENCE)

    @override
    def pool_changed(self, name: str) -> None:
        self.start_over()

    @override
    def start_over(self) -> None:
        for name in sorted(self._names):
            self._watch(name)

    def warn(self, name: str) -> None:
        if not self._is_unused(name):
            return
        state, node = self._state, self._state.nodes[name]
        is_in_use = node["ready"] and any(not pod.resident for pod in state.pods.on(name))
        # A launch has a deadline of its own.
        if is_in_use or launch_of(node) in self._market.purchases.rows:
            state.timers.set(UNUSED_NODE, name, state.now + _PATIENCE)
            return
        offer = self._market.supply.offer_of(node)
        cost = f"costs {words.price(offer.price)} an hour" if offer else "is paid for"
        if node["ready"]:
            code, trouble, advice = "PaidForButCordoned", "is cordoned and empty", "Uncordon it to have it removed"
        else:
            code, advice = "PaidForButNotReady", "Repair it, or delete its machine"
            trouble = f"has not been Ready for {words.duration(_PATIENCE)} or more"
        message = (
            f"The node {trouble}. While its machine runs it {cost}, and counts against its pool's limits. {advice}."
        )
        state.warn("Node", node, code, message)
        state.timers.set(UNUSED_NODE, name, state.now + _REPEAT)

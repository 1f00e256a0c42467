"""Which nodes may be disrupted just now, how many at once, and in what order they are tried."""

from collections import Counter
from collections.abc import Collection

from typing_extensions import override

from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.ages import Ages
from deadreckon.core.concerns.consolidation.pools.budgets import PoolBudgets, closed_by_budget
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.pools.replacements import Replacements
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.concerns.consolidation.windows import outside_window
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.concerns.consolidation import DrainReason
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.disruption import BudgetReason

_UNLABELLED = Reason("Unlabelled", f"it lacks the label {names.CONSOLIDATE}=true")
_CLOSED = Reason("Closed", "it is already closed to new pods")
_OUT_OF_SERVICE = Reason("OutOfService", "it is cordoned or not ready, so someone else is dealing with it")
_NOT_QUIET = Reason("NotQuiet", "its pods changed less than {seconds:g} s ago")
_AT_THE_LIMIT = Reason("ReasonLimit", "the policy lets at most {most} of the {reason} nodes be disrupted at once")
_BEING_REPLACED = Reason("BeingReplaced", "it is already being replaced")


class Candidates(Listener):
    def __init__(
        self,
        state: State,
        planner: Planner,
        drains: Drains,
        pacing: EvictionPacing,
        rests: Rests,
        pool_nodes: PoolNodes,
        ages: Ages,
        replacements: Replacements,
    ) -> None:
        self._state, self._planner, self._drains, self._pacing, self._rests = state, planner, drains, pacing, rests
        self._pool_nodes, self._ages, self._replacements = pool_nodes, ages, replacements
        self.eligible = {name for name, node in state.nodes.items() if self._is_eligible(node)}

    def _is_eligible(self, node: NodeFact) -> bool:
        is_labelled = node["labels"].get(names.CONSOLIDATE) == "true"
        return self._state.cluster.shadow or is_labelled or node["name"] in self._pool_nodes.pool_of

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if node and self._is_eligible(node):
            self.eligible.add(name)
        else:
            self.eligible.discard(name)

    @override
    def pool_changed(self, name: str) -> None:
        for node in self._pool_nodes.regrouped:
            self.node_changed(node, None)

    @override
    def policy_changed(self) -> None:
        # In place, for `skips_plain_pods`.
        self.eligible.clear()
        self.eligible.update(name for name, node in self._state.nodes.items() if self._is_eligible(node))

    start_over = policy_changed

    def quiet_at(self, name: str) -> int:
        return self._state.pods.by_node[name].changed_at + span(self._pool_nodes.quiet_seconds(name))

    def cause_of(self, name: str) -> BudgetReason:
        """A node that may not be replaced just now may still go to save money."""
        due = self._ages.due(name)
        is_new = due and self._ages.rest(name, is_for_price=False)
        if due and not (is_new or closed_by_budget(self._state, self._pool_nodes.terms(name), due.cause)):
            return due.cause
        return self._drains.reason_for(name)

    def wait_reason(self, name: str) -> Reason | None:
        """Why the node is no candidate just now."""
        state = self._state
        if name not in self.eligible:
            return _UNLABELLED
        if name in self._drains.rows or name in state.ledger.closed:
            return _CLOSED
        if state.nodes[name]["unschedulable"] or not state.nodes[name]["ready"]:
            return _OUT_OF_SERVICE
        if name in self._pool_nodes.pool_of:
            if self._replacements.is_waiting(name):
                return _BEING_REPLACED
            if wait := self._pool_nodes.wait_reason(name, cause := self.cause_of(name)):
                return wait
            if cause in ("drifted", "expired"):
                # A busy node is never quiet, and must go all the same.
                return self._rests.back_off_reason(name)
        if self.quiet_at(name) > state.now:
            return _NOT_QUIET.about(seconds=self._pool_nodes.quiet_seconds(name))
        return self._rests.reason(name)

    def is_about_to_go(self, name: str) -> bool:
        """A pool's empty node that is yet to turn quiet. A pod that is moved onto it would soon have to move again."""
        state = self._state
        if not (state.logic.tends_pool_nodes and name in self._pool_nodes.pool_of):
            return False
        is_empty = not state.ledger.usage(name).requested.get(VM_SLOT)
        return is_empty and self.quiet_at(name) > state.now and not self._pool_nodes.forbids(name, "empty")

    def is_free(self, name: str, budgets: Budgets) -> bool:
        """Nothing about the node or its pods forbids a drain."""
        if self.wait_reason(name) or self._planner.blockers(name):
            return False
        return not (budgets.drain_obstacle(self._planner.movable(name)) or self.workload_hold(name, budgets))

    def hold_reason(self, name: str) -> Reason | None:
        """Why a candidate's drain may not begin just now, though its pods might fit elsewhere."""
        return (
            self.policy_hold(name, self.under_way())
            or self.pool_budgets().hold(name, self.cause_of(name))
            or self.workload_hold(name, Budgets(self._state, ()))
        )

    def turn_hold(self, name: str, cause: BudgetReason) -> Reason | None:
        """The same for an old node of a replacement, which waits only for drains that have begun."""
        budgets = self._pacing.budgets()
        return (
            self.policy_hold(name, self._drains.under_way())
            or PoolBudgets(self._state, self._pool_nodes, self._drains.rows).hold(name, cause)
            or budgets.drain_obstacle(self._planner.movable(name))
            or self.workload_hold(name, budgets)
        )

    def under_way(self) -> Counter[DrainReason]:
        return self._drains.under_way() + Counter[DrainReason]("underused" for _ in self._replacements.waiting())

    def pool_budgets(self) -> PoolBudgets:
        return PoolBudgets(self._state, self._pool_nodes, self._drains.rows, self._replacements.waiting())

    def policy_hold(self, name: str, under_way: Counter[DrainReason]) -> Reason | None:
        state, policy, reason = self._state, self._state.policy.consolidation, self._drains.reason_for(name)
        if outside := outside_window(state, reason):
            return outside
        limit = str(policy.max_empty_nodes if reason == "empty" else policy.max_underused_nodes)
        most = self._share(int(limit[:-1])) if limit.endswith("%") else int(limit)
        # 100% adds nothing to `maxDisruptedPercent`.
        if limit != "100%" and under_way[reason] >= most:
            return _AT_THE_LIMIT.about(most=most, reason=reason)
        return None

    def workload_hold(self, name: str, budgets: Budgets) -> Reason | None:
        if not self._state.logic.drains_with_care:
            return None
        return self._pacing.reason_not_to_begin(self._planner.movable(name), budgets)

    def _share(self, percent: int) -> int:
        """Of the labelled nodes that are still in service, rounded up."""
        return -(-(len(self.eligible) - self._drains.count("drained")) * percent // 100)

    def allowance(self) -> int:
        """How many more of the nodes that are in no pool may be disrupted."""
        pooled = self._pool_nodes.pool_of
        stages = [drain.stage for name, drain in self._drains.rows.items() if name not in pooled]
        in_service = len(self.eligible) - len(pooled) - stages.count("drained")
        most = -(-in_service * self._state.policy.consolidation.max_disrupted_percent // 100)
        return most - (len(stages) - stages.count("drained"))

    def disruption(self, name: str) -> tuple[int, int, int, str]:
        """Fewest pods to move, then least CPU to find, then the smallest node."""
        state = self._state
        usage = state.ledger.usage(name).requested
        # Every pod but the resident ones counts a slot, on any node.
        moved = usage.get(VM_SLOT, 0)
        return moved, usage.get("cpu", 0), state.nodes[name]["allocatable"].get("cpu", 0), name

    def in_order(self, nodes: Collection[str]) -> list[str]:
        """Moving a single replica is an outage, so the nodes that have one come last.

        Of the pools' nodes, the empty come first, then the drifted and expired, then the dearest.
        """
        last = self._pacing.nodes_with_singles() if nodes and self._state.logic.drains_with_care else ()
        pool_nodes = self._pool_nodes

        def rank(name: str) -> tuple[object, ...]:
            disruption = self.disruption(name)
            has_pods = disruption[0] > 0
            if name not in pool_nodes.pool_of:
                return True, True, name in last, has_pods, 0, disruption
            return has_pods, not self._ages.due(name), name in last, has_pods, -pool_nodes.price(name), disruption

        return sorted(nodes, key=rank)

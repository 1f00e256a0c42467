"""Looks for nodes to empty, least disruptive first, a slice at a time so that binds do not wait.

A fruitless pass records the revision that it *started* from, so a change during it causes another.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

from typing_extensions import override

from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import KeptSpace, Moves
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.planner import LEAVING, Planner
from deadreckon.core.concerns.consolidation.pools.budgets import PoolBudgets, budget_changes
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.concerns.consolidation.windows import opens_at, outside_window
from deadreckon.core.inventory.ledger import Trial
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.concerns.consolidation import (
    DRAIN_REASONS,
    DRY_PLANS,
    PASS_ORDER,
    PROGRESS,
    ConsolidationRow,
    DrainReason,
    DryPlanRow,
    NodePlan,
    PassOrderRow,
)
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

# A slice's allowance, in placements; looking at a node costs a few.
_SLICE = 128
_NODE_COST = 2
_SORTED_PER_PLACEMENT = 16
_SLICE_PAUSE = SECOND // 20
_QUIET_CHECK_PAUSE = SECOND // 2

QUIET = Timer("quiet", 170)
WINDOW = Timer("window", 185)
PASS = Timer("pass", 200)

_UNLABELLED = Reason("Unlabelled", f"it lacks the label {names.CONSOLIDATE}=true")
_CLOSED = Reason("Closed", "it is already closed to new pods")
_OUT_OF_SERVICE = Reason("OutOfService", "it is cordoned or not ready, so someone else is dealing with it")
_NOT_QUIET = Reason("NotQuiet", "its pods changed less than {seconds:g} s ago")
_AT_THE_LIMIT = Reason("ReasonLimit", "the policy lets at most {most} of the {reason} nodes be disrupted at once")

# Takes a node, and the target of each of its pods.
Adopt = Callable[[str, dict[str, str]], None]


class Passes(Listener):
    def __init__(
        self,
        state: State,
        planner: Planner,
        drains: Drains,
        moves: Moves,
        pacing: EvictionPacing,
        rests: Rests,
        pool_nodes: PoolNodes,
    ) -> None:
        self._state = state
        self._planner = planner
        self._drains = drains
        self._moves = moves
        self._pacing = pacing
        self._rests = rests
        self._pool_nodes = pool_nodes
        self._rows = state.store.table(PROGRESS)
        self.progress = self._rows.get("") or self._rows.put("", ConsolidationRow())
        self._order = state.store.table(PASS_ORDER)
        self.dry_plans = state.store.table(DRY_PLANS)
        self.eligible = {name for name, node in state.nodes.items() if self._is_eligible(node)}

    def _is_eligible(self, node: NodeFact) -> bool:
        is_labelled = node["labels"].get(names.CONSOLIDATE) == "true"
        return self._state.cluster.shadow or is_labelled or node["name"] in self._pool_nodes.pool_of

    @override
    def pool_changed(self, name: str) -> None:
        for node in self._pool_nodes.market.pools.nodes(name):
            self.node_changed(node, None)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if node and self._is_eligible(node):
            self.eligible.add(name)
            self._await_quiet(name)
        else:
            self.eligible.discard(name)
            self.dry_plans.drop(name)

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.node in self.eligible:
            self._await_quiet(pod.node)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        self.pod_changed(pod, None)

    @override
    def policy_changed(self) -> None:
        self._order.drop("")
        self._state.timers.cancel(PASS)
        for name in sorted(self.dry_plans):
            self.dry_plans.drop(name)
        for name in sorted(self._state.nodes):
            self.node_changed(name, None)

    start_over = policy_changed

    def _quiet_at(self, name: str) -> int:
        return self._state.pods.by_node[name].changed_at + span(self._pool_nodes.quiet_seconds(name))

    def _await_quiet(self, name: str) -> None:
        """One timer serves every node: thousands turn quiet together a minute after a first list."""
        if (quiet_at := self._quiet_at(name)) > self._state.now:
            earliest = self.progress.quiet_checked_at + _QUIET_CHECK_PAUSE
            self._state.timers.no_later_than(QUIET, "", max(quiet_at, earliest))

    def quiet_ran_out(self, _: str) -> None:
        state, progress = self._state, self.progress
        times = set(map(self._quiet_at, self.eligible))
        if any(progress.quiet_checked_at < time <= state.now for time in times):
            state.revise()
        progress.quiet_checked_at = state.now
        self._rows.touch("")
        if later := [time for time in times if time > state.now]:
            state.timers.set(QUIET, "", max(min(later), state.now + _QUIET_CHECK_PAUSE))

    def rest_ran_out(self, name: str) -> None:
        if name in self.eligible:
            self._state.revise()

    def window_opened(self, _: str) -> None:
        self._state.revise()

    def _await_window(self) -> None:
        state = self._state
        openings = [opens_at(state, reason) for reason in DRAIN_REASONS]
        openings += budget_changes(state, self._pool_nodes)
        if later := [time for time in openings if time is not None and time > state.cluster.time]:
            state.timers.set(WINDOW, "", min(later) - state.cluster.stood_still)

    def schedule(self) -> bool:
        """Set the timer for a pass if one is called for. Returns whether it did."""
        state, progress = self._state, self.progress
        policy = state.policy.consolidation
        is_wanted = self.eligible and policy.enabled and state.cluster.revision > progress.attempted_at_revision
        if not is_wanted or state.timers.due_at(PASS) is not None:
            return False
        earliest = state.now if progress.started_at is None else progress.started_at + span(policy.interval_seconds)
        state.timers.set(PASS, "", max(earliest, state.now))
        return True

    def wait_reason(self, name: str) -> Reason | None:
        """Why the node is no candidate just now."""
        state = self._state
        if name not in self.eligible:
            return _UNLABELLED
        if name in self._drains.rows or name in state.ledger.closed:
            return _CLOSED
        if state.nodes[name]["unschedulable"] or not state.nodes[name]["ready"]:
            return _OUT_OF_SERVICE
        if name in self._pool_nodes.pool_of and (
            wait := self._pool_nodes.wait_reason(name, self._drains.reason_for(name))
        ):
            return wait
        if self._quiet_at(name) > state.now:
            return _NOT_QUIET.about(seconds=self._pool_nodes.quiet_seconds(name))
        return self._rests.reason(name)

    def hold_reason(self, name: str) -> Reason | None:
        """Why a candidate's drain may not begin just now, though its pods might fit elsewhere."""
        return (
            self._policy_hold(name, self._drains.under_way())
            or self._pool_budgets().hold(name, self._drains.reason_for(name))
            or self._workload_hold(name, Budgets(self._state, ()))
        )

    def _pool_budgets(self) -> PoolBudgets:
        return PoolBudgets(self._state, self._pool_nodes, self._drains.rows)

    def _policy_hold(self, name: str, under_way: Counter[DrainReason]) -> Reason | None:
        state, policy, reason = self._state, self._state.policy.consolidation, self._drains.reason_for(name)
        if outside := outside_window(state, reason):
            return outside
        limit = str(policy.max_empty_nodes if reason == "empty" else policy.max_underused_nodes)
        most = self._share(int(limit[:-1])) if limit.endswith("%") else int(limit)
        # 100% adds nothing to `maxDisruptedPercent`.
        if limit != "100%" and under_way[reason] >= most:
            return _AT_THE_LIMIT.about(most=most, reason=reason)
        return None

    def _workload_hold(self, name: str, budgets: Budgets) -> Reason | None:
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
        """Moving a single replica is an outage, so the nodes that have one come last. Dear ones come first."""
        last = self._pacing.nodes_with_singles() if nodes and self._state.logic.drains_with_care else ()
        price = self._pool_nodes.price

        def rank(name: str) -> tuple[object, ...]:
            disruption = self.disruption(name)
            return name in last, disruption[0] > 0, -price(name), disruption

        return sorted(nodes, key=rank)

    def run_slice(self, _: str) -> None:
        state, progress = self._state, self.progress
        self._rows.touch("")
        work = 0
        if "" not in self._order:
            progress.passes += 1
            progress.started_at, progress.started_from_revision = state.now, state.cluster.revision
            progress.cursor, progress.fruitful = 0, False
            allowed = self.eligible if self.allowance() > 0 else self._pool_nodes.pool_of
            candidates = [name for name in allowed if not self.wait_reason(name)]
            self._order.put("", PassOrderRow(sorted(self.in_order(candidates), key=self._pool_nodes.is_dry)))
            self._await_window()
            work = len(candidates) // _SORTED_PER_PLACEMENT
        order = self._order[""].nodes
        # A dry run's plans must not share space with each other, nor keep any from real pods between slices.
        found = {name: plan.moves for name, plan in self.dry_plans.items() if plan.found_in_pass == progress.passes}
        if progress.cursor < len(order) and self._pool_nodes.is_dry(order[progress.cursor]):
            with state.ledger.trial() as trial:
                moved = [pod for name, targets in sorted(found.items()) for pod in self._pretend(trial, name, targets)]
                is_over = self._try_some(order, work, partial(self._report, trial), found, moved)
        else:
            is_over = self._try_some(order, work, self._begin, {}, ())
        if not is_over:
            state.timers.set(PASS, "", state.now + _SLICE_PAUSE)
            return
        self._order.drop("")
        if not progress.fruitful:
            progress.attempted_at_revision = progress.started_from_revision
        for name, plan in sorted(self.dry_plans.items()):
            if plan.found_in_pass != progress.passes:
                self.dry_plans.drop(name)

    def _try_some(
        self, order: list[str], work: int, adopt: Adopt, dry_plans: Collection[str], dry_moves: Iterable[PodInfo]
    ) -> bool:
        """Returns whether the pass is over."""
        state, progress = self._state, self.progress
        pool_nodes, pool_budgets = self._pool_nodes, self._pool_budgets()
        allowance = self.allowance() - sum(name not in pool_nodes.pool_of for name in dry_plans)
        for name in dry_plans:
            pool_budgets.spend(name, self._drains.reason_for(name))
        under_way = self._drains.under_way()
        under_way.update(map(self._drains.reason_for, dry_plans))
        budgets = self._drains.budgets()
        budgets.spend(pod.profile for pod in dry_moves)
        is_dry = progress.cursor < len(order) and pool_nodes.is_dry(order[progress.cursor])
        while (allowance > 0 or pool_nodes.pool_of) and progress.cursor < len(order):
            name = order[progress.cursor]
            if work >= _SLICE or pool_nodes.is_dry(name) != is_dry:
                return False
            progress.cursor += 1
            work += _NODE_COST
            if self.wait_reason(name) or self._policy_hold(name, under_way):
                continue
            is_pooled = name in pool_nodes.pool_of
            if pool_budgets.hold(name, self._drains.reason_for(name)) if is_pooled else allowance <= 0:
                continue
            plan = self._planner.plan(name, budgets)
            work += plan.placements
            if not (plan.obstacle or self._workload_hold(name, budgets)):
                allowance -= not is_pooled
                pool_budgets.spend(name, self._drains.reason_for(name))
                under_way[self._drains.reason_for(name)] += 1
                work += plan.placements
                budgets.spend(state.pods[uid].profile for uid in plan.targets)
                adopt(name, plan.targets)
        return True

    def _begin(self, name: str, targets: dict[str, str]) -> None:
        self.progress.fruitful = True
        self._drains.begin(name, targets, self._drains.reason_for(name) if name in self._pool_nodes.pool_of else None)

    def _report(self, trial: Trial, name: str, targets: dict[str, str]) -> None:
        reported = self.dry_plans.get(name)
        self.dry_plans.put(name, DryPlanRow(targets, self.progress.passes))
        self._pretend(trial, name, targets)
        if reported is None or reported.moves != targets:
            moves = {self._state.pods[uid].full_name: target for uid, target in targets.items()}
            self._state.emit(NodePlan, node=name, moves=moves, reason="dry run: its pods fit elsewhere")

    def _pretend(self, trial: Trial, name: str, targets: dict[str, str]) -> list[PodInfo]:
        """That the node is drained. Returns the pods that this moves."""
        trial.set_closed(name, LEAVING, True)
        pods = [pod for uid in targets if (pod := self._state.pods.get(uid)) and uid not in self._moves.rows]
        for pod in pods:
            trial.charge(KeptSpace(pod.fact), pod.profile, targets[pod.uid])
        return pods

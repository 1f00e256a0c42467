"""Looks for nodes to empty, least disruptive first, a slice at a time so that binds do not wait.

A fruitless pass records the revision that it *started* from, so a change during it causes another.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from typing_extensions import override

from deadreckon.core.concerns.consolidation.candidates import Candidates
from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.dry_runs import DryRuns
from deadreckon.core.concerns.consolidation.planner import Plan, Planner
from deadreckon.core.concerns.consolidation.pools.appraisal import Proposal
from deadreckon.core.concerns.consolidation.pools.budgets import PoolBudgets, budget_changes
from deadreckon.core.concerns.consolidation.pools.overdue import warn_of_overdue
from deadreckon.core.concerns.consolidation.pools.parts import PoolParts
from deadreckon.core.concerns.consolidation.windows import opens_at
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.concerns.consolidation import (
    DRAIN_REASONS,
    PASS_ORDER,
    PROGRESS,
    ConsolidationRow,
    DrainReason,
    DryPlanRow,
    PassOrderRow,
)
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.disruption import BudgetReason

# A slice's allowance, in placements; looking at a node costs a few.
_SLICE = 128
_NODE_COST = 2
_SORTED_PER_PLACEMENT = 16
_SLICE_PAUSE = SECOND // 20
_QUIET_CHECK_PAUSE = SECOND // 2

QUIET = Timer("quiet", 170)
WINDOW = Timer("window", 185)
PASS = Timer("pass", 200)


@dataclass
class _Slice:
    """What the plans so far have left to spend."""

    # Of the nodes that are in no pool.
    allowance: int
    under_way: Counter[DrainReason]
    pool_budgets: PoolBudgets
    pod_budgets: Budgets
    # In a dry run, where its plans are pretended.
    trial: Trial | None
    work: int


class Passes(Listener):
    def __init__(
        self,
        state: State,
        planner: Planner,
        drains: Drains,
        candidates: Candidates,
        dry_runs: DryRuns,
        pools: PoolParts,
    ) -> None:
        self._state = state
        self._planner = planner
        self._drains = drains
        self._candidates = candidates
        self._dry_runs = dry_runs
        self._pools = pools
        self._rows = state.store.table(PROGRESS)
        self.progress = self._rows.get("") or self._rows.put("", ConsolidationRow())
        self._order = state.store.table(PASS_ORDER)
        self.dry_plans = dry_runs.rows

    @override
    def pool_changed(self, name: str) -> None:
        self._state.revise()
        for node in self._pools.nodes.regrouped:
            self.node_changed(node, None)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if name in self._candidates.eligible:
            self._await_quiet(name)
        else:
            self.dry_plans.drop(name)

    @override
    @skips_plain_pods(unless=lambda self: self._candidates.eligible)
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.node in self._candidates.eligible:
            self._await_quiet(pod.node)

    @override
    @skips_plain_pods(unless=lambda self: self._candidates.eligible)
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

    def _await_quiet(self, name: str) -> None:
        """One timer serves every node: thousands turn quiet together a minute after a first list."""
        if (quiet_at := self._candidates.quiet_at(name)) > self._state.now:
            earliest = self.progress.quiet_checked_at + _QUIET_CHECK_PAUSE
            self._state.timers.no_later_than(QUIET, "", max(quiet_at, earliest))

    def quiet_ran_out(self, _: str) -> None:
        state, progress = self._state, self.progress
        times = set(map(self._candidates.quiet_at, self._candidates.eligible))
        if any(progress.quiet_checked_at < time <= state.now for time in times):
            state.revise()
        progress.quiet_checked_at = state.now
        self._rows.touch("")
        if later := [time for time in times if time > state.now]:
            state.timers.set(QUIET, "", max(min(later), state.now + _QUIET_CHECK_PAUSE))

    def rest_ran_out(self, name: str) -> None:
        if name in self._candidates.eligible:
            self._state.revise()

    def window_opened(self, _: str) -> None:
        self._state.revise()

    def _await_window(self) -> None:
        state = self._state
        openings = [opens_at(state, reason) for reason in DRAIN_REASONS]
        openings += [*budget_changes(state, self._pools.nodes), self._pools.ages.next_expiry()]
        if later := [time for time in openings if time is not None and time > state.cluster.time]:
            state.timers.set(WINDOW, "", min(later) - state.cluster.stood_still)

    def schedule(self) -> bool:
        """Set the timer for a pass if one is called for. Returns whether it did."""
        state, progress = self._state, self.progress
        policy = state.policy.consolidation
        is_wanted = (
            self._candidates.eligible and policy.enabled and state.cluster.revision > progress.attempted_at_revision
        )
        if not is_wanted or state.timers.due_at(PASS) is not None:
            return False
        earliest = state.now if progress.started_at is None else progress.started_at + span(policy.interval_seconds)
        state.timers.set(PASS, "", max(earliest, state.now))
        return True

    def _begin_pass(self) -> int:
        """Returns the work done."""
        state, progress, candidates, pools = self._state, self.progress, self._candidates, self._pools
        progress.passes += 1
        progress.started_at, progress.started_from_revision = state.now, state.cluster.revision
        progress.cursor, progress.fruitful = 0, False
        pools.search.begin_pass()
        warn_of_overdue(state, self._planner, candidates, pools)
        allowed = candidates.eligible if candidates.allowance() > 0 else pools.nodes.pool_of
        order = candidates.in_order([name for name in allowed if not candidates.wait_reason(name)])
        self._order.put("", PassOrderRow(sorted(order, key=pools.nodes.is_dry) if pools.nodes.pool_of else order))
        self._await_window()
        return len(order) // _SORTED_PER_PLACEMENT

    def run_slice(self, _: str) -> None:
        state, progress = self._state, self.progress
        self._rows.touch("")
        work = 0 if "" in self._order else self._begin_pass()
        order = self._order[""].nodes
        if progress.cursor < len(order) and self._pools.nodes.is_dry(order[progress.cursor]):
            # A dry run's plans must not keep any space from real pods between slices.
            with state.ledger.trial() as trial:
                is_over = self._try_some(order, self._new_slice(trial, work))
        else:
            is_over = self._try_some(order, self._new_slice(None, work))
        if not is_over:
            state.timers.set(PASS, "", state.now + _SLICE_PAUSE)
            return
        self._order.drop("")
        if not progress.fruitful:
            progress.attempted_at_revision = progress.started_from_revision
        for name, plan in sorted(self.dry_plans.items()):
            if plan.found_in_pass != progress.passes:
                self.dry_plans.drop(name)
                self._pools.search.forget(name)

    def _new_slice(self, trial: Trial | None, work: int) -> _Slice:
        candidates = self._candidates
        left = _Slice(
            candidates.allowance(),
            candidates.under_way(),
            candidates.pool_budgets(),
            self._drains.budgets(),
            trial,
            work,
        )
        if trial:
            for name, plan in self._dry_runs.found_in(self.progress.passes):
                moved = self._dry_runs.pretend(trial, name, plan)
                self._spend(left, [name, *plan.partners], plan.cause or "underused", moved)
        return left

    def _spend(self, left: _Slice, nodes: list[str], cause: BudgetReason, pods: list[PodInfo]) -> None:
        for name in nodes:
            left.allowance -= name not in self._pools.nodes.pool_of
            left.under_way[self._drains.reason_for(name)] += 1
            left.pool_budgets.spend(name, cause)
        left.pod_budgets.spend(pod.profile for pod in pods)

    def _try_some(self, order: list[str], left: _Slice) -> bool:
        """Returns whether the pass is over."""
        progress, pool_nodes = self.progress, self._pools.nodes
        while (left.allowance > 0 or pool_nodes.pool_of) and progress.cursor < len(order):
            name = order[progress.cursor]
            if left.work >= _SLICE or pool_nodes.is_dry(name) != bool(left.trial):
                return False
            left.work += _NODE_COST
            if self._candidates.wait_reason(name) or self._candidates.policy_hold(name, left.under_way):
                progress.cursor += 1
            elif name in pool_nodes.pool_of:
                progress.cursor += self._try_pool_node(name, left)
            else:
                progress.cursor += 1
                if left.allowance > 0:
                    self._try_to_empty(name, None, left)
        return True

    def _try_to_empty(self, name: str, cause: BudgetReason | None, left: _Slice) -> bool:
        """Returns whether new nodes might do what the free space could not."""
        plan = self._plan(name, cause, left)
        self._empty(name, cause, plan, left)
        return plan.lacks_space

    def _plan(self, name: str, cause: BudgetReason | None, left: _Slice) -> Plan:
        plan = self._planner.plan(name, left.pod_budgets, keeps_headroom=cause not in ("drifted", "expired"))
        left.work += plan.placements
        return plan

    def _empty(self, name: str, cause: BudgetReason | None, plan: Plan, left: _Slice) -> None:
        if plan.obstacle or self._candidates.workload_hold(name, left.pod_budgets):
            return
        if self._postpones(name, cause, plan.targets):
            return
        left.work += plan.placements
        self._spend(left, [name], cause or "underused", [self._state.pods[uid] for uid in plan.targets])
        if left.trial:
            saving = self._pools.nodes.price(name) if cause else None
            self._dry_runs.report(left.trial, name, DryPlanRow(plan.targets, self.progress.passes, cause, saving))
        else:
            self.progress.fruitful = True
            due = self._pools.ages.due(name)
            self._drains.begin(name, plan.targets, cause, str(due.reason) if due else "")

    def _postpones(self, name: str, cause: BudgetReason | None, targets: dict[str, str]) -> bool:
        """Another pass follows when the target has turned quiet. It searches afresh, since that node may then go."""
        is_early = cause == "underused" and any(map(self._candidates.is_about_to_go, set(targets.values())))
        if is_early:
            self._pools.search.forget(name)
        return is_early

    def _try_pool_node(self, name: str, left: _Slice) -> bool:
        """Returns whether it is done with the node."""
        search, cause = self._pools.search, self._candidates.cause_of(name)
        if left.pool_budgets.hold(name, cause):
            return True
        if cause == "empty":
            if search.node != name and not self._try_to_empty(name, cause, left):
                return True
            # It is needed as headroom, which a cheaper node might give.
            cause = "underused"
            if left.pool_budgets.hold(name, cause):
                return True
        if search.node == name:
            is_free = partial(self._candidates.is_free, budgets=left.pod_budgets)
            proposal, work = search.step(cause, left.pool_budgets.at_once(name, cause), is_free)
            left.work += work
            # Where nothing need be bought, the nodes are emptied one by one.
            if proposal and (proposal.quote or cause != "underused" or self._try_to_empty(name, cause, left)):
                self._adopt(proposal, left)
            return proposal is not None
        if cause == "underused":
            # The search comes first: emptying would move pods onto nodes that are better replaced along with this one.
            plan = self._plan(name, cause, left)
            if (not plan.obstacle or plan.lacks_space) and self._start_search(name, cause, left):
                return False
            if name not in self._state.ledger.closed:
                self._empty(name, cause, plan, left)
            return True
        if self._planner.movable(name):
            # The search spares its pods a move onto other nodes that are due. Where it finds nothing, any will do.
            if self._start_search(name, cause, left):
                return False
            if self._pools.ages.rows[name].searched_at is None or self._candidates.wait_reason(name):
                return True
        self._try_to_empty(name, cause, left)
        return True

    def _start_search(self, name: str, cause: BudgetReason, left: _Slice) -> bool:
        state, search = self._state, self._pools.search
        is_free = partial(self._candidates.is_free, budgets=left.pod_budgets)
        if (next_at := search.next_at(name, cause)) is None or next_at > state.now:
            if next_at is not None:
                state.timers.no_later_than(WINDOW, "", next_at)
            self._repeat_dry_plan(name, left)
        elif search.has_done_enough:
            # The next pass goes on from here.
            self.progress.fruitful = True
        elif is_free(name):
            left.work += search.start(name, cause, is_free)
            return True
        return False

    def _repeat_dry_plan(self, name: str, left: _Slice) -> None:
        """What the last search found stands until the next."""
        plan, pods = self.dry_plans.get(name), self._state.pods
        if not (left.trial and plan and plan.new_nodes and plan.cause):
            return
        is_free = all(self._candidates.is_free(each, left.pod_budgets) for each in (name, *plan.partners))
        if is_free and all(uid in pods for uid in plan.moves):
            self._spend(left, [name, *plan.partners], plan.cause, [pods[uid] for uid in plan.moves])
            self._dry_runs.report(left.trial, name, replace(plan, found_in_pass=self.progress.passes))

    def _adopt(self, proposal: Proposal, left: _Slice) -> None:
        if self._postpones(proposal.nodes[0], proposal.cause, proposal.targets):
            return
        self._spend(left, list(proposal.nodes), proposal.cause, self._planner.movable(*proposal.nodes))
        if left.trial:
            self._dry_runs.report_proposal(left.trial, proposal, self.progress.passes)
        else:
            self.progress.fruitful = True
            self._pools.replacements.begin(proposal)

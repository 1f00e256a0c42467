"""Carries out a replacement. Its old nodes go on serving until all of its new ones are ready.

launching --all ready, recheck--> draining, each old node in its turn --> no row
    '---------------------------------'--> given up: what is not ready is abandoned, and the rest are ordinary nodes
"""

from collections.abc import Callable, Iterator

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.offers import OfferKey
from deadreckon.core.concerns.consolidation.drains import Drains
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.planner import LEAVING, Plan, Planner
from deadreckon.core.concerns.consolidation.pools.ages import Ages
from deadreckon.core.concerns.consolidation.pools.appraisal import Proposal
from deadreckon.core.concerns.consolidation.pools.budgets import closed_by_budget
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.concerns.consolidation.windows import outside_window
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.disruption import BudgetReason
from deadreckon.schemas.pools.replacing_rows import REPLACEMENTS, NewNode, ReplacementRow
from deadreckon.schemas.pools.rows import PurchaseRow

REPLACEMENT = Timer("replacement", 163)

BEING_REPLACED = Reason("BeingReplaced", "node(s) were being replaced", "being replaced")

# Shorter than an offer is shunned, so that the next attempt takes the next cheapest.
_SOLD_OUT_BACKOFF_SECONDS = 30

_CALLED_OFF = Reason("CalledOff", "it is no longer to be replaced")
_NODE_LEFT = Reason("CalledOff", "{node} has left service by itself")
_LAUNCH_FAILED = Reason("LaunchFailed", "the launch {launch} of its replacement failed")
_SOLD_OUT = Reason("SoldOut", "its replacement, of type {type}, is sold out")
_NO_SAVING = Reason("NoSaving", "its replacement is no longer cheaper")
_NO_BETTER = Reason("ReplacementDue", "its replacement {node} would have to go too, because {because}")
_STALLED = Reason("TimedOut", "its replacement made no progress for {wait}, because {because}")
_NOT_READY = Reason("Launching", "the new nodes are not all ready")
# They pass by themselves, so they only delay a node's turn.
_BRIEF_BLOCKERS = ("PodAssumed", "SpaceReserved", "NewNode")

# Why a node's drain may not begin just now.
TurnHold = Callable[[str, BudgetReason], Reason | None]


class Replacements(Listener):
    def __init__(
        self,
        state: State,
        planner: Planner,
        drains: Drains,
        moves: Moves,
        rests: Rests,
        pool_nodes: PoolNodes,
        ages: Ages,
    ) -> None:
        self._state, self._planner, self._drains, self._moves, self._rests = state, planner, drains, moves, rests
        self._nodes, self._ages, self._purchases = pool_nodes, ages, pool_nodes.market.purchases
        self.rows = state.store.table(REPLACEMENTS)
        for name, _ in self.waiting():
            state.ledger.set_offered_last(name, BEING_REPLACED, True)

    def waiting(self) -> Iterator[tuple[str, BudgetReason]]:
        """The old nodes whose drains have yet to begin."""
        return ((name, row.cause) for row in self.rows.values() for name, _ in row.waiting)

    def is_waiting(self, name: str) -> bool:
        return BEING_REPLACED in self._state.ledger.offered_last.get(name, ())

    def of(self, name: str) -> ReplacementRow | None:
        """The one that it is an old node of."""
        found = (row for _, row in sorted(self.rows.items()) if name in row.old_nodes)
        return next(found, None) if self.is_waiting(name) or name in self._drains.rows else None

    def begin(self, proposal: Proposal) -> None:
        state, nodes, new_nodes = self._state, list(proposal.nodes), proposal.new_nodes
        waiting = [(name, state.nodes[name]["uid"]) for name in nodes]
        for name in nodes:
            state.set_offered_last(name, BEING_REPLACED, True)
        self._drains.keep_space(proposal.targets)
        launches = self._nodes.market.planner.buy(proposal.quote, "replacement", nodes) if proposal.quote else []
        for new, launch in zip(new_nodes, launches, strict=True):
            new.launch = launch
        key = f"{nodes[0]}/{state.now}"
        self.rows.put(key, ReplacementRow(proposal.cause, nodes, proposal.old_price, new_nodes, waiting, state.now))
        state.schedule_now(REPLACEMENT, key)

    def _look_again(self, is_affected: Callable[[ReplacementRow], bool] = lambda _: True) -> None:
        for key, row in self.rows.items():
            if is_affected(row):
                self._state.schedule_now(REPLACEMENT, key)

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.purpose == "replacement":
            self._look_again(lambda row: any(new.launch == launch for new in row.new_nodes))

    purchase_ended = purchase_changed

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if self.rows:
            self._look_again(lambda row: name in row.old_nodes)

    @override
    def policy_changed(self) -> None:
        self._look_again()

    start_over = policy_changed

    def advance(self, hold: TurnHold, key: str) -> None:
        if (row := self.rows.get(key)) is None:
            return
        self.rows.touch(key)
        if row.stage == "launching":
            self._launch(row)
        if row.stage == "draining":
            self._take_turns(row, hold)
        drains = self._drains.rows
        if row.waiting or any(
            name in drains and drains[name].stage not in ("removing", "drained") for name in row.old_nodes
        ):
            # Blockers, budgets and windows are polled: few replacements are ever under way.
            interval = span(self._state.policy.consolidation.interval_seconds)
            self._state.timers.no_later_than(REPLACEMENT, key, self._state.now + interval)
        else:
            self.rows.drop(key)

    def _launch(self, row: ReplacementRow) -> None:
        policy = self._state.policy
        obstacles = (self._obstacle(row, name, uid) for name, uid in row.waiting)
        if obstacle := self._launch_failure(row) or next(filter(None, obstacles), None):
            self._give_up(row, obstacle)
        elif all(self._purchases.rows[new.launch].stage == "ready" for new in row.new_nodes):
            self._take_over(row)
            if obstacle := self._no_gain(row) or self._recheck(row):
                self._give_up(row, obstacle)
                for new in row.new_nodes:
                    self._rests.cut_short(new.node)
        elif stalled := self._stalled(row, policy.provisioning.join_seconds, _NOT_READY):
            self._give_up(row, stalled)

    def _launch_failure(self, row: ReplacementRow) -> Reason | None:
        for new in row.new_nodes:
            purchase = self._purchases.rows.get(new.launch)
            if purchase is None or purchase.stage in ("abandoning", "proposed"):
                offer = OfferKey(new.pool, new.type, new.zone, new.capacity_type)
                is_sold_out = purchase is None and offer in self._nodes.market.supply.shunned()
                return _SOLD_OUT.about(type=new.type) if is_sold_out else _LAUNCH_FAILED.about(launch=new.launch)
        return None

    def _obstacle(self, row: ReplacementRow, name: str, uid: str) -> Reason | None:
        """Why this old node is not to be drained after all."""
        state, nodes, node = self._state, self._nodes, self._state.nodes.get(name)
        if node is None or node["uid"] != uid or name in state.ledger.closed or node["unschedulable"]:
            return _NODE_LEFT.about(node=name)
        if (
            name not in nodes.pool_of
            or nodes.is_dry(name)
            or not state.policy.consolidation.enabled
            or nodes.forbids(name, row.cause)
            or closed_by_budget(state, nodes.terms(name), row.cause)
            or outside_window(state, self._drains.reason_for(name))
            or (row.cause != "underused" and not self._ages.due(name))
        ):
            return _CALLED_OFF
        is_for_pods = row.new_nodes and not nodes.market.headroom.wanted(nodes.pool_of[name])
        if row.stage == "launching" and is_for_pods and not any(map(self._has_pods, row.old_nodes)):
            return _CALLED_OFF
        return next((each for each in self._planner.blockers(name) if each.code not in _BRIEF_BLOCKERS), None)

    def _has_pods(self, name: str) -> bool:
        return any(pod.is_movable for pod in self._state.pods.on(name))

    def _stalled(self, row: ReplacementRow, further_seconds: float, because: Reason) -> Reason | None:
        wait = span(self._state.policy.consolidation.timeout_seconds + further_seconds)
        is_over = self._state.now >= row.progressed_at + wait
        return _STALLED.about(wait=words.duration(wait), because=str(because)) if is_over else None

    def _take_over(self, row: ReplacementRow) -> None:
        """The space that the purchases kept becomes that of moves, which the pods' successors can claim."""
        pods = self._state.pods
        targets: dict[str, str] = {}
        for new in row.new_nodes:
            purchase = self._purchases.rows[new.launch]
            new.node = purchase.node
            targets |= {uid: new.node for uid in purchase.pods if uid in pods and pods[uid].home in row.old_nodes}
            self._purchases.end(new.launch)
        self._drains.keep_space({uid: node for uid, node in targets.items() if pods[uid].is_movable})
        self._ages.note_replacement(row.old_nodes, [new.node for new in row.new_nodes if new.node in self._ages.rows])
        row.stage, row.progressed_at = "draining", self._state.now

    def _no_gain(self, row: ReplacementRow) -> Reason | None:
        for new in row.new_nodes:
            if due := self._ages.due(new.node):
                return _NO_BETTER.about(node=new.node, because=str(due.reason))
        price = self._nodes.price
        is_cheaper = sum(price(new.node) or new.price for new in row.new_nodes) < sum(map(price, row.old_nodes))
        return _NO_SAVING if row.cause == "underused" and not is_cheaper else None

    def _recheck(self, row: ReplacementRow) -> Reason | None:
        """Of every old node before the first is touched. Pods that came since get space too."""
        for name, _ in row.waiting:
            if (plan := self._place(name)).obstacle:
                return plan.obstacle
            self._drains.keep_space(plan.targets)
        headroom = self._planner.headroom
        if row.cause != "underused" or not (lacking := headroom.lacking()):
            return None
        with self._state.ledger.trial() as trial:
            for name, _ in row.waiting:
                trial.set_closed(name, LEAVING, True)
            return headroom.worsened(lacking)

    def _place(self, name: str) -> Plan:
        pods, moves = self._planner.movable(name), self._moves
        kept = {pod.uid: move.target for pod in pods if (move := moves.rows.get(pod.uid))}
        with self._state.ledger.trial(without=[moves.kept[uid] for uid in kept]) as trial:
            for other, _ in self.waiting():
                trial.set_closed(other, LEAVING, True)
            return self._planner.place(name, pods, None, kept)

    def _take_turns(self, row: ReplacementRow, hold: TurnHold) -> None:
        """The new nodes are paid for by now, so an old node that must stay does not keep the others."""
        state, drains, wait = self._state, self._drains, None
        for name in (name for name in row.old_nodes if name in drains.rows):
            row.progressed_at = max(row.progressed_at, drains.rows[name].started_at, drains.rows[name].progressed_at)
        for name, uid in list(row.waiting):
            if obstacle := self._obstacle(row, name, uid):
                self._spare(row, name, obstacle)
            elif held := hold(name, row.cause) or next(iter(self._planner.blockers(name)), None):
                wait = wait or held
            elif obstacle := (plan := self._place(name)).obstacle:
                self._spare(row, name, obstacle)
            else:
                self._stop_waiting(row, name)
                drains.begin(name, plan.targets, row.cause, self._cordon_reason(row, name))
                row.progressed_at = state.now
        if wait and (stalled := self._stalled(row, state.policy.consolidation.detach_seconds, wait)):
            self._give_up(row, stalled)

    def _cordon_reason(self, row: ReplacementRow, name: str) -> str:
        parts = [str(due.reason)] if row.cause != "underused" and (due := self._ages.due(name)) else []
        if row.new_nodes:
            parts.append(f"it is replaced by {words.listed([new.node for new in row.new_nodes])}")
        return ", and ".join(parts)

    def _stop_waiting(self, row: ReplacementRow, name: str) -> None:
        row.waiting = [each for each in row.waiting if each[0] != name]
        self._state.set_offered_last(name, BEING_REPLACED, False)

    def _spare(self, row: ReplacementRow, name: str, obstacle: Reason) -> None:
        state = self._state
        self._stop_waiting(row, name)
        if name not in self._drains.rows:
            for uid in sorted(pod.uid for pod in state.pods.on(name)):
                if (move := self._moves.rows.get(uid)) and not move.claimable:
                    self._moves.drop(uid)
        if record := self._ages.rows.get(name):
            record.searched_at = None
            self._ages.rows.touch(name)
        if name not in state.nodes:
            return
        if obstacle.code == _CALLED_OFF.code:
            # An empty one need not wait to be removed.
            if self._has_pods(name):
                self._rests.rest(name)
        else:
            first = _SOLD_OUT_BACKOFF_SECONDS if obstacle.code == _SOLD_OUT.code else None
            self._rests.back_off_replacing(state.nodes[name], obstacle, first)

    def _give_up(self, row: ReplacementRow, obstacle: Reason) -> None:
        for name, _ in list(row.waiting):
            self._spare(row, name, obstacle)
        for new in row.new_nodes if row.stage == "launching" else ():
            if (purchase := self._purchases.rows.get(new.launch)) and purchase.stage == "ready":
                # Pods may have landed in its free space. If none has, it is removed like any empty node.
                self._purchases.end(new.launch)
            else:
                self._purchases.abandon(new.launch, obstacle)

    def surrender(self, name: str) -> list[str]:
        """The old node is lost. Returns the launches that keep space for its pods, which are now the caller's."""
        row = self.of(name)
        if row is None or not self.is_waiting(name):
            return []
        launches, own = [], {pod.uid for pod in self._state.pods.on(name)}
        self._stop_waiting(row, name)
        if row.stage == "launching":
            others: list[NewNode] = []
            for new in row.new_nodes:
                purchase = self._purchases.rows.get(new.launch)
                if purchase and purchase.stage != "abandoning" and own.intersection(purchase.pods):
                    purchase.pods, purchase.replaces = [uid for uid in purchase.pods if uid in own], [name]
                    self._purchases.changed(new.launch)
                    launches.append(new.launch)
                else:
                    others.append(new)
            row.new_nodes = others
            self._give_up(row, _NODE_LEFT.about(node=name))
            row.stage, row.new_nodes = "draining", []
        for key in [key for key, each in self.rows.items() if each is row]:
            self.rows.touch(key)
            self._state.schedule_now(REPLACEMENT, key)
        return launches

"""Closes a node that is being drained, keeps space for its pods elsewhere, and tells them to go."""

from collections.abc import Iterator

from deadreckon.core.concerns.consolidation.evictions import Evictions
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.concerns.consolidation.workloads import workload_of
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, DrainStage, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.commands import PodEvict
from deadreckon.schemas.concerns.consolidation import DRAINS, DrainRow
from deadreckon.schemas.kinds.node import NodeFact

DRAINING = Reason("Draining", "node(s) were being drained", "being drained")


def taint_of(node: NodeFact | None) -> str | None:
    """The plan named by our taint, if the node has it."""
    return next((value for key, value, _ in (node["taints"] if node else ()) if key == names.DISRUPTED), None)


def is_held(pod: PodInfo, drain: DrainRow) -> bool:
    return pod.is_movable and pod.uid not in drain.leaving


class Displacer:
    def __init__(
        self,
        context: Context,
        planner: Planner,
        moves: Moves,
        evictions: Evictions,
        pacing: EvictionPacing,
        rests: Rests,
    ) -> None:
        self._state, self._concerns = context.state, context.concerns
        self._planner = planner
        self._moves = moves
        self._evictions = evictions
        self._pacing = pacing
        self._rests = rests
        self.rows = context.state.store.table(DRAINS)

    def is_closed(self, name: str) -> bool:
        return name in self.rows or taint_of(self._state.nodes.get(name)) is not None

    def mark(self, name: str) -> None:
        """Tell placement and the concerns where its drain stands."""
        self._state.set_closed(name, DRAINING, self.is_closed(name))
        for pod in sorted(self._state.pods.on(name), key=lambda pod: pod.uid):
            self._concerns.tell(Listener.drain_changed, pod, self.stage_of(pod))

    def stage_of(self, pod: PodInfo) -> DrainStage:
        drain = self.rows.get(pod.node)
        if drain and pod.uid in drain.leaving:
            return "leaving"
        return "cordoned" if self.is_closed(pod.node) or pod.node not in self._state.nodes else ""

    def note_progress(self, name: str) -> None:
        # An interrupted node's is in the future: the time at which it is lost.
        self.rows[name].progressed_at = max(self.rows[name].progressed_at, self._state.now)
        self.rows.touch(name)

    def is_due(self, drain: DrainRow) -> bool:
        return self._state.now >= drain.acted_at + span(self._state.policy.commands.repeat_seconds)

    def budgets(self) -> Budgets:
        """For planning: less what is evicted, and what the drains under way have yet to evict."""
        state, moves = self._state, self._moves
        if not state.logic.drains_with_care:
            return Budgets(state, self._spoken_for(""))
        budgets = self._pacing.budgets()
        planned = (uid for uid, move in moves.rows.items() if not move.claimable)
        budgets.spend(map(moves.profile, planned))
        return budgets

    def _spoken_for(self, apart_from: str) -> Iterator[Profile]:
        """Displaced pods count until replaced, because a budget's status lags their eviction."""
        moves, pods = self._moves, self._state.pods
        yield from (
            moves.profile(uid) for uid, move in moves.rows.items() if move.source != apart_from or move.claimable
        )
        for drain in self.rows.values():
            yield from (pods[uid].profile for uid in drain.leaving if uid in pods and uid not in moves.rows)

    def keep_space(self, targets: dict[str, str]) -> None:
        for uid, target in targets.items():
            self._moves.drop(uid)
            self._moves.add(self._state.pods[uid], target)
            self._rests.rest(target)

    def _find_space(self, name: str, pods: list[PodInfo], budgets: Budgets | None) -> Reason | None:
        kept = {pod.uid: move.target for pod in pods if (move := self._moves.rows.get(pod.uid))}
        with self._state.ledger.trial(without=[self._moves.kept[uid] for uid in kept]):
            plan = self._planner.place(name, pods, budgets, kept)
        self.keep_space(plan.targets)
        return plan.obstacle

    def evict_in_turn(self, name: str, drain: DrainRow, pods: list[PodInfo]) -> Reason | None:
        state, is_first = self._state, drain.stage == "settling"
        waits = self._pacing.waits(pods, drain.leaving)
        if obstacle := self._budget_obstacle(list(waits), is_first):
            return obstacle
        going, is_due = [pod for pod, wait in waits.items() if not wait], is_first or self.is_due(drain)
        if not (going or is_due):
            return None
        # A pod whose replacement has claimed its space needs no more.
        if obstacle := self._find_space(name, [p for p in pods if p in waits or p.uid in self._moves.rows], None):
            return obstacle
        if going:
            drain.leaving += [pod.uid for pod in going]
            drain.workloads = sorted({*drain.workloads, *(workload_of(pod.fact) for pod in going)} - {""})
            self.mark(name)
        if going and not is_first:
            self.note_progress(name)
        if is_due:
            drain.stage, drain.acted_at = "evicting", state.now
        budgets = Budgets(state, ())
        for pod in (pod for pod in pods if pod.uid in drain.leaving):
            self._moves.open(pod.uid)
            if is_due or pod in waits:
                self._evictions.note(pod, budgets)
            if pod in waits or (is_due and self._pacing.may_repeat(pod, budgets)):
                self._evict(pod, drain)
        return None

    def evict_at_once(self, name: str, drain: DrainRow, is_due: bool) -> None:
        """From a node that is lost anyway. The Eviction API still holds each pod to its budget."""
        pods, budgets = self._planner.may_hurry(name), Budgets(self._state, ())
        going = [pod for pod in pods if pod.uid not in drain.leaving]
        if going:
            drain.leaving += [pod.uid for pod in going]
            self.mark(name)
        for pod in pods if is_due else going:
            self._moves.open(pod.uid)
            self._evictions.note(pod, budgets)
            self._evict(pod, drain)

    def _budget_obstacle(self, pods: list[PodInfo], is_first: bool) -> Reason | None:
        """A budget that our own evictions have spent will recover. Once a drain evicts, it waits for others too."""
        budgets, spent = Budgets(self._state, ()), {key for row in self._evictions.rows.values() for key in row.budgets}
        obstacle = budgets.drain_obstacle([pod for pod in pods if spent.isdisjoint(budgets.spent_by(pod))])
        return obstacle if obstacle and (is_first or obstacle.is_lasting) else None

    def evict_all(self, name: str, drain: DrainRow, pods: list[PodInfo]) -> Reason | None:
        """Before logic 3."""
        state = self._state
        unchecked = [pod for pod in pods if pod.uid not in drain.leaving]
        # Before asking again, see that the space kept is still there. Their budgets were counted the first time.
        unmoved = [pod for pod in pods if pod.uid in drain.leaving and pod.uid in self._moves.rows]
        if unmoved and self.is_due(drain) and (obstacle := self._find_space(name, unmoved, None)):
            return obstacle
        if unchecked:
            if obstacle := self._find_space(name, unchecked, Budgets(state, self._spoken_for(name))):
                return obstacle
            drain.leaving += [pod.uid for pod in unchecked]
            self.mark(name)
        if drain.stage == "settling" or self.is_due(drain):
            drain.stage, drain.acted_at, unchecked = "evicting", state.now, pods
        for pod in unchecked:
            self._moves.open(pod.uid)
            self._evict(pod, drain)
        return None

    def _evict(self, pod: PodInfo, drain: DrainRow) -> None:
        if not self._concerns.ask(Concern.manages, pod):
            state, reason = self._state, f"draining {pod.node}"
            state.emit(PodEvict, **pod.reference(), node=pod.node, plan=drain.plan, expires=state.expiry, reason=reason)

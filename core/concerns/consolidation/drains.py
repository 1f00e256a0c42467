"""Carries out the plan for one node. Safety comes from cordoning first and checking again, not from the revision.

cordoning --taint seen--> settling --recheck--> evicting --empty--> removing --> gone, or drained
    '-------------------------'---------------------'--> uncordon, on a failed check or a time-out
"""

from collections.abc import Iterator

from typing_extensions import override

from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, DrainStage, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.commands import PodEvict
from deadreckon.schemas.concerns.consolidation import DRAINS, DrainRow, NodeCordon, NodeRemove, NodeUncordon
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

DRAIN = Timer("drain", 160, live_only=True)
REST = Timer("rest", 180)

DRAINING = Reason("Draining", "node(s) were being drained", "being drained")
_TIMED_OUT = Reason("TimedOut", "not finished within {seconds:g} s")
_CALLED_OFF = Reason("CalledOff", "it is no longer to be consolidated")
_UNTAINTED = Reason("TaintRemoved", "its taint was removed")
_STRAY_TAINT = Reason("StrayTaint", "no plan accounts for its taint")
_PAST_RETURN = ("removing", "drained")


def taint_of(node: NodeFact | None) -> str | None:
    """The plan named by our taint, if the node has it."""
    return next((value for key, value, _ in (node["taints"] if node else ()) if key == names.DISRUPTED), None)


class Drains(Listener):
    def __init__(self, context: Context, planner: Planner, moves: Moves) -> None:
        self._state = state = context.state
        self._concerns = context.concerns
        self._planner = planner
        self._moves = moves
        self.rows = state.store.table(DRAINS)
        for name in state.nodes:
            if self._is_closed(name):
                state.ledger.set_closed(name, DRAINING, True)

    def _is_closed(self, name: str) -> bool:
        return name in self.rows or taint_of(self._state.nodes.get(name)) is not None

    def count(self, *stages: str) -> int:
        return sum(drain.stage in stages for drain in self.rows.values())

    def budgets(self, apart_from: str = "") -> Budgets:
        return Budgets(self._state, self._spoken_for(apart_from))

    def _spoken_for(self, apart_from: str) -> Iterator[Profile]:
        """Displaced pods count until replaced, because a budget's status lags their eviction."""
        moves, pods = self._moves, self._state.pods
        yield from (
            moves.profile(uid) for uid, move in moves.rows.items() if move.source != apart_from or move.claimable
        )
        for drain in self.rows.values():
            yield from (pods[uid].profile for uid in drain.leaving if uid in pods and uid not in moves.rows)

    def begin(self, name: str, targets: dict[str, str]) -> None:
        state = self._state
        plan = f"{state.cluster.offset}-{len(state.commands)}"
        drain = self.rows.put(name, DrainRow(plan, state.nodes[name]["uid"], state.now))
        self._keep_space(targets)
        self._mark(name)
        self._cordon(name, drain, f"its {len(targets)} pod(s) fit elsewhere" if targets else "it is empty")
        self._arm(name, drain)

    def _keep_space(self, targets: dict[str, str]) -> None:
        for uid, target in targets.items():
            self._moves.drop(uid)
            self._moves.add(self._state.pods[uid], target)
            self._rest(target)

    def _rest(self, name: str) -> None:
        state = self._state
        state.timers.set(REST, name, state.now + span(state.policy.consolidation.rest_seconds))

    def _mark(self, name: str) -> None:
        """Tell placement and the concerns where its drain stands."""
        self._state.set_closed(name, DRAINING, self._is_closed(name))
        for pod in sorted(self._state.pods.on(name), key=lambda pod: pod.uid):
            self._concerns.tell(Listener.drain_changed, pod, self._stage_of(pod))

    def _stage_of(self, pod: PodInfo) -> DrainStage:
        drain = self.rows.get(pod.node)
        if drain and pod.uid in drain.leaving:
            return "leaving"
        return "cordoned" if self._is_closed(pod.node) or pod.node not in self._state.nodes else ""

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.node in self._state.ledger.closed or (before and before.get("node", pod.node) != pod.node):
            self._concerns.tell(Listener.drain_changed, pod, self._stage_of(pod))
            self.pod_ended(pod)

    @override
    def pod_ended(self, pod: PodInfo) -> None:
        if pod.node in self.rows:
            self._state.schedule_now(DRAIN, pod.node)

    @override
    def drain_blockers_changed(self, node: str) -> None:
        self._state.schedule_now(DRAIN, node)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        state = self._state
        node, drain = state.nodes.get(name), self.rows.get(name)
        if drain and (node is None or node["uid"] != drain.node_uid):
            self._end(name)
        if drain or node is None or before is None or taint_of(node) != taint_of(before):
            self._mark(name)
        if self._is_closed(name):
            state.schedule_now(DRAIN, name)

    @override
    def policy_changed(self) -> None:
        for name in sorted(self._state.ledger.closed):
            self._state.schedule_now(DRAIN, name)

    @override
    def start_over(self) -> None:
        for name, drain in sorted(self.rows.items()):
            if drain.stage not in _PAST_RETURN:
                # Its taint, if there is one, is now a stray, and is cleared as one.
                self._end(name)
        self.policy_changed()

    def _end(self, name: str) -> None:
        self.rows.drop(name)
        for pod in sorted(self._state.pods.on(name), key=lambda pod: pod.uid):
            # Space stays kept for a pod that has gone or is going.
            if (move := self._moves.rows.get(pod.uid)) and not (move.claimable and pod.terminating):
                self._moves.drop(pod.uid)
        self._mark(name)
        self._state.revise()

    def advance(self, name: str) -> None:
        state = self._state
        node, drain = state.nodes.get(name), self.rows.get(name)
        if node is None:
            return
        if drain is None:
            self._clear_stray_taint(node)
            return
        self.rows.touch(name)
        if drain.stage in _PAST_RETURN:
            self._finish(node, drain)
        elif obstacle := self._proceed(node, drain):
            self._end(name)
            self._rest(name)
            self._uncordon(node, drain.plan, obstacle)
        if name in self.rows:
            self._arm(name, drain)

    def _arm(self, name: str, drain: DrainRow) -> None:
        policy = self._state.policy
        wait = policy.consolidation.recheck_seconds if drain.stage == "settling" else policy.commands.repeat_seconds
        due_at = drain.acted_at + span(wait)
        if drain.stage not in _PAST_RETURN:
            due_at = min(due_at, drain.started_at + span(policy.consolidation.timeout_seconds))
        if drain.stage != "drained":
            self._state.timers.set(DRAIN, name, due_at)

    def _is_due(self, drain: DrainRow) -> bool:
        return self._state.now >= drain.acted_at + span(self._state.policy.commands.repeat_seconds)

    def _proceed(self, node: NodeFact, drain: DrainRow) -> Reason | None:
        """Returns why the plan must be given up, if it must."""
        state, name, policy = self._state, node["name"], self._state.policy.consolidation
        if state.now >= drain.started_at + span(policy.timeout_seconds):
            return _TIMED_OUT.about(seconds=policy.timeout_seconds)
        if policy.dry_run or not policy.enabled or node["labels"].get(names.CONSOLIDATE) != "true":
            return _CALLED_OFF
        is_tainted = taint_of(node) in (drain.plan, "")
        if drain.stage == "cordoning":
            if not is_tainted:
                if self._is_due(drain):
                    self._cordon(name, drain, "its taint is not yet seen")
                return None
            drain.stage, drain.acted_at = "settling", state.now
        if not is_tainted:
            return _UNTAINTED
        if drain.stage == "settling" and state.now < drain.acted_at + span(policy.recheck_seconds):
            return None
        return self._evict(node, drain)

    def _evict(self, node: NodeFact, drain: DrainRow) -> Reason | None:
        state, name = self._state, node["name"]
        if blockers := self._planner.blockers(name):
            return blockers[0]
        pods = self._planner.movable(name)
        unchecked = [pod for pod in pods if pod.uid not in drain.leaving]
        # Before asking again, see that the space kept is still there. Their budgets were counted the first time.
        unmoved = [pod for pod in pods if pod.uid in drain.leaving and pod.uid in self._moves.rows]
        if unmoved and self._is_due(drain) and (obstacle := self._find_space(name, unmoved, None)):
            return obstacle
        if unchecked:
            if obstacle := self._find_space(name, unchecked, self.budgets(apart_from=name)):
                return obstacle
            drain.leaving += [pod.uid for pod in unchecked]
            self._mark(name)
        if drain.stage == "settling" or self._is_due(drain):
            drain.stage, drain.acted_at, unchecked = "evicting", state.now, pods
        for pod in unchecked:
            self._moves.open(pod.uid)
            if not self._concerns.ask(Concern.manages, pod):
                reason = f"draining {name}"
                state.emit(PodEvict, **pod.reference(), node=name, plan=drain.plan, expires=state.expiry, reason=reason)
        if self._is_empty(name):
            drain.stage = "removing"
            self._remove(node, drain)
        return None

    def _find_space(self, name: str, pods: list[PodInfo], budgets: Budgets | None) -> Reason | None:
        kept = {pod.uid: move.target for pod in pods if (move := self._moves.rows.get(pod.uid))}
        with self._state.ledger.trial(without=[self._moves.kept[uid] for uid in kept]):
            plan = self._planner.place(name, pods, budgets, kept)
        self._keep_space(plan.targets)
        return plan.obstacle

    def _is_empty(self, name: str) -> bool:
        return all(pod.resident for pod in self._state.pods.on(name))

    def _finish(self, node: NodeFact, drain: DrainRow) -> None:
        if node["drained"] == "true" and drain.stage != "drained":
            drain.stage = "drained"
            self._state.revise()
        if taint_of(node) is None:
            # Someone put the node back in service.
            self._end(node["name"])
            self._rest(node["name"])
        elif drain.stage == "removing" and self._is_due(drain):
            self._remove(node, drain)

    def _clear_stray_taint(self, node: NodeFact) -> None:
        state, plan = self._state, taint_of(node)
        if plan is None:
            return
        if node["drained"]:
            # Its machine may be half gone, so the lost plan is finished rather than undone.
            self.rows.put(node["name"], DrainRow(plan, node["uid"], state.now, "removing"))
            state.schedule_now(DRAIN, node["name"])
        else:
            self._uncordon(node, plan, _STRAY_TAINT)

    def _cordon(self, name: str, drain: DrainRow, reason: str) -> None:
        drain.acted_at = self._state.now
        uid, expires = self._state.nodes[name]["uid"], self._state.expiry
        self._state.emit(NodeCordon, node=name, uid=uid, plan=drain.plan, expires=expires, reason=reason)

    def _uncordon(self, node: NodeFact, plan: str, reason: Reason) -> None:
        self._state.emit(NodeUncordon, node=node["name"], uid=node["uid"], plan=plan, reason=str(reason))
        self._state.timers.set(DRAIN, node["name"], self._state.repeat_at)

    def _remove(self, node: NodeFact, drain: DrainRow) -> None:
        drain.acted_at = self._state.now
        if self._is_empty(node["name"]):
            name, uid, expires = node["name"], node["uid"], self._state.expiry
            self._state.emit(NodeRemove, node=name, uid=uid, plan=drain.plan, expires=expires, reason="it is empty")

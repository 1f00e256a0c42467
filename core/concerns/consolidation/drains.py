"""Carries out the plan for one node. Safety comes from cordoning first and checking again, not from the revision.

cordoning --taint seen--> settling --recheck--> evicting --empty--> removing --> gone, or drained
    '-------------------------'---------------------'--> uncordon, on a failed check or a time-out
"""

from collections import Counter
from collections.abc import Callable

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.concerns.consolidation.attachments import still_attached
from deadreckon.core.concerns.consolidation.demand import needed_by_pending
from deadreckon.core.concerns.consolidation.displacement import DRAINING, Displacer, is_held, taint_of
from deadreckon.core.concerns.consolidation.evictions import Evictions, has_arrived
from deadreckon.core.concerns.consolidation.moves import Moves
from deadreckon.core.concerns.consolidation.pacing import EvictionPacing
from deadreckon.core.concerns.consolidation.planner import Planner
from deadreckon.core.concerns.consolidation.pools.budgets import closed_by_budget
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.concerns.consolidation.rests import Rests
from deadreckon.core.concerns.consolidation.windows import outside_window
from deadreckon.core.concerns.consolidation.workloads import workload_of
from deadreckon.core.inventory.pods import FINISHED, PodInfo
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.consolidation import (
    Cause,
    DrainReason,
    DrainRow,
    EvictionRow,
    NodeCordon,
    NodeRemove,
    NodeUncordon,
)
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact

DRAIN = Timer("drain", 160, live_only=True)

_TIMED_OUT = Reason("TimedOut", "not finished within {seconds:g} s")
_STALLED = Reason("TimedOut", "no progress for {seconds:g} s")
_CAME_BACK = Reason("PodCameBack", "{pod} was placed on it in spite of its taint")
_WINDOW_CLOSED = Reason("WindowClosed", "the window for {reason} nodes has closed")
_CALLED_OFF = Reason("CalledOff", "it is no longer to be consolidated")
_UNTAINTED = Reason("TaintRemoved", "its taint was removed")
_STRAY_TAINT = Reason("StrayTaint", "no plan accounts for its taint")
_LEAVING = Reason("PodLeaving", "{pod} has been told to go, and is still there")
_DETACHING = Reason("VolumesAttached", "{volumes} must detach first, for up to {left} more")
_INTERRUPTED = "its machine is about to be taken away"
_PAST_RETURN = ("removing", "drained")


class Drains(Listener):
    def __init__(
        self,
        context: Context,
        planner: Planner,
        moves: Moves,
        evictions: Evictions,
        pacing: EvictionPacing,
        rests: Rests,
        pool_nodes: PoolNodes,
    ) -> None:
        self._state = state = context.state
        self._context, self._concerns = context, context.concerns
        self._planner = planner
        self._moves = moves
        self._evictions = evictions
        self._pacing = pacing
        self._rests = rests
        self._pool_nodes = pool_nodes
        evictions.on_recovery = self._workload_recovered
        self._displacer = Displacer(context, planner, moves, evictions, pacing, rests)
        self.rows = self._displacer.rows
        for name in state.nodes:
            if self._displacer.is_closed(name):
                state.ledger.set_closed(name, DRAINING, True)

    def count(self, *stages: str) -> int:
        return sum(drain.stage in stages for drain in self.rows.values())

    def reason_for(self, name: str) -> DrainReason:
        drain = self.rows.get(name)
        has_pods = (drain and drain.leaving) or any(pod.is_movable for pod in self._state.pods.on(name))
        return "underused" if has_pods else "empty"

    def under_way(self) -> Counter[DrainReason]:
        return Counter(self.reason_for(name) for name, drain in self.rows.items() if drain.stage != "drained")

    def waits(self, name: str) -> list[Reason]:
        """What a drain under way waits for."""
        state, drain = self._state, self.rows[name]
        if drain.stage != "evicting":
            return []
        if drain.emptied_at is not None:
            volumes = words.listed(still_attached(state, state.nodes[name]))
            return [_DETACHING.about(volumes=volumes, left=words.duration(self._deadline(drain) - state.now))]
        going = (pod for pod in state.pods.on(name) if not (pod.resident or is_held(pod, drain)))
        if drain.cause == "interrupted":
            return sorted((_LEAVING.about(pod=pod.full_name) for pod in going), key=str)
        held = self._pacing.waits(self._planner.movable(name), drain.leaving).values()
        return [*filter(None, held), *sorted((_LEAVING.about(pod=pod.full_name) for pod in going), key=str)]

    def budgets(self) -> Budgets:
        return self._displacer.budgets()

    def begin(self, name: str, targets: dict[str, str], cause: Cause | None = None, because: str = "") -> None:
        state = self._state
        plan = f"{state.cluster.offset}-{len(state.commands)}"
        drain = self.rows.put(name, DrainRow(plan, state.nodes[name]["uid"], state.now, cause=cause))
        self._displacer.keep_space(targets)
        self._displacer.mark(name)
        self._cordon(name, drain, because or (f"its {len(targets)} pod(s) fit elsewhere" if targets else "it is empty"))
        self._arm(name, drain)

    def keep_space(self, targets: dict[str, str]) -> None:
        self._displacer.keep_space(targets)

    def evacuate(self, name: str, lost_at: int) -> None:
        """Its machine is about to be taken away. A drain under way becomes this one."""
        if name not in self.rows:
            self.begin(name, {}, "interrupted", _INTERRUPTED)
        drain = self.rows[name]
        if (drain.cause != "interrupted" or drain.stage == "cordoning") and drain.stage not in _PAST_RETURN:
            drain.cause, drain.stage, drain.progressed_at = "interrupted", "evicting", lost_at
            drain.workloads, drain.returned, drain.emptied_at = [], "", None
            self.rows.touch(name)
            self._look_again(name)

    @override
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        if pod.node in self._state.ledger.closed or (before and before.get("node", pod.node) != pod.node):
            self._concerns.tell(Listener.drain_changed, pod, self._displacer.stage_of(pod))
            self._look_again(pod.node)
        if (drain := self.rows.get(pod.node)) and has_arrived(pod, before) and self._has_returned(pod, drain):
            drain.returned = pod.full_name
            self.rows.touch(pod.node)
        if pod.finished:
            self._count_departure(pod, before)
        elif self.rows and "ready" in pod.fact and not (before and "ready" in before):
            workload = workload_of(pod.fact)
            for name in sorted(name for name, drain in self.rows.items() if workload in drain.workloads):
                self._look_again(name)

    @override
    @skips_plain_pods(unless=lambda self: self.rows)
    def pod_ended(self, pod: PodInfo) -> None:
        self._look_again(pod.node)
        self._count_departure(pod, pod.fact)

    def _has_returned(self, pod: PodInfo, drain: DrainRow) -> bool:
        """Evicting it could go on for ever. Any pod counts once the node is empty, since nothing more is evicted."""
        is_too_late = drain.stage == "removing" and self._state.logic.drains_with_care
        return not pod.resident and (is_too_late or workload_of(pod.fact) in drain.workloads)

    def _look_again(self, name: str) -> None:
        if name in self.rows:
            self._state.schedule_now(DRAIN, name)

    def _count_departure(self, pod: PodInfo, before: PodFact | None) -> None:
        drain, was_there = self.rows.get(pod.node), before and before["phase"] not in FINISHED
        if drain and was_there and pod.uid in drain.leaving and self._state.logic.drains_with_care:
            self._displacer.note_progress(pod.node)

    def _waiting(self, is_affected: Callable[[list[PodInfo]], bool]) -> list[str]:
        """The drains that have yet to evict such pods."""
        on, evicting = self._state.pods.on, ((name, row) for name, row in self.rows.items() if row.stage == "evicting")
        held = ((name, [pod for pod in on(name) if is_held(pod, drain)]) for name, drain in evicting)
        return sorted(name for name, pods in held if is_affected(pods))

    def _workload_recovered(self, eviction: EvictionRow) -> None:
        """A drain that queues behind another makes progress with it."""
        budgets = Budgets(self._state, ())
        for name in self._waiting(lambda pods: self._pacing.wait_on(pods, eviction, budgets)):
            self._look_again(name)
            if not eviction.preempted:
                self._displacer.note_progress(name)

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind == "PodDisruptionBudget" and self._state.logic.drains_with_care:
            namespace = key.partition("/")[0]
            for name in self._waiting(lambda pods: any(pod.profile.namespace == namespace for pod in pods)):
                self._look_again(name)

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
            self._displacer.mark(name)
        if self._displacer.is_closed(name):
            state.schedule_now(DRAIN, name)

    @override
    def policy_changed(self) -> None:
        for name in sorted(self._state.ledger.closed):
            self._state.schedule_now(DRAIN, name)

    @override
    def pool_changed(self, name: str) -> None:
        for node in sorted(node for node, drain in self.rows.items() if drain.cause):
            self._look_again(node)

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
        self._displacer.mark(name)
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
        # The actuator orders an uncordon against a removal, and marks the node before it removes anything.
        if drain.returned and not node["drained"]:
            self._give_up(node, drain, _CAME_BACK.about(pod=drain.returned))
        elif drain.stage in _PAST_RETURN:
            self._finish(node, drain)
        elif obstacle := self._proceed(node, drain):
            self._give_up(node, drain, obstacle)
        if name in self.rows:
            self._arm(name, drain)

    def _give_up(self, node: NodeFact, drain: DrainRow, obstacle: Reason) -> None:
        state, name = self._state, node["name"]
        told = map(state.pods.get, drain.leaving)
        has_disrupted = bool(drain.returned) or any(pod is None or pod.terminating or pod.finished for pod in told)
        is_by_policy = obstacle.code in (_CALLED_OFF.code, _WINDOW_CLOSED.code)
        self._end(name)
        self._rests.rest(name)
        self._uncordon(node, drain.plan, obstacle)
        if state.logic.drains_with_care and (has_disrupted or obstacle.code == _STALLED.code) and not is_by_policy:
            self._rests.back_off(node, obstacle, has_disrupted)

    def _deadline(self, drain: DrainRow) -> int:
        policy = self._state.policy.consolidation
        if drain.emptied_at is not None:
            return drain.emptied_at + span(policy.detach_seconds)
        return max(drain.started_at, drain.progressed_at) + span(policy.timeout_seconds)

    def _arm(self, name: str, drain: DrainRow) -> None:
        policy = self._state.policy
        wait = policy.consolidation.recheck_seconds if drain.stage == "settling" else policy.commands.repeat_seconds
        due_at = drain.acted_at + span(wait)
        if drain.stage not in _PAST_RETURN:
            due_at = min(due_at, self._deadline(drain))
        if drain.stage != "drained":
            self._state.timers.set(DRAIN, name, due_at)

    def _proceed(self, node: NodeFact, drain: DrainRow) -> Reason | None:
        """Returns why the plan must be given up, if it must."""
        state, name, policy = self._state, node["name"], self._state.policy.consolidation
        if not self._is_empty(name):
            drain.emptied_at = None
        if state.now >= self._deadline(drain) and drain.emptied_at is None:
            return (_STALLED if state.logic.drains_with_care else _TIMED_OUT).about(seconds=policy.timeout_seconds)
        if drain.cause == "interrupted":
            return self._hurry(node, drain)
        if policy.dry_run or not policy.enabled or not self._is_still_wanted(node, drain):
            return _CALLED_OFF
        has_more_to_do = drain.stage != "evicting" or any(pod.is_movable for pod in state.pods.on(name))
        if has_more_to_do and outside_window(state, reason := self.reason_for(name)):
            return _WINDOW_CLOSED.about(reason=reason)
        if has_more_to_do and drain.cause and closed_by_budget(state, self._pool_nodes.terms(name), drain.cause):
            return _WINDOW_CLOSED.about(reason=drain.cause)
        is_tainted = taint_of(node) in (drain.plan, "")
        if drain.stage == "cordoning":
            if not is_tainted:
                if self._displacer.is_due(drain):
                    self._cordon(name, drain, "its taint is not yet seen")
                return None
            drain.stage, drain.acted_at = "settling", state.now
        if not is_tainted:
            return _UNTAINTED
        if drain.stage == "settling" and state.now < drain.acted_at + span(policy.recheck_seconds):
            return None
        if blockers := self._planner.blockers(name):
            return blockers[0]
        drained_from = drain.started_at + state.cluster.stood_still if drain.leaving else None
        if needed := needed_by_pending(self._context, name, self._moves.kept.values(), drained_from):
            return needed
        evict = self._displacer.evict_in_turn if state.logic.drains_with_care else self._displacer.evict_all
        if obstacle := evict(name, drain, self._planner.movable(name)):
            return obstacle
        if self._is_empty(name):
            self._remove_once_detached(node, drain)
        return None

    def _hurry(self, node: NodeFact, drain: DrainRow) -> Reason | None:
        """The actuator applies a node's commands in order, so evictions need not wait for the taint to be seen."""
        name, is_due = node["name"], self._displacer.is_due(drain)
        if name not in self._pool_nodes.pool_of or self._pool_nodes.is_dry(name):
            return _CALLED_OFF
        if is_due:
            drain.acted_at = self._state.now
            if taint_of(node) is None:
                self._cordon(name, drain, _INTERRUPTED)
        drain.plan = taint_of(node) or drain.plan
        self._displacer.evict_at_once(name, drain, is_due)
        if self._is_empty(name) and taint_of(node) is not None and not self._planner.blockers(name):
            self._remove_once_detached(node, drain)
        elif drain.emptied_at is not None:
            drain.emptied_at = None
        return None

    def _is_still_wanted(self, node: NodeFact, drain: DrainRow) -> bool:
        nodes, name = self._pool_nodes, node["name"]
        if name not in nodes.pool_of:
            return node["labels"].get(names.CONSOLIDATE) == "true" and not drain.cause
        return not (nodes.is_dry(name) or nodes.forbids(name, drain.cause or self.reason_for(name)))

    def _remove_once_detached(self, node: NodeFact, drain: DrainRow) -> None:
        """A volume on a machine that has gone takes minutes longer to reach the pod's replacement."""
        if still_attached(self._state, node):
            if drain.emptied_at is None:
                drain.emptied_at = self._state.now
            if self._state.now < self._deadline(drain):
                return
        drain.stage = "removing"
        self._remove(node, drain)

    def _is_empty(self, name: str) -> bool:
        return all(pod.resident for pod in self._state.pods.on(name))

    def _finish(self, node: NodeFact, drain: DrainRow) -> None:
        if node["drained"] == "true" and drain.stage != "drained":
            drain.stage = "drained"
            self._state.revise()
        if taint_of(node) is None:
            # Someone put the node back in service.
            self._end(node["name"])
            self._rests.rest(node["name"])
        elif drain.stage == "removing" and self._displacer.is_due(drain):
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
            machine = self._pool_nodes.machine_of(name)
            self._state.emit(
                NodeRemove, node=name, uid=uid, plan=drain.plan, expires=expires, **machine, reason="it is empty"
            )

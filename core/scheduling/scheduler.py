"""Serves the queue: each pod is assumed, reserved, nominated or told why it stays pending."""

from collections.abc import Callable

from deadreckon.core.concerns.consolidation.moves import Moves, load_key
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.launches.slots import Launches
from deadreckon.core.concerns.permits.permits import Permits
from deadreckon.core.inventory.pods import Pod
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.placer import Diagnosis
from deadreckon.core.scheduling.assumptions import Assumptions
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.preemption import Preemption
from deadreckon.schemas.stored.rows import Scheduling

# What a search for victims costs of a live step's allowance, in placements.
_PREEMPTION_COST = 128
_NOMINEE_CHECKS = 4096


class Scheduler:
    def __init__(
        self, state: State, assumptions: Assumptions, permits: Permits, launches: Launches, rooms: Rooms, moves: Moves
    ) -> None:
        self._state = state
        self._assumptions = assumptions
        self._permits = permits
        self._launches = launches
        self._rooms = rooms
        self._moves = moves
        self._preemption = Preemption(state, self._may_evict, launches.lingering)
        self._last_diagnosis: tuple[Profile, int, Diagnosis] | None = None
        # For `why`: called with the pod, its node or None, and the reason, while the model is as the decision saw it.
        self.tracer: Callable[[Pod, str | None, str], None] | None = None

    def forget_diagnosis(self) -> None:
        """Events may have changed what the ledger's version does not cover, such as volumes."""
        self._last_diagnosis = None

    def place(self, pod: Pod) -> int:
        """Returns the work done, in placements."""
        state, scheduling = self._state, pod.scheduling
        assert scheduling
        if self._permits.turns_away(pod):
            return 1
        move = None if scheduling.target else self._moves.claimable_by(pod)
        if scheduling.target or move:
            with state.ledger.without([load_key(move) if move else pod.uid]):
                node, reason = self._choose(pod, self._moves.rows[move].target if move else scheduling.target)
                diagnosis = None if node else self._diagnose(pod.profile)
        else:
            node, reason = self._choose(pod, "")
            diagnosis = None if node else self._diagnose(pod.profile)
        if diagnosis:
            return self._not_placed(pod, scheduling, diagnosis)
        assert node
        if move:
            self._moves.drop(move)
        if scheduling.target:
            # Once assumed it is a possible victim, which a reserved pod is not.
            state.queue.space_freed(node)
        if self._permits.is_cleared(pod):
            self._assumptions.assume(pod, node, reason)
        else:
            self._permits.reserve(pod, node)
        return 1

    def _choose(self, pod: Pod, kept: str) -> tuple[str | None, str]:
        state = self._state
        strategy = state.policy.placement.strategy
        node: str | None
        if kept and state.placer.fits(pod.profile, kept):
            node, reason = kept, "room was kept for it here"
        else:
            node, reason = state.placer.best(pod.profile, strategy), f"best fit ({strategy})"
        if self.tracer:
            self.tracer(pod, node, reason)
        return node, reason

    def _diagnose(self, profile: Profile) -> Diagnosis:
        """A burst of replicas that do not fit is diagnosed once."""
        version = self._state.ledger.version
        if self._last_diagnosis is None or self._last_diagnosis[:2] != (profile, version):
            self._last_diagnosis = profile, version, self._state.placer.diagnose(profile)
        return self._last_diagnosis[2]

    def _not_placed(self, pod: Pod, scheduling: Scheduling, diagnosis: Diagnosis) -> int:
        state = self._state
        if self._victims_remain(scheduling):
            self._nominate(pod, scheduling.target)
            return 1
        may_preempt = bool(diagnosis.wants_room or diagnosis.tags) and self._preemption.is_possible(pod)
        if may_preempt and self._permits.is_cleared(pod) and self._preempt(pod, diagnosis):
            return _PREEMPTION_COST
        if scheduling.stage != "stuck":
            self._assumptions.move(pod, "stuck")
        for waiting in (pod, *state.queue.sleep(pod.profile, diagnosis)):
            self._explain(waiting, diagnosis)
        return _PREEMPTION_COST if may_preempt else 1

    def _explain(self, pod: Pod, diagnosis: Diagnosis, nominated: str = "") -> None:
        assert pod.scheduling
        message = diagnosis.message + (f" Waiting for lower-priority pods to leave {nominated}." if nominated else "")
        if message != pod.scheduling.message:
            pod.scheduling.message = message
            self._state.pods.touch(pod)
            data = {**pod.reference(), "message": message, "code": diagnosis.code}
            self._state.emit(
                "pod.unschedulable", {**data, "nominated": nominated} if nominated else data, "no node fits"
            )

    def _may_evict(self, pod: Pod) -> bool:
        is_placed = pod.scheduling is None or pod.scheduling.stage in ("assumed", "nominated")
        return is_placed and not pod.resident and not self._rooms.protection(pod)

    def _doomed(self) -> set[str]:
        pods = self._state.pods
        waiting = (pods[uid].scheduling for uids in self._assumptions.nominees.values() for uid in uids)
        return {victim for scheduling in waiting if scheduling for victim in scheduling.victims if victim in pods}

    def _budgets(self, doomed: set[str]) -> Budgets:
        pods = self._state.pods
        return Budgets(self._state, (pods[uid].profile for uid in doomed if not pods[uid].terminating))

    def _preempt(self, pod: Pod, diagnosis: Diagnosis) -> bool:
        state, doomed = self._state, self._doomed()
        with state.ledger.without([pod.uid]):
            choice = self._preemption.choose(pod, doomed, self._budgets(doomed))
        if choice is None:
            return False
        # A lower nominee has nothing to evict: it only loses its place.
        displaced = [uid for uid in choice.victims if uid in self._assumptions.nominees.get(choice.node, ())]
        victims = [uid for uid in choice.victims if uid not in displaced]
        self._evict(pod, victims, doomed)
        for uid in displaced:
            self._assumptions.move(state.pods[uid], "queued")
        scheduling = self._assumptions.move(pod, "nominated", choice.node)
        scheduling.victims, scheduling.evicted_at = sorted([*victims, *choice.leaving]), state.now
        self._nominate(pod, choice.node)
        self._explain(pod, diagnosis, choice.node)
        return True

    def _evict(self, preemptor: Pod, uids: list[str], doomed: set[str]) -> None:
        state = self._state
        victims = [state.pods[uid] for uid in uids]
        refusals = self._budgets(doomed - set(uids)).refusals(victim.profile for victim in victims)
        for victim, refusal in zip(victims, refusals, strict=True):
            data = {**victim.reference(), "node": state.ledger.loads[victim.uid][1], "preemptor": preemptor.full_name}
            state.emit_expiring("pod.evict", {**data, "force": bool(refusal)}, f"preempted by {preemptor.full_name}")
            self._rooms.evicted(victim)

    def _remaining_victims(self, scheduling: Scheduling) -> list[Pod]:
        loads = self._state.ledger.usage(scheduling.target).loads
        victims = (self._state.pods[uid] for uid in scheduling.victims if uid in loads)
        return [victim for victim in victims if victim.terminating or self._may_evict(victim)]

    def _victims_remain(self, scheduling: Scheduling) -> bool:
        state, node = self._state, scheduling.target
        if not scheduling.victims or node not in state.nodes or node in state.ledger.closed:
            return False
        # A victim's VM keeps its slot for a while after the pod has gone.
        return bool(self._remaining_victims(scheduling)) or bool(self._launches.lingering(node))

    def _nominate(self, pod: Pod, node: str) -> None:
        state = self._state
        scheduling = self._assumptions.move(pod, "nominated", node)
        repeat = span(state.policy.commands.repeat_seconds)
        if state.now >= scheduling.evicted_at + repeat:
            scheduling.evicted_at = state.now
            unmoved = [victim.uid for victim in self._remaining_victims(scheduling) if not victim.terminating]
            self._evict(pod, unmoved, self._doomed())
        state.timers.set(Timer.NOMINATION, pod.uid, scheduling.evicted_at + repeat)

    def wake_helped(self) -> None:
        """Wake whoever the latest changes could help."""
        state, nominees = self._state, self._assumptions.nominees
        freed = state.queue.wake_helped()
        if not (freed and nominees):
            return
        # Beyond this many pairs, room elsewhere is found when a nominee's timer next fires.
        elsewhere = freed & state.nodes.keys() if len(freed) * len(nominees) <= _NOMINEE_CHECKS else ()
        for node, uid in sorted((node, uid) for node, uids in nominees.items() for uid in uids):
            if node in freed or any(state.ledger.has_space(other, state.pods[uid].profile) for other in elsewhere):
                self._assumptions.retry(uid)

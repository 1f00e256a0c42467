"""Serves the queue: each pod is assumed, reserved, nominated or told why it stays pending."""

from collections.abc import Callable

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.placement.placer import Diagnosis
from deadreckon.core.scheduling.assumptions import NOMINATION
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.preemption import Preemption
from deadreckon.schemas.commands import PodEvict, PodUnschedulable
from deadreckon.schemas.stored.rows import Scheduling

SPACE_WAS_KEPT = Reason("SpaceWasKept", "room was kept for it here")
_BEST_FIT = {"spread": Reason("BestFit", "best fit (spread)"), "pack": Reason("BestFit", "best fit (pack)")}

# What a search for victims costs of a live step's allowance, in placements.
_PREEMPTION_COST = 128
_NOMINEE_CHECKS = 4096


class Scheduler:
    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context
        self._preemption = Preemption(context)
        self._last_diagnosis: tuple[Profile, int, Diagnosis] | None = None
        # For `why`: called with the pod, its node or None, and the reason, while the model is as the decision saw it.
        self.tracer: Callable[[PodInfo, str | None, Reason], None] | None = None

    def forget_diagnosis(self) -> None:
        """Events may have changed what the ledger's version does not cover, such as volumes."""
        self._last_diagnosis = None

    def place(self, pod: PodInfo) -> int:
        """Returns the work done, in placements."""
        state, scheduling = self._state, pod.scheduling
        assert scheduling
        if self._concerns.ask(Concern.turns_away, pod):
            return 1
        kept = pod if scheduling.target else self._concerns.ask(Concern.space_kept_for, pod)
        if kept:
            kept_on = state.ledger.loads[kept][1]
            with state.ledger.trial(without=[kept]):
                node, reason = self._choose(pod, kept_on)
                diagnosis = None if node else self._diagnose(pod.profile)
        else:
            node, reason = self._choose(pod, "")
            diagnosis = None if node else self._diagnose(pod.profile)
        if diagnosis:
            return self._not_placed(pod, scheduling, diagnosis)
        assert node
        if kept is pod:
            # Once assumed it is a possible victim, which a reserved pod is not.
            state.queue.space_freed(node)
        elif kept:
            self._concerns.tell(Listener.space_claimed, kept)
        if holder := self._concerns.who(Concern.placement_hold, pod):
            holder.hold(pod, node)
        else:
            self._assumptions.assume(pod, node, str(reason))
        return 1

    def _choose(self, pod: PodInfo, kept_on: str) -> tuple[str | None, Reason]:
        state = self._state
        strategy = state.policy.placement.strategy
        node: str | None
        if kept_on and state.placer.fits(pod.profile, kept_on):
            node, reason = kept_on, SPACE_WAS_KEPT
        else:
            node, reason = state.placer.best(pod.profile, strategy), _BEST_FIT[strategy]
        if self.tracer:
            self.tracer(pod, node, reason)
        return node, reason

    def _diagnose(self, profile: Profile) -> Diagnosis:
        """A burst of replicas that do not fit is diagnosed once."""
        version = self._state.ledger.version
        if self._last_diagnosis is None or self._last_diagnosis[:2] != (profile, version):
            self._last_diagnosis = profile, version, self._state.placer.diagnose(profile)
        return self._last_diagnosis[2]

    def _not_placed(self, pod: PodInfo, scheduling: Scheduling, diagnosis: Diagnosis) -> int:
        state = self._state
        if self._victims_remain(scheduling):
            self._nominate(pod, scheduling.target)
            return 1
        may_preempt = bool(diagnosis.wants_space or diagnosis.tags) and self._preemption.is_possible(pod)
        if may_preempt and not self._concerns.ask(Concern.placement_hold, pod) and self._preempt(pod, diagnosis):
            return _PREEMPTION_COST
        if scheduling.stage != "stuck":
            self._assumptions.move(pod, "stuck")
        for waiting in (pod, *state.queue.sleep(pod.profile, diagnosis)):
            self._explain(waiting, diagnosis)
        return _PREEMPTION_COST if may_preempt else 1

    def _explain(self, pod: PodInfo, diagnosis: Diagnosis, nominated: str = "") -> None:
        assert pod.scheduling
        message = diagnosis.message + (f" Waiting for lower-priority pods to leave {nominated}." if nominated else "")
        if message != pod.scheduling.message:
            pod.scheduling.message = message
            self._state.pods.touch(pod)
            self._state.emit(
                PodUnschedulable,
                **pod.reference(),
                message=message,
                code=diagnosis.code,
                nominated=nominated or None,
                reason="no node fits",
            )

    def _doomed(self) -> set[str]:
        pods = self._state.pods
        waiting = (pods[uid].scheduling for uids in self._assumptions.nominees.values() for uid in uids)
        return {victim for scheduling in waiting if scheduling for victim in scheduling.victims if victim in pods}

    def _budgets(self, doomed: set[str]) -> Budgets:
        pods = self._state.pods
        victims = [pods[uid].profile for uid in doomed if not pods[uid].terminating]
        return Budgets(self._state, [*victims, *(self._concerns.ask(Concern.budgets_spent) or ())])

    def _preempt(self, pod: PodInfo, diagnosis: Diagnosis) -> bool:
        state, doomed = self._state, self._doomed()
        with state.ledger.trial(without=[pod]):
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

    def _evict(self, preemptor: PodInfo, uids: list[str], doomed: set[str]) -> None:
        state = self._state
        victims = [state.pods[uid] for uid in uids]
        refusals = self._budgets(doomed - set(uids)).refusals(victim.profile for victim in victims)
        for victim, refusal in zip(victims, refusals, strict=True):
            node, cause = victim.charged_node, preemptor.full_name
            state.emit(
                PodEvict,
                **victim.reference(),
                node=node,
                preemptor=cause,
                force=bool(refusal),
                expires=state.expiry,
                reason=f"preempted by {cause}",
            )
            self._concerns.tell(Listener.pod_preempted, victim)

    def _remaining_victims(self, scheduling: Scheduling) -> list[PodInfo]:
        known = filter(None, map(self._state.pods.get, scheduling.victims))
        victims = (victim for victim in known if victim.charged_node == scheduling.target)
        return [victim for victim in victims if victim.terminating or self._preemption.may_evict(victim)]

    def _victims_remain(self, scheduling: Scheduling) -> bool:
        state, node = self._state, scheduling.target
        if not scheduling.victims or node not in state.nodes or node in state.ledger.closed:
            return False
        # A victim's VM keeps its slot for a while after the pod has gone.
        return bool(self._remaining_victims(scheduling) or self._concerns.ask(Concern.slots_outliving_pods, node))

    def _nominate(self, pod: PodInfo, node: str) -> None:
        state = self._state
        scheduling = self._assumptions.move(pod, "nominated", node)
        repeat = span(state.policy.commands.repeat_seconds)
        if state.now >= scheduling.evicted_at + repeat:
            scheduling.evicted_at = state.now
            unmoved = [victim.uid for victim in self._remaining_victims(scheduling) if not victim.terminating]
            self._evict(pod, unmoved, self._doomed())
        state.timers.set(NOMINATION, pod.uid, scheduling.evicted_at + repeat)

    def wake_helped(self) -> None:
        """Wake whoever the latest changes could help."""
        state, nominees = self._state, self._assumptions.nominees
        freed = state.queue.wake_helped()
        if not (freed and nominees):
            return
        # Beyond this many pairs, space elsewhere is found when a nominee's timer next fires.
        elsewhere = freed & state.nodes.keys() if len(freed) * len(nominees) <= _NOMINEE_CHECKS else ()
        for node, uid in sorted((node, uid) for node, uids in nominees.items() for uid in uids):
            if node in freed or any(state.ledger.has_space(other, state.pods[uid].profile) for other in elsewhere):
                self._assumptions.retry(uid)

"""Serves the queue: each pod is assumed, reserved, nominated or told why it stays pending."""

from collections.abc import Callable, Iterator

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import span
from deadreckon.core.placement.placer import Diagnosis
from deadreckon.core.scheduling.assumptions import NOMINATION
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.nominations import Nominations, Progress
from deadreckon.core.scheduling.preemption import Choice, Preemption
from deadreckon.core.scheduling.preparations import Preparations, Seat
from deadreckon.schemas.commands import PodEvict, PodUnschedulable
from deadreckon.schemas.stored.rows import Scheduling

SPACE_WAS_KEPT = Reason("SpaceWasKept", "room was kept for it here")
_BEST_FIT = {"spread": Reason("BestFit", "best fit (spread)"), "pack": Reason("BestFit", "best fit (pack)")}

# What a search for victims costs of a live step's allowance, in placements.
_PREEMPTION_COST = 128
# Judging a pod against the space that is kept for it takes trials.
_KEPT_SPACE_COST = 3
_NOMINEE_CHECKS = 4096


class Scheduler:
    def __init__(self, context: Context) -> None:
        self._state, self._assumptions, self._concerns = context
        self._preemption = Preemption(context)
        self._nominations = context.concerns.get(Nominations)
        self._preparations = context.concerns.get(Preparations)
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
        if bool(pod.profile.holds) and self._concerns.ask(Concern.is_outranked, pod):
            return 1
        if pod.profile.gang and (work := self._concerns.ask(Concern.places_member, pod)):
            return work
        if self._concerns.ask_about(Concern.turns_away, pod):
            return 1
        kept = pod if scheduling.target else self._concerns.ask_about(Concern.space_kept_for, pod)
        if kept:
            kept_on = state.ledger.loads[kept][1]
            with state.ledger.trial(without=[kept]):
                node, reason, holds = self._choose(pod, kept_on)
                diagnosis = None if node else self._diagnose(pod.profile)
            if diagnosis and kept is not pod and (found := self._among_running(pod, kept)):
                (kept, node, reason, holds), diagnosis = found, None
        else:
            node, reason, holds = self._choose(pod, "")
            diagnosis = None if node else self._diagnose(pod.profile)
        work = _KEPT_SPACE_COST if kept and kept is not pod and state.logic.buys_nodes else 1
        if diagnosis:
            return max(self._not_placed(pod, scheduling, diagnosis, kept), work)
        assert node
        if self._nominations.attempts:
            self._nominations.placed(pod, node)
        if kept is pod:
            # Once assumed it is a possible victim, which a reserved pod is not.
            state.queue.space_freed(node)
        elif kept:
            self._concerns.tell(Listener.space_claimed, kept)
        if holder := self._concerns.who(Concern.placement_hold, pod):
            holder.hold(pod, node)
            if holds and scheduling.target == node:
                self._assumptions.move(pod, scheduling.stage, node, holds)
        elif pod.profile.holds:
            self._preparations.begin([Seat(pod, node, holds, str(reason))])
        else:
            self._assumptions.assume(pod, node, str(reason))
        return work

    def _among_running(
        self, pod: PodInfo, kept: ChargeOwner
    ) -> tuple[ChargeOwner, str, Reason, tuple[Thing, ...]] | None:
        """A spread counts a pod that has yet to move twice, where it runs and where it will. Only the first is real."""
        ledger, alike = self._state.ledger, self._concerns.ask(Concern.spaces_like, pod, kept)
        places = {space: ledger.loads[space][1] for space in (kept, *alike)} if alike else {}
        with ledger.trial(without=places):
            for space, kept_on in places.items():
                if self._state.placer.fits(pod.profile, kept_on):
                    node, reason, holds = self._choose(pod, kept_on)
                    if node == kept_on:
                        return space, kept_on, reason, holds
        return None

    def _choose(self, pod: PodInfo, kept_on: str) -> tuple[str | None, Reason, tuple[Thing, ...]]:
        state = self._state
        strategy = state.policy.placement.strategy_of(pod.profile.scheduler)
        node: str | None
        if kept_on and kept_on not in state.ledger.offered_last and state.placer.fits(pod.profile, kept_on, True):
            node, reason = kept_on, SPACE_WAS_KEPT
        else:
            node, reason = state.placer.best(pod.profile, strategy), _BEST_FIT[strategy]
        if self.tracer:
            self.tracer(pod, node, reason)
        return node, reason, state.placer.takes(pod.profile, node) if node and pod.profile.holds else ()

    def _diagnose(self, profile: Profile) -> Diagnosis:
        """A burst of replicas that do not fit is diagnosed once."""
        version = self._state.ledger.version
        if self._last_diagnosis is None or self._last_diagnosis[:2] != (profile, version):
            self._last_diagnosis = profile, version, self._state.placer.diagnose(profile)
        return self._last_diagnosis[2]

    def _not_placed(self, pod: PodInfo, scheduling: Scheduling, diagnosis: Diagnosis, kept: ChargeOwner | None) -> int:
        state, progress = self._state, self._progress(pod, scheduling)
        if progress == "waiting":
            self._nominate(pod, scheduling.target)
            return 1
        may_preempt = bool(diagnosis.wants_space or diagnosis.tags) and self._preemption.is_possible(pod)
        if may_preempt and not (
            self._concerns.ask(Concern.placement_hold, pod) or self._nominations.failures.hold(pod)
        ):
            # Space that was kept for the pod is no obstacle to it, and its nomination takes that space's place.
            kept = kept if state.logic.preempts_with_care and kept is not pod else None
            if choice := self._find_victims(pod, kept, scheduling.target if progress == "fenced" else ""):
                if kept:
                    self._concerns.tell(Listener.space_claimed, kept)
                self._preempt(pod, choice)
                self._explain(pod, diagnosis, choice.node)
                return _PREEMPTION_COST
        if is_first_time := scheduling.stage != "stuck":
            self._assumptions.move(pod, "stuck")
        self._concerns.tell(Listener.pod_unplaced, pod, is_first_time)
        behind = state.queue.sleep(pod.profile, diagnosis)
        # Each node of a plan that joins would rewrite the message of every pod that waits for another.
        for waiting in (pod,) if kept and state.logic.buys_nodes else (pod, *behind):
            self._explain(waiting, diagnosis)
        return _PREEMPTION_COST if may_preempt else 1

    def _progress(self, pod: PodInfo, scheduling: Scheduling) -> Progress:
        if self._state.logic.preempts_with_care:
            return self._nominations.review(pod, self._yet_to_leave(scheduling))
        return "waiting" if self._victims_remain(scheduling) else "over"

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
        return Budgets(self._state, self._spoken_for(doomed))

    def _spoken_for(self, doomed: set[str]) -> Iterator[Profile]:
        """Lazily, since a cluster without budgets never asks."""
        pods = self._state.pods
        yield from (pods[uid].profile for uid in doomed if not pods[uid].terminating)
        yield from self._concerns.ask(Concern.budgets_spent) or ()

    def _find_victims(self, pod: PodInfo, kept: ChargeOwner | None, fenced: str) -> Choice | None:
        """On the node that was fenced for it they are chosen afresh, since pods may have come and gone meanwhile."""
        doomed = self._doomed()
        budgets = self._budgets(doomed)
        with self._state.ledger.trial(without=[pod, kept] if kept else [pod]):
            choice = self._preemption.best_of([fenced], pod, doomed, budgets) if fenced else None
            return choice or self._preemption.choose(pod, doomed, budgets)

    def _preempt(self, pod: PodInfo, choice: Choice) -> None:
        state = self._state
        # A lower nominee has nothing to evict: it only loses its place.
        displaced = [uid for uid in choice.victims if uid in self._assumptions.nominees.get(choice.node, ())]
        victims = [uid for uid in choice.victims if uid not in displaced]
        if not state.logic.preempts_with_care or self._nominations.begin(pod, choice.node, victims, choice.leaving):
            self._evict(pod, victims, self._doomed())
        for uid in displaced:
            self._nominations.end(uid)
            self._assumptions.move(state.pods[uid], "queued")
        scheduling = self._assumptions.move(pod, "nominated", choice.node, choice.holds)
        scheduling.victims, scheduling.evicted_at = sorted([*victims, *choice.leaving]), state.now
        self._nominate(pod, choice.node)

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

    def _yet_to_leave(self, scheduling: Scheduling) -> list[str]:
        """The UIDs of its remaining victims, and of ended pods whose VMs or claims keep something there."""
        if not scheduling.victims:
            return []
        stopping = self._concerns.ask(Concern.slots_outliving_pods, scheduling.target) or ()
        lingering = (each.uid for each in self._concerns.ask(Concern.lingering, scheduling.target) or ())
        return [*(victim.uid for victim in self._remaining_victims(scheduling)), *stopping, *lingering]

    def _victims_remain(self, scheduling: Scheduling) -> bool:
        state, node = self._state, scheduling.target
        return node in state.nodes and node not in state.ledger.closed and bool(self._yet_to_leave(scheduling))

    def _nominate(self, pod: PodInfo, node: str) -> None:
        state = self._state
        scheduling = self._assumptions.move(pod, "nominated", node)
        repeat = span(state.policy.commands.repeat_seconds)
        if state.now >= scheduling.evicted_at + repeat:
            scheduling.evicted_at = state.now
            lower = (
                each for each in self._remaining_victims(scheduling) if each.profile.priority < pod.profile.priority
            )
            unmoved = [victim.uid for victim in lower if not victim.terminating]
            if not self._nominations.lacks_fence(pod):
                self._evict(pod, unmoved, self._doomed())
        state.timers.set(NOMINATION, pod.uid, scheduling.evicted_at + repeat)
        if (deadline := self._nominations.next_deadline(pod, self._yet_to_leave(scheduling))) is not None:
            state.timers.no_later_than(NOMINATION, pod.uid, deadline)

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

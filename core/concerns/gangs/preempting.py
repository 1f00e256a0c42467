"""A gang's preemption, from the nomination of all its members until they fit. Each has an attempt like any pod's."""

from deadreckon.core.concerns.gangs.keeping import GANG_RETRY, Keeping
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.victims import VictimPlan, VictimSearch
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context, Listener
from deadreckon.core.kernel.state import span
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.nominations import Nominations
from deadreckon.core.scheduling.preemption import Preemption
from deadreckon.schemas.commands import PodEvict

# Of a running gang's members, in one try.
_MOST_ALONE = 256


class GangPreemption:
    def __init__(self, context: Context, keeping: Keeping) -> None:
        self._state, self._assumptions, self._concerns = context
        self._keeping = keeping
        self._preemption = Preemption(context)
        self.nominations = context.concerns.get(Nominations)

    def is_nominated(self, pod: PodInfo) -> bool:
        attempt = self.nominations.attempts.get(pod.uid)
        return attempt is not None and attempt.node == pod.charged_node

    def unseat(self, pod: PodInfo) -> None:
        self.nominations.end(pod.uid)
        self._assumptions.move(pod, "grouped")

    def proceed(self, request: GangRequest, may_begin: bool) -> bool:
        """The waiting members do not fit. Returns whether any is nominated now; the others have lost their nodes."""
        gang, is_alone = request.gang, request.quorum.is_alone
        nominees = [pod for _, pod in sorted(gang.seated.items()) if self.is_nominated(pod)]
        evicted = {uid for pod in nominees for uid in self.nominations.attempts[pod.uid].evicted}
        if is_alone:
            staying = [pod for pod in nominees if self._waits([pod])]
        else:
            staying = nominees if request.quorum.is_met_by(nominees) and self._waits(nominees) else []
        for uid in sorted(gang.seated.keys() - {pod.uid for pod in staying}):
            if not (is_alone and uid in gang.by_role["reserved"]):
                self.unseat(gang.seated[uid])
                del request.kept[uid], request.kept_on[uid]
        for pod in staying:
            self._assumptions.move(pod, "nominated", pod.charged_node)
        self._repeat(staying)
        if may_begin and (is_alone or not staying) and (plan := self._plan(request, evicted)):
            staying += self._begin(request, plan)
        if staying:
            self._set_timer(request, staying)
        return bool(staying)

    def _remaining(self, pod: PodInfo) -> list[str]:
        """Its victims that still hold space, and ended pods whose VMs or claims keep something there."""
        assert pod.scheduling
        if not (uids := pod.scheduling.victims):
            return []
        there = (each for each in map(self._state.pods.get, uids) if each and each.charged_node == pod.charged_node)
        stopping = self._concerns.ask(Concern.slots_outliving_pods, pod.charged_node) or ()
        lingering = (each.uid for each in self._concerns.ask(Concern.lingering, pod.charged_node) or ())
        return [
            *(each.uid for each in there if each.terminating or self._preemption.may_evict(each)),
            *stopping,
            *lingering,
        ]

    def _waits(self, nominees: list[PodInfo]) -> bool:
        """Whether these may go on waiting. If not, what was evicted in vain is held against their workload."""
        nominations, remaining = self.nominations, [(pod, self._remaining(pod)) for pod in nominees]
        if not any(uids for _, uids in remaining):
            return "waiting" in [
                nominations.review(pod, ()) for pod in nominees if pod.scheduling and pod.scheduling.victims
            ]
        lacks_fence = any(nominations.lacks_fence(pod) for pod, uids in remaining if uids)
        for pod, uids in remaining:
            # Nothing is evicted until every fence is seen.
            is_early = lacks_fence and nominations.attempts[pod.uid].awaits_fence and not nominations.lacks_fence(pod)
            is_lost = not nominations.is_usable(pod, pod.charged_node)
            if (is_lost or (uids and not is_early)) and nominations.review(pod, uids) != "waiting":
                return False
        return True

    def _doomed(self) -> set[str]:
        pods = self._state.pods
        waiting = (pods[uid].scheduling for uids in self._assumptions.nominees.values() for uid in uids)
        return {victim for scheduling in waiting if scheduling for victim in scheduling.victims if victim in pods}

    def _spoken_for(self, doomed: set[str]) -> list[Profile]:
        pods = self._state.pods
        victims = [pods[uid].profile for uid in doomed if uid in pods and not pods[uid].terminating]
        return [*victims, *(self._concerns.ask(Concern.budgets_spent) or ())]

    def _plan(self, request: GangRequest, evicted: set[str]) -> VictimPlan | None:
        if request.terms.never_preempts or not any(self._preemption.is_possible(pod) for pod, _ in request.shapes):
            return None
        unseated = [pod for pod in request.everyone if not pod.charged_node]
        pods = unseated[:_MOST_ALONE] if request.quorum.is_alone else request.essential
        if any(self.nominations.failures.hold(pod) or self._concerns.ask(Concern.placement_hold, pod) for pod in pods):
            return None
        doomed = self._doomed() | evicted
        return VictimSearch(request, self._preemption, doomed).plan(pods, self._spoken_for(doomed))

    def _begin(self, request: GangRequest, plan: VictimPlan) -> list[PodInfo]:
        state, nominations, doomed = self._state, self.nominations, self._doomed()
        choices = plan.choices
        unfenced = {
            uid
            for uid, each in choices.items()
            if nominations.has_foreign([*each.victims, *each.leaving]) and not nominations.fences.is_seen(each.node)
        }
        evictions: list[tuple[PodInfo, str]] = []
        for pod, node, holds, _ in plan.seats:
            choice = choices.get(pod.uid)
            needs_fence = choice is not None and nominations.has_foreign([*choice.victims, *choice.leaving])
            if unfenced and not request.quorum.is_alone and pod.uid not in unfenced:
                # Its victims are chosen afresh once the fences are there.
                choice = None
            # A lower nominee has nothing to evict: it only loses its place.
            displaced = (
                [uid for uid in choice.victims if uid in self._assumptions.nominees.get(node, ())] if choice else []
            )
            victims = [uid for uid in choice.victims if uid not in displaced] if choice else []
            leaving = choice.leaving if choice else []
            if nominations.begin(pod, node, victims, leaving):
                evictions += [(pod, uid) for uid in victims]
            # A fence that is there must stay while the others come, or they would be set by turns for ever.
            nominations.attempts[pod.uid].needs_fence |= needs_fence
            for uid in displaced:
                nominations.end(uid)
                self._assumptions.move(state.pods[uid], "queued")
            scheduling = self._assumptions.move(pod, "nominated", node, holds)
            scheduling.victims, scheduling.evicted_at = sorted([*victims, *leaving]), state.now
        self._evict(evictions, doomed)
        if not request.quorum.is_alone:
            ends_at = state.now + span(state.policy.gangs.reserve_seconds)
            self._keeping.keep(request.gang.key, "places", request.priority, plan.spare, ends_at)
        self._keeping.drop(request.gang.key, "hold")
        return [seat.pod for seat in plan.seats]

    def _repeat(self, nominees: list[PodInfo]) -> None:
        state, evictions = self._state, []
        for pod in nominees:
            assert pod.scheduling
            if state.now < pod.scheduling.evicted_at + span(state.policy.commands.repeat_seconds):
                continue
            pod.scheduling.evicted_at = state.now
            if not (self.nominations.attempts[pod.uid].awaits_fence or self.nominations.lacks_fence(pod)):
                victims = filter(None, map(state.pods.get, self._remaining(pod)))
                lower = (each for each in victims if each.profile.priority < pod.profile.priority)
                evictions += [(pod, each.uid) for each in lower if not each.terminating]
        if evictions:
            self._evict(evictions, self._doomed())

    def _evict(self, evictions: list[tuple[PodInfo, str]], doomed: set[str]) -> None:
        state = self._state
        budgets = Budgets(state, self._spoken_for(doomed - {uid for _, uid in evictions}))
        refusals = budgets.refusals(state.pods[uid].profile for _, uid in evictions)
        for (pod, uid), refusal in zip(evictions, refusals, strict=True):
            victim, reason = state.pods[uid], f"preempted by {pod.full_name}, with its pod group"
            state.emit(
                PodEvict,
                **victim.reference(),
                node=victim.charged_node,
                preemptor=pod.full_name,
                force=bool(refusal),
                expires=state.expiry,
                reason=reason,
            )
            self._concerns.tell(Listener.pod_preempted, victim)

    def _set_timer(self, request: GangRequest, nominees: list[PodInfo]) -> None:
        state, repeat = self._state, span(self._state.policy.commands.repeat_seconds)
        repeats = [pod.scheduling.evicted_at + repeat for pod in nominees if pod.scheduling]
        deadlines = [self.nominations.next_deadline(pod, self._remaining(pod)) for pod in nominees]
        due_at = min(each for each in (*repeats, *deadlines) if each is not None and each > state.now)
        state.timers.no_later_than(GANG_RETRY, request.gang.key, due_at)

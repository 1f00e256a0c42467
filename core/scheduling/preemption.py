"""Which lower-priority pods to evict for one that does not fit."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from deadreckon.core.inventory.charges import Lingering, Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.nominations import Nominations
from deadreckon.schemas.stored.versions import Logic

# Nodes are tried from those with the lowest-priority pods up, until this many would do.
_CANDIDATES = 32
_MOST_TRIALS = 256
_NOT_STARTED = 2**63

# With what the preemptor is to hold.
_Victims = tuple[list[PodInfo], tuple[Thing, ...]]


class Choice(NamedTuple):
    """Ordered as kube-scheduler orders its candidates: the least is the best."""

    budgets_broken: int
    highest_priority: int
    # See `_loss`.
    loss: tuple[int, ...]
    node: str
    # Pods that are already leaving are waited for, not evicted.
    victims: list[str]
    leaving: list[str]
    # What the nomination is to hold.
    holds: tuple[Thing, ...] = ()


class Preemption:
    def __init__(self, context: Context) -> None:
        self._state, self._concerns = context.state, context.concerns
        self._nominations = context.concerns.get(Nominations)

    def may_evict(self, pod: PodInfo) -> bool:
        # What could not be read may be its priority.
        if "unreadable" in pod.profile.shape:
            return False
        is_placed = pod.scheduling is None or pod.scheduling.stage in ("assumed", "nominated")
        return is_placed and not pod.resident and not self._concerns.ask_about(Concern.eviction_blocker, pod)

    def is_possible(self, pod: PodInfo) -> bool:
        state = self._state
        enabled = state.policy.placement.preemption and pod.profile.preempts and not state.cluster.shadow
        return enabled and min(state.ledger.priorities, default=pod.profile.priority) < pod.profile.priority

    def choose(self, pod: PodInfo, doomed: set[str], budgets: Budgets) -> Choice | None:
        """Nodes that are offered last, or where its workload has evicted in vain, only if no other would do."""
        last = self._last_resorts(pod)
        choice = self.best_of((node for node in self._promising(pod) if node not in last), pod, doomed, budgets)
        if choice or not last:
            return choice
        return self.best_of((node for node in self._promising(pod) if node in last), pod, doomed, budgets)

    def candidates(self, pod: PodInfo) -> Iterator[str]:
        """In the order in which `choose` would try them. Pods may be lifted in a trial meanwhile."""
        last = self._last_resorts(pod)
        yield from (node for node in self._promising(pod) if node not in last)
        yield from (node for node in (self._promising(pod) if last else ()) if node in last)

    def _last_resorts(self, pod: PodInfo) -> set[str]:
        return {*self._state.ledger.offered_last, *self._nominations.failures.nodes(pod)}

    def best_of(self, nodes: Iterable[str], pod: PodInfo, doomed: set[str], budgets: Budgets) -> Choice | None:
        trials = (self._try(pod, node, doomed, budgets) for node in islice(nodes, _MOST_TRIALS))
        return min(islice(filter(None, trials), _CANDIDATES), default=None)

    def _promising(self, pod: PodInfo) -> Iterator[str]:
        """The nodes that would have space without their lower-priority pods."""
        ledger, profile = self._state.ledger, pod.profile
        allowed = self._state.placer.within_eviction(profile)
        if allowed is None:
            return
        lower = sorted(priority for priority in ledger.priorities if priority < profile.priority)
        large_enough = allowed & ledger.could_hold(profile)
        slots, tried = ledger.grid.slots, set()
        # Devices that are about to be free are no reason to evict, even where no lower pod is left.
        for node in sorted({each.node for each in self._nominations.lingering_for(pod, None)} & slots.keys()):
            tried.add(node)
            yield node
        for priority in lower if large_enough.any() else ():
            # Fewer pods of one priority on a node are likely larger ones, so fewer victims.
            for node in _by_count(ledger.priorities.get(priority, {})):
                if node not in tried and node in slots and large_enough[slots[node]]:
                    tried.add(node)
                    if ledger.has_space_by_eviction(node, profile):
                        yield node

    def _try(self, pod: PodInfo, node: str, doomed: set[str], budgets: Budgets) -> Choice | None:
        state, profile = self._state, pod.profile
        ledger, overdue = state.ledger, self._nominations.overdue
        # No kubelet would finish the victims' termination.
        if state.logic.preempts_with_care and not state.nodes[node]["ready"]:
            return None
        charged = (owner for owner in ledger.usage(node).loads if isinstance(owner, PodInfo))
        lower = [other for other in charged if other.profile.priority < profile.priority and other.uid not in overdue]
        leaving = [other for other in lower if other.terminating or other.uid in doomed]
        evictable = [each for each in lower if not (each.terminating or each.uid in doomed) and self.may_evict(each)]
        evictable.sort(key=lambda other: (-other.profile.priority, _seniority(other, state.logic), other.full_name))
        refusals = budgets.refusals(other.profile for other in evictable)
        stopping = sorted(set(self._concerns.ask(Concern.slots_outliving_pods, node) or ()) - overdue.keys())
        lingering = [each for each in self._nominations.lingering_for(pod, node) if each.uid not in overdue]
        ordered = _in_sparing_order(evictable, refusals, pod)
        if stopping or lingering or not state.placer.needs_only_space(profile):
            found = self._victims_by_trial(profile, node, leaving, ordered, len(stopping), lingering)
        else:
            found = self._victims_by_sums(profile, node, leaving, ordered)
        if found is None:
            return None
        victims, holds = found
        priorities = [victim.profile.priority for victim in victims]
        broken = sum(map(bool, budgets.refusals(victim.profile for victim in victims)))
        uids, awaited = [victim.uid for victim in victims], sorted(other.uid for other in leaving) + stopping
        awaited += sorted({each.uid for each in lingering}.difference(awaited))
        # Breaking a gang is worse than any other loss of the same priority, and all of its work counts.
        fallen = self._concerns.ask(Concern.lost_with, victims) or ()
        loss = len(fallen), *_loss(victims, state.logic)
        return Choice(broken, max(priorities, default=-(2**32)), loss, node, uids, awaited, holds)

    def _victims_by_trial(
        self,
        profile: Profile,
        node: str,
        leaving: list[PodInfo],
        ordered: list[PodInfo],
        stopping_vms: int,
        lingering: list[Lingering],
    ) -> _Victims | None:
        """All go, and then each in turn is spared if the pod still fits. None if it never does."""
        placer, victims = self._state.placer, []
        with self._state.ledger.trial(without=[*leaving, *ordered]) as trial:
            trial.add_vm_slots(node, stopping_vms)
            trial.hold(each.token for each in lingering)
            if not placer.fits(profile, node):
                return None
            for other in ordered:
                trial.put_back(other)
                if not placer.fits(profile, node):
                    trial.lift(other)
                    victims.append(other)
            return victims, placer.takes(profile, node)

    def _victims_by_sums(
        self, profile: Profile, node: str, leaving: list[PodInfo], ordered: list[PodInfo]
    ) -> _Victims | None:
        """The same for a pod that needs only space, without touching the ledger."""
        ledger, allowed = self._state.ledger, self._state.placer.allowed(profile)
        slot, charged = ledger.grid.slots.get(node), ledger.usage(node).loads
        if slot is None or allowed is None or not allowed[slot] or node in ledger.closed:
            return None
        # Where there is enough already, nobody has to go for it.
        spare = {name: left for name, amount in profile.needs if (left := ledger.free_on(node, name) - amount) < 0}
        for other in (*leaving, *ordered):
            for name, amount in charged[other].needs:
                if name in spare:
                    spare[name] += amount
        if min(spare.values(), default=0) < 0:
            return None
        victims = []
        for other in ordered:
            left_with_it = spare.copy()
            for name, amount in charged[other].needs:
                if name in spare:
                    if amount > spare[name]:
                        victims.append(other)
                        break
                    left_with_it[name] -= amount
            else:
                spare = left_with_it
        return victims, ()


def _by_count(counts: dict[str, int]) -> list[str]:
    """Then by name. Two sorts of plain values are several times quicker than one of pairs."""
    return sorted(sorted(counts), key=counts.__getitem__)


def _seniority(pod: PodInfo, logic: Logic) -> tuple[int, int]:
    """The least has run longest. One that has yet to start has the least to lose."""
    return pod.fact.get("startedAt", _NOT_STARTED) if logic.follows_kube_scheduler else 0, pod.fact.get("created", 0)


def _loss(victims: list[PodInfo], logic: Logic) -> tuple[int, ...]:
    """The sum of their priorities, counted from the lowest there is; their number; how long the highest have run."""
    priorities = [victim.profile.priority for victim in victims]
    if not logic.follows_kube_scheduler:
        return len(victims), sum(priorities)
    highest = max(priorities, default=0)
    starts = [each.fact.get("startedAt", _NOT_STARTED) for each in victims if each.profile.priority == highest]
    return sum(priority + 2**31 for priority in priorities), len(victims), -min(starts, default=_NOT_STARTED)


def _in_sparing_order(pods: list[PodInfo], refusals: list[Reason | None], preemptor: PodInfo) -> list[PodInfo]:
    """Those that a budget protects, the most important, those of gangs, then the smallest, so that few will do."""
    wanted = preemptor.fact["shape"]["requests"]

    def precedence(pair: tuple[PodInfo, Reason | None]) -> tuple[bool, int, bool, int]:
        pod, refusal = pair
        requests, size = pod.fact["shape"]["requests"], 0
        for resource, amount in wanted.items():
            size += 1000 * requests.get(resource, 0) // amount
        return not refusal, -pod.profile.priority, not pod.profile.gang, size

    return [pod for pod, _ in sorted(zip(pods, refusals, strict=True), key=precedence)]

"""Which lower-priority pods to evict for one that does not fit."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from deadreckon.core.inventory.pods import Pod
from deadreckon.core.kernel.state import State
from deadreckon.core.scheduling.budgets import Budgets

# Nodes are tried from those with the lowest-priority pods up, until this many would do.
_CANDIDATES = 32
_MOST_TRIALS = 256


class Choice(NamedTuple):
    """Ordered as kube-scheduler orders its candidates: the least is the best."""

    budgets_broken: int
    highest_priority: int
    victim_count: int
    total_priority: int
    node: str
    # Pods that are already leaving are waited for, not evicted.
    victims: list[str]
    leaving: list[str]


class Preemption:
    def __init__(self, state: State, may_evict: Callable[[Pod], bool], lingering: Callable[[str], list[str]]) -> None:
        self._state = state
        self._may_evict = may_evict
        self._lingering = lingering

    def is_possible(self, pod: Pod) -> bool:
        state = self._state
        enabled = state.policy.placement.preemption and pod.profile.preempts and not state.cluster.shadow
        return enabled and min(state.ledger.priorities, default=pod.profile.priority) < pod.profile.priority

    def choose(self, pod: Pod, doomed: set[str], budgets: Budgets) -> Choice | None:
        trials = (self._try(pod, node, doomed, budgets) for node in islice(self._promising(pod), _MOST_TRIALS))
        return min(islice(filter(None, trials), _CANDIDATES), default=None)

    def _promising(self, pod: Pod) -> Iterator[str]:
        """The nodes that would have room without their lower-priority pods."""
        ledger, profile = self._state.ledger, pod.profile
        allowed = self._state.placer.allowed(profile)
        if allowed is None:
            return
        lower = sorted(priority for priority in ledger.priorities if priority < profile.priority)
        large_enough = allowed & ledger.could_hold(profile)
        slots, tried = ledger.grid.slots, set()
        for priority in lower if large_enough.any() else ():
            # Fewer pods of one priority on a node are likely larger ones, so fewer victims.
            for _, node in sorted((pods, node) for node, pods in ledger.priorities[priority].items()):
                if node not in tried and node in slots and large_enough[slots[node]]:
                    tried.add(node)
                    if ledger.has_space(node, profile, ledger.requested_below(node, profile.priority)):
                        yield node

    def _try(self, pod: Pod, node: str, doomed: set[str], budgets: Budgets) -> Choice | None:
        state, profile = self._state, pod.profile
        ledger = state.ledger
        charged = (state.pods.get(key) for key in ledger.usage(node).loads)
        lower = [other for other in charged if other and other.profile.priority < profile.priority]
        leaving = sorted(other.uid for other in lower if other.terminating or other.uid in doomed)
        evictable = [other for other in lower if other.uid not in leaving and self._may_evict(other)]
        evictable.sort(key=lambda other: (-other.profile.priority, other.fact.get("created", 0), other.full_name))
        refusals = budgets.refusals(other.profile for other in evictable)
        victims, spared = [], []
        lingering = self._lingering(node)
        with ledger.without([*leaving, *(other.uid for other in evictable)]), ledger.with_slots(node, len(lingering)):
            if not state.placer.fits(profile, node):
                return None
            for other in _in_sparing_order(evictable, refusals, pod):
                ledger.charge(other.uid, other.profile, node)
                if state.placer.fits(profile, node):
                    spared.append(other.uid)
                else:
                    ledger.release(other.uid)
                    victims.append(other)
            for uid in spared:
                ledger.release(uid)
        priorities = [victim.profile.priority for victim in victims]
        broken = sum(map(bool, budgets.refusals(victim.profile for victim in victims)))
        uids = [victim.uid for victim in victims]
        return Choice(
            broken, max(priorities, default=-(2**32)), len(uids), sum(priorities), node, uids, leaving + lingering
        )


def _in_sparing_order(pods: list[Pod], refusals: list[str], preemptor: Pod) -> list[Pod]:
    """Those that a budget protects, then the most important, then the smallest, so that one large victim will do."""
    wanted = preemptor.fact["shape"]["requests"]

    def precedence(pair: tuple[Pod, str]) -> tuple[bool, int, int]:
        pod, refusal = pair
        requests = pod.fact["shape"]["requests"]
        size = sum(1000 * requests.get(resource, 0) // amount for resource, amount in wanted.items())
        return not refusal, -pod.profile.priority, size

    return [pod for pod, _ in sorted(zip(pods, refusals, strict=True), key=precedence)]

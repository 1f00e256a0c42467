"""Whether a node can be emptied, and where its pods would go."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deadreckon.core.concerns.consolidation.blockers import Blockers
from deadreckon.core.concerns.consolidation.demand import needed_by_pending
from deadreckon.core.concerns.consolidation.moves import keep_in_trial
from deadreckon.core.concerns.consolidation.pools.headroom import HEADROOM_NEEDED, HeadroomGuard
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.preferences import Baseline
from deadreckon.core.placement.ranking import NO_FIT
from deadreckon.core.placement.zone_spread import kept_in_zone
from deadreckon.core.scheduling.budgets import Budgets

# Closes a node during a trial of emptying it.
LEAVING = Reason("Leaving", "node(s) were being emptied", "the node that it leaves")

_WORSE_OFF = Reason(
    "WorsensPreference",
    "{pod} fits only where a preferred affinity or a soft spread is worse off",
    "a stated preference",
)
_FITS_NOWHERE = Reason("FitsNowhere", "{pod} fits on no other node", "a pod fits on no other node")


class Plan(NamedTuple):
    # pod uid: node
    targets: dict[str, str]
    # Why it cannot be done, if it cannot.
    obstacle: Reason | None = None
    placements: int = 0
    # The pod that found no node, if that is why.
    unplaced: PodInfo | None = None

    @property
    def lacks_space(self) -> bool:
        """Rather than being forbidden."""
        codes = _FITS_NOWHERE.code, _WORSE_OFF.code, HEADROOM_NEEDED.code
        return self.obstacle is not None and self.obstacle.code in codes


class Planner:
    def __init__(self, context: Context, blockers: Blockers, headroom: HeadroomGuard) -> None:
        self._context, self._state, self._blockers, self.headroom = context, context.state, blockers, headroom

    def movable(self, *nodes: str) -> list[PodInfo]:
        """Largest first, since those are the hardest to place."""
        pods = [pod for node in nodes for pod in self._state.pods.on(node) if pod.is_movable]
        return sorted(pods, key=_largest_first)

    def blockers(self, node: str) -> list[Reason]:
        return self._blockers.of(node)

    def stranded_volume(self, nodes: Sequence[str]) -> Reason | None:
        """If they all went, and so did those that are offered last, such as the old nodes of other replacements."""
        leaving = [*nodes, *self._state.ledger.offered_last]
        return next(filter(None, (self._blockers.stranded_volume(node, leaving) for node in nodes)), None)

    def may_hurry(self, node: str) -> list[PodInfo]:
        """The pods to evict from a node that is lost anyway."""
        return self._blockers.better_evicted(node, self.movable(node))

    def plan(self, node: str, budgets: Budgets, keeps_headroom: bool = True) -> Plan:
        if blockers := self.blockers(node):
            return Plan({}, blockers[0])
        plan = self.place(node, self.movable(node), budgets, {})
        # Last, since it reads every pending pod.
        needed = None if plan.obstacle else needed_by_pending(self._context, node)
        if keeps_headroom and not (plan.obstacle or needed):
            needed = self._takes_headroom(node, plan.targets)
        return Plan({}, needed, plan.placements + 1) if needed else plan

    def _takes_headroom(self, node: str, targets: Mapping[str, str]) -> Reason | None:
        if not (lacking := self.headroom.lacking()):
            return None
        with self._state.ledger.trial() as trial:
            trial.set_closed(node, LEAVING, True)
            if shortage := self.spreading_takes_headroom(targets, lacking):
                return shortage
            for uid, target in targets.items():
                keep_in_trial(self._state, trial, self._state.pods[uid], target)
            return self.headroom.worsened(lacking)

    def spreading_takes_headroom(self, targets: Mapping[str, str], lacking: dict[str, int]) -> Reason | None:
        """Another scheduler heeds no kept space, and kube-scheduler prefers the emptiest node.

        If that took the headroom, a node would be bought for it and the next one drained, for ever. Ask in a trial in
        which the old nodes are closed and the new ones are there.
        """
        state, is_ours = self._state, self._context.assumptions.is_ours
        pods = [state.pods[uid] for uid in targets] if lacking and state.logic.foresees_spreading else []
        if all(map(is_ours, pods)):
            return None
        with state.ledger.trial() as trial:
            for pod in sorted(pods, key=lambda pod: (not is_ours(pod), _largest_first(pod))):
                emptiest = None if is_ours(pod) else state.placer.best(pod.profile, "spread")
                keep_in_trial(state, trial, pod, emptiest or targets[pod.uid])
            return self.headroom.worsened(lacking)

    def place(self, node: str, pods: Sequence[PodInfo], budgets: Budgets | None, kept: Mapping[str, str]) -> Plan:
        """Find space for `pods` with the scheduler's own code, keeping targets that still fit. Changes nothing."""
        placer = self._state.placer
        if budgets and (refusal := budgets.drain_obstacle(pods)):
            return Plan({}, refusal)
        targets: dict[str, str] = {}
        baselines = self.baselines(pods)
        # Lifting every charge is slow, and matters only if the pods can be in each other's way.
        is_entangled = any(map(placer.rules.is_entangled, [pod.profile for pod in pods]))
        # A pod is in its own way too, if it has a claim that serves one pod at a time.
        is_entangled |= self._state.logic.binds_volumes and any(pod.profile.holds for pod in pods)
        waiting, put_off = deque(pods), set[PodInfo]()
        with self._state.ledger.trial(without=pods if is_entangled else ()) as trial:
            trial.set_closed(node, LEAVING, True)
            while waiting:
                pod = waiting.popleft()
                baseline = baselines.get(pod)
                if target := self.target(pod, kept.get(pod.uid), baseline.no_worse() if baseline else None):
                    keep_in_trial(self._state, trial, pod, target)
                    targets[pod.uid] = target
                elif baseline and waiting and pod not in put_off:
                    # It may want to be near one that has yet to move.
                    put_off.add(pod)
                    waiting.append(pod)
                elif baseline and self.target(pod, None, None):
                    return Plan({}, _WORSE_OFF.about(pod=pod.full_name), len(targets) + 1)
                else:
                    return Plan({}, _FITS_NOWHERE.about(pod=pod.full_name), len(targets) + 1, pod)
        return Plan(targets, None, len(targets))

    def baselines(self, pods: Sequence[PodInfo]) -> dict[PodInfo, Baseline]:
        """Of those that state a preference, or that another pod's preference is about."""
        state = self._state
        if not (state.logic.drains_with_care and state.policy.consolidation.keep_preferences):
            return {}
        has_preferences, terms_about = state.placer.rules.has_preferences, state.ledger.census.terms_about
        with_any = (pod for pod in pods if has_preferences(pod.profile) or terms_about(pod.profile))
        return {pod: Baseline(state.placer, pod.profile, pod.node) for pod in with_any}

    def target(self, pod: PodInfo, kept: str | None, among: Mask | None) -> str | None:
        """Never a node that is offered last: a pod that runs is not given up for a place where it may be refused."""
        doubtful = self._state.ledger.offered_last
        target = self._best(pod, None if kept in doubtful else kept, among)
        return None if target in doubtful else target

    def _best(self, pod: PodInfo, kept: str | None, among: Mask | None) -> str | None:
        placer, grid = self._state.placer, self._state.ledger.grid
        if kept and placer.fits(pod.profile, kept) and (among is None or among[grid.slots[kept]]):
            return kept
        replicas = self._spread_over_zones(pod)
        if among is None and not replicas:
            return placer.best(pod.profile, "gather")
        if (ranks := placer.ranks(pod.profile, "gather")) is None:
            return None
        ranks = ranks if among is None else np.where(among, ranks, NO_FIT)
        if ranks[slot := int(ranks.argmax())] < 0:
            return None
        return grid.names[kept_in_zone(self._state.ledger, ranks, replicas, pod.node, slot) if replicas else slot]

    def _spread_over_zones(self, pod: PodInfo) -> Query | None:
        """Its replicas, if placement spreads them."""
        state = self._state
        replicas = state.placer.rules.applied_to(pod.profile).replicas
        if not (replicas and state.policy.consolidation.keep_preferences and pod.node in state.nodes):
            return None
        return replicas if state.policy.placement.strategy_of(pod.profile.scheduler) == "spread" else None


def _largest_first(pod: PodInfo) -> tuple[tuple[int, int, int], str, str]:
    return pod.profile.size_order, pod.fact["name"], pod.uid

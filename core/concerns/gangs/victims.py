"""Chooses victims for a whole gang, a member at a time, as they are chosen for any pod. It changes nothing."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from deadreckon.core.concerns.gangs.domains import GangDomain, GangDomains
from deadreckon.core.concerns.gangs.layout import Seating
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.spare import ByNode
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.scheduling.budgets import Budgets
from deadreckon.core.scheduling.preemption import Choice, Preemption
from deadreckon.core.scheduling.preparations import Seat

_DOMAINS_COMPARED = 4
_NODES_COMPARED = 32
_MOST_IN_VAIN = 256
# In placements.
_TRIAL_COST = 4


class VictimPlan(NamedTuple):
    seats: list[Seat]
    # By the member's UID. One that takes free space has none.
    choices: dict[str, Choice]
    spare: ByNode

    def harm(self) -> tuple[int, int, int, int]:
        choices = self.choices.values()
        return (
            sum(each.budgets_broken for each in choices),
            max((each.highest_priority for each in choices), default=-(2**32)),
            sum(each.loss[0] for each in choices),
            sum(len(each.victims) for each in choices),
        )


class _Candidates:
    """For the members of one shape: some nodes, each with its victims as they last were."""

    def __init__(self, nodes: Iterator[str]) -> None:
        self.untried, self.choices, self.in_vain = nodes, dict[str, Choice](), 0


class VictimSearch:
    def __init__(self, request: GangRequest, preemption: Preemption, doomed: set[str]) -> None:
        self._request, self._state, self._preemption, self._doomed = request, request.state, preemption, doomed

    def plan(self, pods: list[PodInfo], spoken_for: list[Profile]) -> VictimPlan | None:
        """For all of these; or, if the gang runs, for as many as can be. `spoken_for` count against budgets."""
        request, ledger = self._request, self._state.ledger
        has_lower = np.zeros(ledger.grid.size, np.bool_)
        for priority, nodes in ledger.priorities.items():
            if priority < request.priority:
                has_lower |= ledger.grid.mask_of(nodes)
                request.work += len(nodes) // 256
        plans = (
            self._plan_in(domain, pods, Budgets(self._state, spoken_for))
            for domain in GangDomains(request, has_lower).to_clear()
        )
        return min(islice(filter(None, plans), _DOMAINS_COMPARED), key=VictimPlan.harm, default=None)

    def _plan_in(self, domain: GangDomain, pods: list[PodInfo], budgets: Budgets) -> VictimPlan | None:
        request, choices = self._request, dict[str, Choice]()
        with self._state.ledger.trial() as trial:
            seating, candidates, failed = Seating(request, trial, domain), dict[int, _Candidates](), set[int]()
            for pod in sorted(pods, key=lambda pod: "affinity" in pod.profile.shape):
                if (shape := request.shape_of[pod.uid]) in failed or seating.seat_anywhere(pod):
                    continue
                if shape not in candidates:
                    candidates[shape] = _Candidates(self._nodes_for(pod, seating))
                if choice := self._choose(pod, candidates[shape], budgets):
                    self._clear(seating, choice, budgets)
                    seating.seat(pod, choice.node, choice.holds)
                    choices[pod.uid] = choice
                elif request.quorum.is_alone:
                    failed.add(shape)
                else:
                    return None
            spare = seating.spare() if request.quorum.is_start else None
            if not choices or (spare and spare.lacking):
                return None
            return VictimPlan(seating.seats, choices, spare.nodes if spare else {})

    def _nodes_for(self, pod: PodInfo, seating: Seating) -> Iterator[str]:
        nodes = self._preemption.candidates(pod) if self._preemption.is_possible(pod) else ()
        return (node for node in nodes if seating.may_use(pod, node))

    def _choose(self, pod: PodInfo, candidates: _Candidates, budgets: Budgets) -> Choice | None:
        """The best is tried once more, since what was taken meanwhile may have changed its victims."""
        choices, fresh = candidates.choices, set[str]()
        while True:
            while len(choices) < _NODES_COMPARED and candidates.in_vain < _MOST_IN_VAIN:
                if (node := next(candidates.untried, None)) is None:
                    break
                fresh.add(node)
                self._try(pod, node, candidates, budgets)
            if (best := min(choices.values(), default=None)) is None or best.node in fresh:
                return best
            fresh.add(best.node)
            self._try(pod, best.node, candidates, budgets)

    def _try(self, pod: PodInfo, node: str, candidates: _Candidates, budgets: Budgets) -> None:
        self._request.work += _TRIAL_COST
        choice = self._preemption.best_of([node], pod, self._doomed, budgets)
        if choice and self._request.gang.members.keys().isdisjoint(choice.victims):
            candidates.choices[node] = choice
        elif candidates.choices.pop(node, None) is None:
            candidates.in_vain += 1

    def _clear(self, seating: Seating, choice: Choice, budgets: Budgets) -> None:
        pods = self._state.pods
        budgets.spend(pods[uid].profile for uid in choice.victims)
        for uid in (*choice.victims, *choice.leaving):
            if uid in pods:
                seating.trial.lift(pods[uid])

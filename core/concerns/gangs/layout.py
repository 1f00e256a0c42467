"""Gives a gang's members their nodes, one after another in a trial, by the rules that place any pod."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deadreckon.core.concerns.gangs.domains import GangDomain, GangDomains, seats_for
from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.concerns.gangs.spare import ByNode, SpareSpace, find_spare
from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.trial import Trial
from deadreckon.core.placement.ranking import NO_FIT, Strategy
from deadreckon.core.scheduling.preparations import Seat

_SHAPES_COMPARED = 16


class GangLayout(NamedTuple):
    seats: list[Seat]
    # For the rest of `minResources`.
    spare: ByNode


class Seating:
    """The members that have been given a node in one trial."""

    def __init__(self, request: GangRequest, trial: Trial, domain: GangDomain, strategy: Strategy | None = None):
        self._request, self._state, self.trial = request, request.state, trial
        self.domain, self._strategy = domain, strategy
        self.seats: list[Seat] = []
        # Once more than this many have found no node, the rest are not tried.
        self.most_left = len(request.gang.waiting)

    @property
    def pods(self) -> list[PodInfo]:
        return [seat.pod for seat in self.seats]

    def may_use(self, pod: PodInfo, node: str) -> bool:
        slot, nodes = self._state.ledger.grid.slots.get(node), self.domain.nodes
        return slot is not None and (nodes is None or not self._request.terms.confines(pod.profile) or nodes[slot])

    def seat(self, pod: PodInfo, node: str, holds: tuple[Thing, ...] | None = None) -> None:
        holds = self._state.placer.takes(pod.profile, node) if holds is None else holds
        self.trial.charge(pod, pod.profile, node, holds)
        self.seats.append(Seat(pod, node, holds, f"with its pod group {self._request.gang.full_name}"))

    def seat_anywhere(self, pod: PodInfo) -> bool:
        state, profile, domain = self._state, pod.profile, self.domain
        self._request.work += 1
        strategy = self._strategy or state.policy.placement.strategy_of(profile.scheduler)
        if (domain.nodes is None and domain.near is None) or not self._request.terms.confines(profile):
            node = state.placer.best(profile, strategy)
        elif (ranks := state.placer.ranks(profile, strategy)) is None:
            node = None
        else:
            ranks = ranks if domain.nodes is None else np.where(domain.nodes, ranks, NO_FIT)
            if domain.near is not None and (near := np.where(domain.near, ranks, NO_FIT)).max() >= 0:
                ranks = near
            node = state.ledger.grid.names[slot] if ranks[slot := ranks.argmax()] >= 0 else None
        if node:
            self.seat(pod, node)
        return node is not None

    def fill(self, pods: Sequence[PodInfo]) -> list[PodInfo]:
        """Returns those that find no node. What is kept for them must have been lifted."""
        request = self._request
        left = [pod for pod in pods if not self._seat_as_kept(pod)] if request.kept else list(pods)
        if request.quorum.is_alone:
            # One whose victims are still leaving keeps its place from the others.
            seated = [pod for pod in left if pod.charged_node]
            left = [pod for pod in left if not pod.charged_node]
            for pod in (stay := [pod for pod in seated if not self.seat_anywhere(pod)]):
                self.trial.charge(pod, pod.profile, pod.charged_node, pod.holds)
            return stay + self._fill_in_turn(left)
        return self._fill_in_turn(left)

    def _seat_as_kept(self, pod: PodInfo) -> bool:
        state, node = self._state, self._request.kept_on.get(pod.uid, "")
        self._request.work += bool(node)
        if is_usable := self.may_use(pod, node) and state.placer.fits(pod.profile, node, was_kept=True):
            self.seat(pod, node)
        return is_usable

    def _fill_in_turn(self, pods: list[PodInfo]) -> list[PodInfo]:
        """Those that must be near other pods go last, and again for as long as that seats any."""
        left = self._try_each([pod for pod in pods if "affinity" not in pod.profile.shape])
        drawn = [pod for pod in pods if "affinity" in pod.profile.shape]
        for _ in range(_SHAPES_COMPARED):
            if len(rest := self._try_each(drawn)) == len(drawn):
                break
            drawn = rest
        return left + drawn

    def _try_each(self, pods: list[PodInfo]) -> list[PodInfo]:
        shape_of, failed, left = self._request.shape_of, set[int](), list[PodInfo]()
        for pod in pods:
            is_over = len(left) > self.most_left and "affinity" not in pod.profile.shape
            if is_over or shape_of[pod.uid] in failed or not self.seat_anywhere(pod):
                failed.add(shape_of[pod.uid])
                left.append(pod)
        return left

    def spare(self, elsewhere: Sequence[PodInfo] = ()) -> SpareSpace:
        """Members that go `elsewhere` have their part of `minResources` there."""
        request = self._request
        if not (wanted := request.unclaimed([*self.pods, *elsewhere])):
            return SpareSpace({}, {})
        profiles = [pod.profile for pod, _ in request.shapes[:_SHAPES_COMPARED]]
        found = find_spare(self._state, profiles, wanted, self.domain.nodes)
        request.work += 8 + len(found.nodes)
        return found


def find_layout(request: GangRequest) -> GangLayout | None:
    """As many members as fit, if those make a quorum. It changes nothing."""
    ledger, quorum = request.state.ledger, request.quorum
    with ledger.trial(without=request.kept.values()):
        for domain in _domains(request):
            for pods, strategy in _orders(request):
                with ledger.trial() as trial:
                    seating = Seating(request, trial, domain, strategy)
                    seating.most_left = len(pods) if quorum.is_alone else len(pods) - max(domain.least, quorum.members)
                    seating.fill(pods)
                    request.was_laid_out = True
                    if len(seating.seats) >= domain.least and quorum.is_met_by(seating.pods):
                        spare = seating.spare()
                        if not (spare.lacking and quorum.is_start):
                            return GangLayout(seating.seats, spare.nodes)
    return None


def _domains(request: GangRequest) -> Iterator[GangDomain]:
    """Where its places are kept comes first, though another domain may be tighter."""
    terms, grid = request.terms, request.state.ledger.grid
    domains = GangDomains(request)
    if request.kept and domains.most >= request.quorum.members and not request.row.domain:
        kept = (node for uid, node in request.kept_on.items() if terms.confines(request.gang.waiting[uid].profile))
        if not terms.required:
            yield GangDomain()
        elif slots := [grid.slots[node] for node in sorted(kept) if node in grid.slots]:
            ids = grid.column(terms.required).ids
            yield GangDomain((ids == ids[slots[0]]) & (ids > 0))
    yield from domains.to_try()


def _orders(request: GangRequest) -> Iterator[tuple[list[PodInfo], Strategy | None]]:
    """Members of several shapes may fit in one order and not in another."""
    yield request.everyone, None
    if len(request.shapes) == 1 or request.quorum.is_alone:
        return
    has_choice = len(request.gang.waiting) > request.quorum.members
    pods = request.essential if has_choice else request.everyone
    yield pods, "pack"
    if len(request.shapes) <= _SHAPES_COMPARED:
        nodes = [np.count_nonzero(seats_for(request.state, pod.profile)) for pod, _ in request.shapes]
        yield sorted(pods, key=lambda pod: nodes[request.shape_of[pod.uid]]), "pack"
    if has_choice:
        yield request.everyone[::-1], "pack"

"""The topology domains that could hold a gang, the tightest first. Counts here are upper bounds, from resources."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deadreckon.core.concerns.gangs.request import GangRequest
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.ledger import OPEN
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State

# Further shapes are taken to fit, and left to the placer.
_SHAPES_COUNTED = 16
_MOST_PER_NODE = 1 << 20
# Of one level: as many domains are tried as come to this many placements, and never fewer than the least.
_PLACEMENTS, _LEAST_TRIES, _MOST_TRIES = 2048, 4, 64
_MOST_NEAR = 32


class GangDomain(NamedTuple):
    # For the members that the topology applies to: where they must go, and where they go if they can.
    nodes: Mask | None = None
    near: Mask | None = None
    # It is passed over unless this many fit. For a preferred domain.
    least: int = 0


def free_for(state: State, profile: Profile, resource: str) -> Numbers:
    ledger = state.ledger
    free: Numbers = ledger.free()[ledger.row(resource)]
    withheld = ledger.earmarks.withheld_from(profile) if ledger.earmarks else None
    if withheld and resource in withheld.amounts:
        free = free.copy()
        free[withheld.slots] = np.maximum(free[withheld.slots] - withheld.amounts[resource], 0)
    return free


def seats_for(state: State, profile: Profile, emptied: Mask | None = None) -> Numbers:
    """How many such pods each node has the resources for, if those of `emptied` had no pods."""
    ledger, placer = state.ledger, state.placer
    allowed = placer.allowed(profile)
    if allowed is None:
        return np.zeros(ledger.grid.size, np.int64)
    seats = np.where(allowed & (ledger.free()[ledger.row(OPEN)] > 0), _MOST_PER_NODE, 0)
    # Volumes and devices are no amounts, but a node that has none for one such pod has no seat.
    is_drawn = "affinity" in profile.shape or "spread" in profile.shape
    if profile.holds and emptied is None and not is_drawn and (ranks := placer.ranks(profile, "pack")) is not None:
        seats[ranks < 0] = 0
    for resource, amount in profile.needs:
        has = free_for(state, profile, resource)
        if emptied is not None:
            has = np.where(emptied, _whole(state, resource), has)
        seats = np.minimum(seats, has // amount)
    return seats


def _whole(state: State, resource: str) -> Numbers | int:
    """`allocatable` knows nothing of VM slots, nor of a resource that no node has."""
    ledger = state.ledger
    return _MOST_PER_NODE if " " in resource else ledger.allocatable[ledger.row(resource)] * bool(ledger.row(resource))


def with_value(grid: Grid, key: str, *values: str) -> Mask:
    return grid.matching(((key, "In", values),))


def pin(request: GangRequest) -> None:
    """Notes the domains of the members that have nodes, for those that come later."""
    row, terms, nodes = request.row, request.terms, request.state.nodes
    if (row.domain or not terms.required) and (row.near or not terms.preferred):
        return
    gang = request.gang
    pods = (pod for pod in (*gang.placed.values(), *gang.by_role["preparing"].values()) if terms.confines(pod.profile))
    labels = [nodes[pod.charged_node]["labels"] for pod in pods if pod.charged_node in nodes]

    def commonest(key: str) -> list[str]:
        counts = Counter(each[key] for each in labels if key in each)
        return sorted(counts, key=lambda value: (-counts[value], value))

    row.domain, row.near = commonest(terms.required)[:1], commonest(terms.preferred)[:_MOST_NEAR]


class _Split(NamedTuple):
    """The nodes by domain."""

    # By slot, and 0 for a node in none.
    ids: Numbers
    # The members that each domain could take, and the seats that it has for them.
    members: Numbers
    seats: Numbers
    # Breaks ties: the first of its nodes by name.
    names: Numbers


class GangDomains:
    def __init__(self, request: GangRequest, emptied: Mask | None = None) -> None:
        """It lasts while the ledger does not change, or is put back."""
        self._request, self._emptied = request, emptied
        self._state, self._grid = request.state, request.state.ledger.grid
        counted = request.shapes[:_SHAPES_COUNTED]
        self._seats = [(pod.profile, count, seats_for(self._state, pod.profile, emptied)) for pod, count in counted]
        self._uncounted = sum(count for _, count in request.shapes[_SHAPES_COUNTED:])
        self.most = self._uncounted + sum(min(count, int(seats.sum())) for _, count, seats in self._seats)
        self._tries = min(max(_PLACEMENTS // len(request.gang.waiting), _LEAST_TRIES), _MOST_TRIES)

    def to_try(self) -> Iterator[GangDomain]:
        """Those of the preferred level, then of each wider one."""
        request, terms = self._request, self._request.terms
        if self.most < request.quorum.members:
            return
        if terms.preferred and not request.row.near:
            levels = self._state.policy.gangs.topology_levels or ()
            wider = levels[levels.index(terms.preferred) + 1 :] if terms.preferred in levels else ()
            for key in (terms.preferred, *wider):
                if key == terms.required:
                    break
                for nodes in self._tightest(self._split(key), self.most):
                    yield GangDomain(nodes, None if key == terms.preferred else self._fewest(nodes), self.most)
        for within in self._tightest(self._split(), request.quorum.members) if terms.required else (None,):
            yield GangDomain(within, self._fewest(within) if terms.preferred else None)

    def to_clear(self, shares: Numbers | None = None) -> Iterator[GangDomain]:
        """For space that is yet to be freed: the required domains, those with the most free now first."""
        request = self._request
        if self.most < request.quorum.members:
            return
        if not request.terms.required:
            yield GangDomain()
            return
        split, profile = self._split(), request.shapes[0][0].profile
        shares = shares_free(self._state, profile) if shares is None else shares
        free = np.bincount(split.ids, shares, len(split.names)).astype(np.int64)
        order = np.lexsort((split.names, -free))
        for number in order[split.members[order] >= request.quorum.members][: self._tries].tolist():
            yield GangDomain(split.ids == number)

    def roomiest(self) -> GangDomain:
        """To say how far the gang gets."""
        if not self._request.terms.required:
            return GangDomain()
        split = self._split(with_resources=False)
        number = np.lexsort((split.names, -split.members))[0]
        return GangDomain((split.ids == number) & (split.ids > 0))

    def _split(self, key: str = "", with_resources: bool = True) -> _Split:
        """By the required label, and within that by this one."""
        request, grid, terms = self._request, self._grid, self._request.terms
        ids, inside = np.zeros(grid.size, np.int64), grid.present.copy()
        for each in filter(None, (terms.required, key)):
            column = grid.column(each)
            ids, inside = ids * len(column.id_of) + column.ids, inside & (column.ids > 0)
        if terms.required and request.row.domain:
            inside &= with_value(grid, terms.required, *request.row.domain)
        ids = np.unique(np.append(np.where(inside, ids, 0), 0), return_inverse=True)[1][:-1]
        size = int(ids.max(initial=0)) + 1
        members, total = np.full(size, self._uncounted), np.zeros(size, np.int64)
        for profile, count, seats in self._seats:
            if terms.confines(profile):
                here = np.bincount(ids, seats, size).astype(np.int64)
                members, total = members + np.minimum(here, count), total + here
            else:
                members += min(count, int(seats.sum()))
        for resource, amount in self._resources().items() if with_resources else ():
            has = free_for(self._state, request.shapes[0][0].profile, resource)
            has = has if self._emptied is None else np.where(self._emptied, _whole(self._state, resource), has)
            sums = np.zeros(size, np.int64)
            np.add.at(sums, ids, np.minimum(has, amount))
            members[sums < amount] = 0
        members[0] = -1
        names = np.full(size, grid.size)
        np.minimum.at(names, ids[inside], grid.name_order()[inside])
        return _Split(ids, members, total, names)

    def _resources(self) -> dict[str, int]:
        request = self._request
        return request.unclaimed(()) if request.quorum.is_start and request.terms.confines_all else {}

    def _tightest(self, split: _Split, least: int) -> Iterator[Mask]:
        """Other rules may rule out the tight ones, so the last tries go to the roomiest."""
        order = np.lexsort((split.names, split.seats, -split.members))
        numbers = order[split.members[order] >= least].tolist()
        if len(numbers) > self._tries:
            rest = sorted(numbers[self._tries // 2 :], key=lambda number: -split.seats[number])
            numbers = [*numbers[: self._tries // 2], *rest][: self._tries]
        return (split.ids == number for number in numbers)

    def _fewest(self, within: Mask | None) -> Mask:
        """The preferred domains that the gang is in already, or else the fewest that have seats for it."""
        request, terms = self._request, self._request.terms
        if request.row.near:
            return with_value(self._grid, terms.preferred, *request.row.near)
        split = self._split(terms.preferred, with_resources=False)
        inside = np.unique(split.ids if within is None else split.ids[within]).tolist()
        left = sorted((each for each in inside if each), key=lambda each: (split.seats[each], -split.names[each]))
        # The seats of several shapes overlap, so this may be too few. The rest then go anywhere.
        wanted, chosen = sum(count for profile, count, _ in self._seats if terms.confines(profile)), []
        while left and wanted > 0:
            is_last = split.seats[left[-1]] >= wanted
            chosen.append(next(each for each in left if split.seats[each] >= wanted) if is_last else left.pop())
            wanted -= int(split.seats[chosen[-1]])
        return np.isin(split.ids, chosen)


def shares_free(state: State, profile: Profile) -> Numbers:
    """By slot, in thousandths of such a pod: how many it has the scarcest resource for."""
    shares = np.full(state.ledger.grid.size, 1000 * _MOST_PER_NODE)
    for resource, amount in profile.needs:
        shares = np.minimum(shares, free_for(state, profile, resource) * 1000 // amount)
    allowed = state.placer.allowed(profile)
    return np.where(allowed, shares, 0) if allowed is not None else shares * 0

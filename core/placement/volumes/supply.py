"""What one storage class can give on each node: volumes that are free, or new ones within its driver's capacity."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from deadreckon.core.inventory.grid import Grid, Numbers
from deadreckon.core.placement.volumes.claims import Terms, Want, as_terms
from deadreckon.core.placement.volumes.places import NodePlaces, Places
from deadreckon.schemas.base import Json

SERVED, NO_VOLUME, NO_CAPACITY = range(3)


class Provisioner(NamedTuple):
    """Where new volumes can be made, and whether that depends on a reported capacity."""

    topologies: Terms = ()
    reports_capacity: bool = False


class ClassSupply:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.provisioner = Provisioner()
        # Those without a claimRef, and by place the sizes and names of those of them that nobody holds.
        self._volumes: dict[str, tuple[Terms, Json]] = {}
        self._free: dict[Terms, list[tuple[int, str]]] = {}
        self._capacities: dict[Terms, dict[str, Json]] = {}
        # The node and the size of each volume that the capacity does not show yet, and the bytes by node and by place.
        self._in_flight: dict[Hashable, tuple[str, int]] = {}
        self._on_node = Counter[str]()
        self._in_place = Counter[Terms]()
        self._is_summed = True
        self._uses = Counter[Terms]()
        # A table of offers is a grid too.
        self._views: WeakKeyDictionary[Grid, NodePlaces] = WeakKeyDictionary()

    def is_empty(self) -> bool:
        return not (self._uses or self._in_flight)

    def _use(self, place: Terms, change: int) -> None:
        self._uses[place] += change
        if not self._uses[place]:
            del self._uses[place]
        self._is_summed = self._is_summed and not change
        for view in self._views.values():
            view.note(place, place in self._uses)

    def set_provisioner(self, provisioner: Provisioner) -> None:
        if provisioner != self.provisioner:
            for place, change in ((self.provisioner.topologies, -1), (provisioner.topologies, 1)):
                if place:
                    self._use(place, change)
            self.provisioner = provisioner
            self._views.clear()

    def add_volume(self, volume: Json, is_held: bool) -> None:
        place = as_terms(volume["nodeAffinity"])
        self._volumes[volume["name"]] = place, volume
        self._use(place, 1)
        self.set_held(volume["name"], is_held)

    def remove_volume(self, name: str) -> None:
        self.set_held(name, True)
        self._use(self._volumes.pop(name)[0], -1)

    def set_held(self, name: str, is_held: bool) -> None:
        place, volume = self._volumes[name]
        entry, free = (volume["traits"]["bytes"], name), self._free.setdefault(place, [])
        position = bisect_left(free, entry)
        if is_held == (free[position : position + 1] == [entry]):
            free.pop(position) if is_held else insort(free, entry)
            self._use(place, 0)
        if not free:
            del self._free[place]

    def set_capacity(self, key: str, capacity: Json, exists: bool) -> None:
        if capacity["topology"] is None:
            return
        place = as_terms([capacity["topology"]])
        here = self._capacities.setdefault(place, {})
        here.update({key: capacity}) if exists else here.pop(key)
        if not here:
            del self._capacities[place]
        self._use(place, 1 if exists else -1)

    def set_in_flight(self, source: Hashable, node: str, size: int) -> None:
        """With no size, it is no longer."""
        old_node, old_size = self._in_flight.pop(source, ("", 0))
        if size:
            self._in_flight[source] = node, size
        for name, change in ((old_node, -old_size), (node, size)):
            self._on_node[name] += change
            if not self._on_node[name]:
                del self._on_node[name]
            if change and self._is_summed:
                self._add_in_flight(name, change)

    def _add_in_flight(self, node: str, size: int) -> None:
        view, slot = self._views.get(self._grid), self._grid.slots.get(node)
        if view is None or not view.is_current(self._grid):
            self._is_summed = False
        elif slot is not None:
            for place in filter(self._capacities.__contains__, view.at[slot]):
                self._in_place[place] += size
                self._use(place, 0)

    def _view(self, grid: Grid) -> NodePlaces:
        own = self._caught_up(self._grid)
        if not self._is_summed:
            before, self._in_place, self._is_summed = self._in_place, Counter(), True
            for node, size in self._on_node.items():
                for place in own.at[self._grid.slots[node]] if node in self._grid.slots else ():
                    self._in_place[place] += size if place in self._capacities else 0
            for place in {*before, *self._in_place}:
                if before[place] != self._in_place[place] and place in self._uses:
                    self._use(place, 0)
        return self._caught_up(grid)

    def _caught_up(self, grid: Grid) -> NodePlaces:
        view = self._views.get(grid)
        if view is None or view.size != grid.size:
            view = self._views[grid] = NodePlaces(grid.size, self._uses)
        if grid is self._grid and not view.is_current(grid):
            self._is_summed = False
        view.follow(grid, self._uses)
        return view

    def verdicts(self, wants: tuple[Want, ...], grid: Grid) -> Numbers:
        """By slot: SERVED, NO_VOLUME or NO_CAPACITY. The smallest claim must come first."""
        return self._view(grid).answers(wants, lambda places: self._verdict(wants, places))

    def places_of(self, node: str) -> Places:
        return self._view(self._grid).at[self._grid.slots[node]]

    def matched(self, wants: Sequence[Want], places: Places) -> list[str]:
        """For each claim the smallest free volume that an earlier one has not taken, or an empty name."""
        chosen: list[str] = []
        for want in wants:
            firsts = (next(self._suitable(want, place, chosen), None) for place in places if place in self._free)
            chosen.append(min(filter(None, firsts), default=(0, ""))[1])
        return chosen

    def count_suitable(self, want: Want) -> int:
        return sum(1 for place in self._free for _ in self._suitable(want, place, ()))

    def _suitable(self, want: Want, place: Terms, taken: Sequence[str]) -> Iterator[tuple[int, str]]:
        free = self._free[place]
        for entry in islice(free, bisect_left(free, (want.bytes, "")), None):
            if entry[1] not in taken and want.is_met_by(self._volumes[entry[1]][1]):
                yield entry

    def _verdict(self, wants: Sequence[Want], places: Places) -> int:
        sizes = [want.bytes for want, volume in zip(wants, self.matched(wants, places), strict=True) if not volume]
        if sizes and self.provisioner.topologies not in places:
            return NO_VOLUME
        if not (sizes and self.provisioner.reports_capacity):
            return SERVED
        return SERVED if any(_holds(*each, sizes) for each in self.capacities(places)) else NO_CAPACITY

    def in_flight_on(self, node: str) -> int:
        return self._on_node[node]

    def capacities(self, places: Places) -> Iterator[tuple[Json, int]]:
        """Each with the bytes in flight that it does not show, in no order."""
        for place in places:
            for capacity in self._capacities.get(place, {}).values():
                yield capacity, self._in_place[place]


def _holds(capacity: Json, in_flight: int, sizes: list[int]) -> bool:
    free: int | None = capacity["free"]
    largest: int | None = capacity["largest"]
    if largest is None:
        return free is not None and in_flight + sum(sizes) <= free
    # A thin pool may allow a volume that is larger than what is free.
    return max(sizes) <= largest and (free is None or in_flight + sum(sizes) <= max(free, largest))

"""Space that is kept for a gang without being charged: higher priorities pass, and so may pods that end in time."""

from collections.abc import Callable, Iterator

import numpy as np

from deadreckon.core.inventory.grid import Grid, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.concerns.gangs import EarmarkRow

_CACHED = 16


class _Sums(dict[tuple[int, tuple[str, ...]], dict[str, Numbers]]):
    """By the version and the gangs: each resource's amounts by slot."""


class Earmarks(dict[str, EarmarkRow]):
    """By gang. Change it only with `set`."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid = grid
        self._version = 0
        # The journal's.
        self.clock: Callable[[], int] = lambda: 0

    def set(self, gang: str, row: EarmarkRow | None) -> None:
        self._version += 1
        if row:
            self[gang] = row
        else:
            self.pop(gang, None)

    def against(self, profile: Profile) -> Iterator[str]:
        """The gangs whose space the pod may not use, in no order."""
        if profile.resident:
            return
        own, seconds = self.get(profile.gang), profile.shape.get("runSeconds")
        # What a gang was promised is not taken back by a hold that came later.
        is_promised = own is not None and own.purpose != "hold"
        for gang, row in self.items():
            is_lent = seconds and self.clock() + seconds * SECOND <= row.lends_until
            is_yielded = is_promised and row.purpose == "hold"
            if row is not own and profile.priority <= row.priority and not (is_lent or is_yielded):
                yield gang

    def amounts(self, gangs: tuple[str, ...]) -> dict[str, Numbers]:
        """The caller must not change them."""
        grid, sums = self._grid, self._grid.derived(_Sums)
        if (found := sums.get((self._version, gangs))) is None:
            if len(sums) >= _CACHED:
                sums.clear()
            found = sums[self._version, gangs] = {}
            for node, amounts in (each for gang in gangs for each in self[gang].nodes.items()):
                for resource, amount in amounts.items() if node in grid.slots else ():
                    if resource not in found:
                        found[resource] = np.zeros(grid.size, np.int64)
                    found[resource][grid.slots[node]] += amount
        return found

    def withheld_from(self, profile: Profile) -> dict[str, Numbers]:
        gangs = tuple(sorted(self.against(profile)))
        return self.amounts(gangs) if gangs else {}

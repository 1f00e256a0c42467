"""Space that is kept for a gang without being charged: higher priorities pass, and so may pods that end in time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from deadreckon.core.inventory.grid import Grid, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.concerns.gangs import EarmarkRow

# Among a node's amounts: all of its devices are kept. Which of them come free first cannot be known.
DEVICES = "all devices"

_CACHED = 16


class Withheld(NamedTuple):
    slots: Numbers
    # By resource, in the order of the slots.
    amounts: dict[str, Numbers]


class _Sums(dict[tuple[int, tuple[str, ...]], Withheld]):
    """By the version and the gangs."""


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
        is_repair = own is not None and own.is_repair
        for gang, row in self.items():
            is_lent = seconds and self.clock() + seconds * SECOND <= row.lends_until
            is_overtaken = is_repair and not row.is_repair and row.priority <= profile.priority
            is_yielded = (is_promised or is_overtaken) and row.purpose == "hold"
            if row is not own and profile.priority <= row.priority and not (is_lent or is_yielded):
                yield gang

    def withheld_from(self, profile: Profile) -> Withheld | None:
        """The caller must not change it."""
        if not (gangs := tuple(sorted(self.against(profile)))):
            return None
        sums = self._grid.derived(_Sums)
        if (found := sums.get((self._version, gangs))) is None:
            if len(sums) >= _CACHED:
                sums.clear()
            found = sums[self._version, gangs] = self._sum(gangs)
        return found

    def _sum(self, gangs: tuple[str, ...]) -> Withheld:
        slots = self._grid.slots
        kept = [(slots[node], amounts) for gang in gangs for node, amounts in self[gang].nodes.items() if node in slots]
        positions = {slot: position for position, slot in enumerate({slot for slot, _ in kept})}
        sums: dict[str, list[int]] = {}
        for slot, amounts in kept:
            for resource, amount in amounts.items():
                (sums.get(resource) or sums.setdefault(resource, [0] * len(positions)))[positions[slot]] += amount
        return Withheld(np.array(list(positions), np.int64), {key: np.array(each) for key, each in sums.items()})

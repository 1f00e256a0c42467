"""The allocator's verdict on every node, from one search for each group of nodes that an ask cannot tell apart."""

from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache

from deadreckon.core.inventory.grid import CACHED, Grid, Mask, Numbers
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.allocator import allocate
from deadreckon.core.placement.devices.asks import Ask
from deadreckon.core.placement.devices.holdings import Holdings
from deadreckon.core.placement.devices.pools import Reads
from deadreckon.core.placement.devices.shelves import Shelf, Shelves

_UNKNOWN, _FITS = 0, 1


class _Verdicts:
    def __init__(self) -> None:
        # By group: _UNKNOWN, _FITS, or a number from `reasons`.
        self.codes: Numbers = np.zeros(0, np.int64)
        self.reasons: dict[Reason, int] = {}


class Survey:
    """For all asks that read the same attributes."""

    def __init__(self, grid: Grid, shelves: Shelves, holdings: Holdings, reads: Reads) -> None:
        self._grid, self._shelves, self._holdings, self._reads = grid, shelves, holdings, reads
        # The nodes whose devices have changed, or been taken or freed.
        self.stale = set(grid.slots)
        # node: its shelf, and a number that is equal for shelves that are alike
        self._layouts: dict[str, tuple[Shelf, int]] = {}
        self._layout_numbers: dict[Hashable, int] = {}
        # A group is a layout, and which of its own devices are taken.
        self._group_numbers: dict[tuple[int, int], int] = {}
        self._samples: list[tuple[Shelf, int]] = []
        self._groups: Numbers = np.zeros(0, np.int64)
        self._verdicts: LRUCache[Ask, _Verdicts] = LRUCache(CACHED)

    @property
    def is_overgrown(self) -> bool:
        return len(self._samples) > 4 * self._grid.size + 4096

    def shared_device_changed(self) -> None:
        if self._verdicts:
            self._verdicts.clear()

    def rejected(self, ask: Ask) -> list[tuple[Reason, Mask]]:
        grid = self._grid
        self._regroup()
        if not self._samples:
            return []
        verdicts = self._verdicts.get(ask) or self._verdicts.setdefault(ask, _Verdicts())
        if len(verdicts.codes) < len(self._samples):
            verdicts.codes = np.pad(verdicts.codes, (0, 2 * len(self._samples) - len(verdicts.codes)))
        codes = verdicts.codes[self._groups]
        if (unknown := (codes == _UNKNOWN) & grid.present).any():
            for group in np.unique(self._groups[unknown]).tolist():
                verdicts.codes[group] = self._judge(ask, group, verdicts.reasons)
            codes = verdicts.codes[self._groups]
        found = [(reason, (codes == code) & grid.present) for reason, code in verdicts.reasons.items()]
        return sorted((each for each in found if each[1].any()), key=lambda each: str(each[0]))

    def _judge(self, ask: Ask, group: int, reasons: dict[Reason, int]) -> int:
        shelf, taken = self._samples[group]
        devices = shelf.devices
        taken |= self._holdings.taken_among(devices[len(shelf.own) :]) << len(shelf.own)
        outcome = allocate(ask, devices, taken, shelf.flaw)
        return reasons.setdefault(outcome, _FITS + 1 + len(reasons)) if isinstance(outcome, Reason) else _FITS

    def _regroup(self) -> None:
        grid = self._grid
        if len(self._groups) < grid.size:
            self._groups = np.pad(self._groups, (0, grid.size - len(self._groups)))
        for node in self.stale:
            if (slot := grid.slots.get(node)) is None:
                self._layouts.pop(node, None)
                continue
            shelf = self._shelves.of(node)
            taken = self._holdings.taken_among(shelf.own)
            group = self._group_numbers.setdefault((self._layout(node, shelf), taken), len(self._samples))
            if group == len(self._samples):
                self._samples.append((shelf, taken))
            self._groups[slot] = group
        self.stale.clear()

    def _layout(self, node: str, shelf: Shelf) -> int:
        if (known := self._layouts.get(node)) is None or known[0] is not shelf:
            own = [(each.traits(self._reads), each.fact.get("unsupported")) for each in shelf.own]
            key = *own, *(each.name for each in shelf.shared), shelf.flaw
            known = self._layouts[node] = shelf, self._layout_numbers.setdefault(key, len(self._layout_numbers))
        return known[1]

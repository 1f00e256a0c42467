"""The devices that each node reaches: its own first, then those on the network."""

from typing import NamedTuple

import numpy as np

from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.placement.devices.expected import expected_devices
from deadreckon.core.placement.devices.pools import Device, DevicePools, Slice


class Shelf(NamedTuple):
    own: tuple[Device, ...]
    shared: tuple[Slice, ...]
    # Of any of their pools.
    flaw: str

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.own + tuple([device for each in self.shared for device in each.devices])


def _in_order(slices: dict[str, Slice]) -> list[Slice]:
    return sorted(slices.values(), key=lambda each: (each.pool, each.name))


class _Reach:
    """It lasts until a node changes."""

    def __init__(self) -> None:
        self.of: list[Slice] | None = None
        # By shared slice and slot.
        self.matrix: Mask = np.zeros((0, 0), np.bool_)


class Shelves:
    def __init__(self, grid: Grid, pools: DevicePools) -> None:
        self._grid, self._pools = grid, pools
        self._shelves: dict[str, Shelf] = {}
        self._shared: list[Slice] = []

    def forget(self, node: str) -> None:
        """For "", all of them."""
        if node:
            self._shelves.pop(node, None)
        else:
            self._shelves.clear()
            self._shared = _in_order(self._pools.by_node.get("", {}))

    def of(self, node: str) -> Shelf:
        if (shelf := self._shelves.get(node)) is None:
            declared = self._grid.facts[node].get("expectedDevices")
            own, shared = [] if declared else _in_order(self._pools.by_node.get(node, {})), self._shared_with(node)
            flaw = max((each.flaw for each in (*own, *shared)), default="")
            devices = expected_devices(declared, node) if declared else [one for each in own for one in each.devices]
            shelf = self._shelves[node] = Shelf(tuple(devices), shared, flaw)
        return shelf

    def _shared_with(self, node: str) -> tuple[Slice, ...]:
        if not self._shared:
            return ()
        grid, reach = self._grid, self._grid.derived(_Reach)
        if reach.of is not self._shared:
            masks = [grid.present if each.terms is None else grid.matching_any(each.terms) for each in self._shared]
            reach.of, reach.matrix = self._shared, np.array(masks)
        return tuple([self._shared[row] for row in np.flatnonzero(reach.matrix[:, grid.slots[node]]).tolist()])

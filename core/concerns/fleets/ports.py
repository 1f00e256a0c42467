"""Chooses the host ports of new rooms."""

from collections.abc import Iterator

import numpy as np

from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.fleets import FleetRow
from deadreckon.schemas.fleets import ports_to_assign


class PortChooser:
    def __init__(self, state: State, rooms: Rooms) -> None:
        self._state = state
        self._rooms = rooms

    def for_new_rooms(self, fleet: FleetRow, declared: Json, count: int) -> Iterator[list[Json]]:
        """The ports of up to `count` rooms made from `declared`. Add each room before taking the next."""
        wanted = ports_to_assign(declared["template"])
        for _ in range(count):
            numbers = self._choose(fleet, declared["portRange"], len(wanted))
            yield [{**port, "hostPort": number} for port, number in zip(wanted, numbers, strict=True)]

    def _choose(self, fleet: FleetRow, port_range: Json, count: int) -> list[int]:
        """The least used in the cluster, in rotation: rooms with different ports can share any node."""
        start, end = port_range["start"], port_range["end"]
        use = self._rooms.port_use[start : end + 1]
        chosen: list[int] = []
        level = -1
        while len(chosen) < count:
            # The declaration was checked for enough ports.
            level = use[use > level].min()
            equal = np.flatnonzero(use == level)
            turn = np.searchsorted(equal, fleet.next_port % len(use))
            chosen += (np.concatenate((equal[turn:], equal[:turn]))[: count - len(chosen)] + start).tolist()
            fleet.next_port = chosen[-1] - start + 1
        return chosen

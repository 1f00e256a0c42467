"""The taken and free seats of a fleet's busy rooms, for a fleet that autoscales on a counter or a list."""

from dataclasses import dataclass, field

from deadreckon.core.concerns.fleets.contents import Contents
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.timers import FLEET
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.seats import NO_SEATS, Seats, scales_on_seats, seats_in


@dataclass
class _SeatSums:
    declared: Json
    changed: set[str]
    total: Seats = NO_SEATS
    by_room: dict[str, Seats] = field(default_factory=dict)


class SeatCounts:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms, contents: Contents) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self._contents = contents
        self._sums: dict[str, _SeatSums] = {}
        contents.observers.append(self._room_changed)

    def _room_changed(self, room_key: str) -> None:
        # A room that is gone keeps its contents' row for a moment.
        row = self._contents.row(room_key)
        key = f"{row.namespace}/{row.fleet}"
        fleet = self._fleets.rows.get(key)
        if fleet is None or not scales_on_seats(fleet.declared) or fleet.deleted:
            self._sums.pop(key, None)
            return
        if sums := self._sums.get(key):
            sums.changed.add(room_key)
        self._state.schedule_now(FLEET, key)

    def of(self, key: str) -> Seats:
        declared = self._fleets.rows[key].declared
        if not scales_on_seats(declared):
            return NO_SEATS
        sums = self._sums.get(key)
        if sums is None or sums.declared is not declared:
            every_room = {room for keys in self._rooms.buckets.get(key, {}).values() for room in keys}
            sums = self._sums[key] = _SeatSums(declared, every_room)
        while sums.changed:
            room_key = sums.changed.pop()
            before, now, room = sums.by_room.pop(room_key, NO_SEATS), NO_SEATS, self._rooms.rows.get(room_key)
            if room and room.state == "busy":
                values = self._contents.values(room_key)
                now = sums.by_room[room_key] = seats_in(declared["autoscaling"], values.counters, values.lists)
            sums.total = Seats(sums.total.taken + now.taken - before.taken, sums.total.free + now.free - before.free)
        return sums.total

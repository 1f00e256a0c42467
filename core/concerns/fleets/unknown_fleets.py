"""Warns of rooms that report to a fleet which nobody has declared."""

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.concerns.fleets.timers import UNKNOWN_FLEET
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, quoted
from deadreckon.schemas.fleet_rows import RoomRow

# A report can overtake its fleet's declaration.
_GRACE = 10 * SECOND
# Kubernetes keeps an Event for an hour.
_REPEAT = 1800 * SECOND


class UnknownFleets:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms

    def reported(self, room: RoomRow) -> None:
        state, key = self._state, fleet_key(room)
        if key in self._fleets.rows or not state.logic.matches_rooms:
            return
        if state.timers.due_at(UNKNOWN_FLEET, key) is None:
            state.timers.set(UNKNOWN_FLEET, key, state.now + _GRACE)

    def warn(self, key: str) -> None:
        if key in self._fleets.rows:
            return
        rows = self._rooms.rows
        reporting = [each for keys in self._rooms.buckets.get(key, {}).values() for each in keys if rows[each].report]
        if not reporting:
            return
        room = rows[min(reporting)]
        message = (
            f"Rooms such as {quoted(room.name)} report to the fleet {quoted(room.fleet)}, which the namespace"
            f" {quoted(room.namespace)} does not have. They are never allocated."
        )
        if elsewhere := [each.namespace for each in self._fleets.rows.values() if each.name == room.fleet]:
            message += f" The namespace {quoted(min(elsewhere))} has one: do they report to $(DEADRECKON_API)?"
        self._state.warn("Fleet", {"namespace": room.namespace, "name": room.fleet}, "UnknownFleet", message)
        self._state.timers.set(UNKNOWN_FLEET, key, self._state.now + _REPEAT)

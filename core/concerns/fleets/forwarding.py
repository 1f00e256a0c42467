"""What a fleet's matchmakers are told. A room's own words go out in the step that hears them, also while paused."""

from typing import Any

from typing_extensions import override

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.room_status import RoomStatuses
from deadreckon.core.concerns.fleets.rooms import GOING, Rooms, fleet_key, room_key
from deadreckon.core.concerns.fleets.timers import ROOM_OFFERS
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.fleet_commands import RoomForward
from deadreckon.schemas.fleet_rows import RoomRow

# Maestro has no word for a room that is starting, and one that is reserved is not to be picked.
_STATUSES = {"reserved": "occupied"} | {each: each for each in ("ready", "occupied", "terminating", "terminated")}
# No later ping repeats it, so it outwaits a matchmaker's restart.
_END_EXPIRY = 600 * SECOND


class Forwarding(Listener):
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms, statuses: RoomStatuses) -> None:
        self._state = state
        self._fleets = fleets
        self._statuses = statuses
        # By room, a `ready` that waits for the end of this step. A rollout deletes an old room as soon as its match
        # ends, and a matchmaker with players in its queue would have taken it by then.
        self._offers: dict[str, dict[str, Any]] = {}
        rooms.on_end = self._ended

    def _addressed(self, room: RoomRow) -> dict[str, Any] | None:
        """The fields that all of the room's commands have, or None if nobody is to be told."""
        fleet = self._fleets.rows.get(fleet_key(room))
        if fleet is None or not fleet.declared.get("forwarders") or self._state.cluster.shadow:
            return None
        place = self._statuses.place_of(room)
        names = {"namespace": room.namespace, "fleet": room.fleet, "room": room.name}
        return names | {"host": place["host"], "ports": place["ports"], "forwarders": fleet.declared["forwarders"]}

    def reported(self, room: RoomRow, status: str, details: Json) -> None:
        if status not in _STATUSES or not (fields := self._addressed(room)):
            return
        event, is_going = _STATUSES[status], room.state in GOING
        # The matchmaker would send players there.
        if event in ("ready", "occupied") and (not fields["host"] or (is_going and event == "ready")):
            return
        is_change = details.get("call") == "status"
        fields |= {"call": "status" if is_change else "resync", "event": event}
        fields |= {
            "metadata": details.get("metadata", {}),
            "reason": f"it {'says' if is_change else 'repeats'} {status}",
        }
        self._send_offer_of(room)
        if event == "ready":
            self._offers[_key(room)] = fields
            self._state.schedule_now(ROOM_OFFERS)
        else:
            self._send(fields)

    def announced(self, room: RoomRow, data: Json) -> None:
        if fields := self._addressed(room):
            call, subject = ("playerEvent", "a player") if "player" in data else ("roomEvent", "an event")
            fields |= {"call": call, "event": data["event"], "player": data.get("player")}
            self._send_offer_of(room)
            self._send(fields | {"metadata": data.get("metadata", {}), "reason": f"it tells of {subject}"})

    def _send(self, fields: dict[str, Any]) -> None:
        self._state.emit(RoomForward, **canonical_copy(fields), expires=self._state.expiry)

    def _send_offer_of(self, room: RoomRow) -> None:
        """Before the room's next call, to keep their order."""
        if offer := self._offers.pop(_key(room), None):
            self._send(offer)

    def send_offers(self, _: str = "") -> None:
        offers, self._offers = self._offers, {}
        for offer in offers.values():
            self._send(offer)

    @override
    def events_applied(self) -> None:
        # No timer fires, and no room is deleted either.
        if self._offers and self._state.not_acting_reason():
            self.send_offers()

    def _ended(self, room: RoomRow) -> None:
        self._offers.pop(_key(room), None)
        if room.report and room.state != "stray" and (fields := self._addressed(room)):
            end = RoomForward(
                **fields,
                call="status",
                event="terminated",
                metadata={"roomEvent": "terminated"},
                expires=format_time(self._state.cluster.time + _END_EXPIRY),
                reason="it has ended",
            )
            self._state.send_later(f"{room.namespace}/{room.name}", end)


def _key(room: RoomRow) -> str:
    return room_key(room.namespace, room.fleet, room.name)

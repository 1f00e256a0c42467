"""The policy of fleets, and the list of their events, commands and rows."""

from pydantic import Field

from deadreckon.schemas.base import BadInput, Int64, Json
from deadreckon.schemas.declarations import ConcernSchemas, EventType, Period, PolicySection, Seconds
from deadreckon.schemas.fleet_commands import (
    FleetStatus,
    RoomAllocate,
    RoomCreate,
    RoomDelete,
    RoomForward,
    RoomShield,
    RoomStatus,
    RoomUnavailable,
    RoomUnshield,
)
from deadreckon.schemas.fleet_rows import ANSWERS, FLEET_ROWS, ROOM_CONTENTS, ROOMS
from deadreckon.schemas.fleets import FleetDeclared, FleetName
from deadreckon.schemas.room_events import RoomAnnounced, RoomName, RoomReported, RoomRequested, without_maestro


class FleetRefused(FleetName):
    generation: Int64 | None = None
    message: str = Field(max_length=1024)


def _refusal(declared: Json, error: BadInput) -> tuple[str, Json]:
    identity: Json = {key: declared[key] for key in ("namespace", "name", "uid", "generation") if key in declared}
    return "fleet.refused", {**identity, "message": str(error)}


class RoomPolicy(PolicySection):
    silence_seconds: Period = Field(240, description="Replace an idle room that has not reported for this long.")
    startup_seconds: Period = Field(
        120, description="Replace a room that is not ready this long after its server started."
    )
    hold_seconds: Period = Field(300, description="Hold an allocated room this long for its `occupied` report.")
    cooldown_seconds: Seconds = Field(30, description="Autoscale down only after demand has been lower this long.")
    backoff_seconds: Period = Field(10, description="Wait before replacing rooms that fail again; it doubles.")
    max_backoff_seconds: Period = Field(300, description="The longest wait before replacing failed rooms.")


FLEETS = ConcernSchemas(
    events={
        "fleet.declared": EventType(FleetDeclared, "rooms", "What a fleet should be.", refusal=_refusal),
        "fleet.refused": EventType(
            FleetRefused, "rooms", "A Fleet object is invalid; the running fleet stays as it was."
        ),
        "fleet.deleted": EventType(FleetName, "rooms", "Wind a fleet down; matches finish first."),
        "room.reported": EventType(RoomReported, "rooms", "A room's own word on its state.", refusal=without_maestro),
        "room.requested": EventType(RoomRequested, "rooms", "A caller wants a room, or seats in one."),
        "room.asked": EventType(RoomName, "rooms", "Send this room's `room.status`.", since_logic=5),
        "room.announced": EventType(RoomAnnounced, "rooms", "A room tells of an event, or of a player.", since_logic=5),
        # On the actuator's topic, and without the API server's words, which can quote a template's secrets.
        "room.refused": EventType(RoomName, "bindings", "The API server refused this room's pod.", since_logic=5),
        "room.released": EventType(RoomName, "rooms", "An operator vouches that this room has no match."),
    },
    commands=(
        RoomCreate,
        RoomDelete,
        RoomShield,
        RoomUnshield,
        RoomAllocate,
        RoomUnavailable,
        RoomStatus,
        RoomForward,
        FleetStatus,
    ),
    rows=(
        FLEET_ROWS,
        ROOMS,
        ROOM_CONTENTS,
        ANSWERS,
    ),
    subjects=("room", "fleet", "request"),
    policy=RoomPolicy,
)

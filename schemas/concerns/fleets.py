"""The events, commands, rows and policy of fleets and their rooms. A fleet's declaration is in `schemas.fleets`."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Int64, Json, Name, Schema
from deadreckon.schemas.declarations import (
    ChunkRow,
    CommandData,
    ConcernSchemas,
    EventType,
    Expiring,
    Period,
    PolicySection,
    RowSection,
    Seconds,
)
from deadreckon.schemas.fleets import FleetDeclared, FleetName
from deadreckon.schemas.kinds.metadata import Time


class FleetRefused(FleetName):
    generation: Int64 | None = None
    message: str = Field(max_length=1024)


class FleetEvent(Schema):
    namespace: Name = "default"
    fleet: Name


class RoomName(FleetEvent):
    room: Name


class RoomReported(RoomName):
    status: Literal["ready", "occupied", "terminating", "terminated"]
    sequence: Int64 | None = None


class RoomRequested(FleetEvent):
    request: Name = Field(description="The caller's idempotency key.")
    expires: Time | None = Field(None, description="When the caller stops waiting; no room is given after it.")


class Allocation(RoomName):
    request: Name


class FleetCommand(CommandData):
    namespace: str
    fleet: str


class RoomPort(Schema):
    container: str
    container_port: int
    host_port: int
    name: str
    protocol: str


class RoomCreate(FleetCommand, Expiring):
    """Create the room's pod. Repeated until it is seen."""

    TYPE = "room.create"

    room: str
    version: str
    ports: list[RoomPort]
    template: Json
    fleet_uid: str | None = None


class OnRoom(FleetCommand):
    room: str
    uid: str | None = Field(None, description="Of the room's pod, once it has been seen.")


class RoomDelete(OnRoom, Expiring):
    """Delete the room's pod. Repeated until it is seen terminating."""

    TYPE = "room.delete"


class RoomShield(OnRoom):
    """Mark a busy room so that other tools leave it alone."""

    TYPE = "room.shield"


class RoomUnshield(OnRoom):
    """Take that mark off."""

    TYPE = "room.unshield"


class RoomAnswer(FleetCommand):
    request: str


class PlayerPort(Schema):
    name: str
    port: int
    protocol: str


class RoomAllocate(RoomAnswer):
    """The answer to a request: this room."""

    TYPE = "room.allocate"

    room: str
    host: str
    ports: list[PlayerPort]


class RoomUnavailable(RoomAnswer):
    """The answer to a request: no room."""

    TYPE = "room.unavailable"

    code: Literal["NoReadyRoom", "NoSuchFleet", "NotActing", "Expired"]


class FleetStatus(FleetCommand):
    """Write the fleet's status. Sent when it changes."""

    TYPE = "fleet.status"

    uid: str | None = None
    generation: int | None = Field(None, description="The declaration in force.")
    version: str
    desired: int
    replicas: int = Field(description="Rooms not being deleted.")
    ready: int
    occupied: int = Field(description="Occupied or allocated.")
    updated: int = Field(description="Rooms of the current version.")
    state: Literal["Steady", "Scaling", "RollingOut", "Stalled", "Refused", "Deleting", "Deleted"]
    message: str


@dataclass(slots=True)
class FleetRow:
    namespace: str
    name: str
    # The data of the `fleet.declared` in force.
    declared: Json
    seen: int = 0
    deleted: bool = False
    refusal: str = ""
    desired: int = 0
    # Since when autoscaling has asked for fewer rooms, and the most it has asked for since.
    lower_since_at: int | None = None
    lower_peak: int = 0
    failures_in_a_row: int = 0
    failed_at: int = 0
    last_failure: str = ""
    retry_at: int = 0
    next_port: int = 0
    status: Json = field(default_factory=dict)
    status_at: int = 0


RoomState = Literal["stray", "starting", "unknown", "ready", "busy", "failed", "deleting"]
# Its node is cordoned by a drain; or has passed the recheck too, so the room is to be replaced.
RoomDrain = Literal["", "cordoned", "leaving"]


@dataclass(slots=True)
class RoomRow:
    namespace: str
    fleet: str
    name: str
    heard_at: int
    state: RoomState = "stray"
    version: str = ""
    # Of its pod, once seen.
    uid: str = ""
    created_at: int | None = None
    ports: list[Json] = field(default_factory=list)
    report: str = ""
    sequence: int | None = None
    unready_at: int | None = None
    was_ready: bool = False
    request: str = ""
    held_until_at: int = 0
    drain: RoomDrain = ""
    # When its `room.create` or `room.delete` was last sent.
    commanded_at: int = 0
    deleted: Literal["", "ready", "idle"] = ""
    shielded: bool = False
    warned: bool = False


class RoomPolicy(PolicySection):
    silence_seconds: Period = Field(240, description="Replace an idle room that has not reported for this long.")
    startup_seconds: Period = Field(
        120, description="Replace a room that is not ready this long after its pod started."
    )
    hold_seconds: Period = Field(300, description="Hold an allocated room this long for its `occupied` report.")
    cooldown_seconds: Seconds = Field(30, description="Autoscale down only after demand has been lower this long.")
    backoff_seconds: Period = Field(10, description="Wait before replacing rooms that fail again; it doubles.")
    max_backoff_seconds: Period = Field(300, description="The longest wait before replacing failed rooms.")


FLEET_ROWS = RowSection("fleet", "rooms", FleetRow)
ROOMS = RowSection("room", "rooms", RoomRow)
ANSWERS = RowSection("answers", "rooms", ChunkRow)

FLEETS = ConcernSchemas(
    events={
        "fleet.declared": EventType(FleetDeclared, "rooms", "What a fleet should be."),
        "fleet.refused": EventType(
            FleetRefused, "rooms", "A Fleet object is invalid; the running fleet stays as it was."
        ),
        "fleet.deleted": EventType(FleetName, "rooms", "Wind a fleet down; matches finish first."),
        "room.reported": EventType(RoomReported, "rooms", "A room's own word on its state."),
        "room.requested": EventType(RoomRequested, "rooms", "A caller wants a ready room."),
        "room.released": EventType(RoomName, "rooms", "An operator vouches that this room has no match."),
    },
    commands=(RoomCreate, RoomDelete, RoomShield, RoomUnshield, RoomAllocate, RoomUnavailable, FleetStatus),
    rows=(
        FLEET_ROWS,
        ROOMS,
        ANSWERS,
    ),
    subjects=("room", "fleet"),
    policy=RoomPolicy,
)

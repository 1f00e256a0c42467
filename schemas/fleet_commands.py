"""The commands for fleets and their rooms, and the answers to requests."""

from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.declarations import CommandData, Expiring
from deadreckon.schemas.room_contents import PendingAllocation, RoomChanges, RoomCounter, RoomList
from deadreckon.schemas.sidecar import SidecarSettings


class FleetCommand(CommandData):
    namespace: str
    fleet: str


class RoomPort(Schema):
    container: str
    container_port: int
    host_port: int = Field(description="0 with the policy `none`.")
    name: str
    protocol: str
    policy: str | None = Field(None, description="As in the fleet's `ports`, or `sdk`. Absent for one of the template.")


class RoomCreate(FleetCommand, Expiring):
    """Create the room's pod. Repeated until it is seen."""

    TYPE = "room.create"

    room: str
    version: str
    ports: list[RoomPort]
    template: Json
    fleet_uid: str | None = None
    sidecar: SidecarSettings | None = Field(None, description="For a fleet with `sdk`.")
    report_refusal: bool | None = Field(None, description="Send `room.refused` if the API server refuses the pod.")


class OnRoom(FleetCommand):
    room: str
    uid: str | None = Field(None, description="Of the room's pod, once it has been seen.")


class RoomCrash(Schema):
    container: str
    message: str
    fleet_uid: str | None = None


class RoomDelete(OnRoom, Expiring):
    """Delete the room's pod. Repeated until it is seen terminating."""

    TYPE = "room.delete"

    crash: RoomCrash | None = Field(None, description="To report as an Event, with that container's last log lines.")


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
    requested_fleet: str | None = Field(None, description="The request's fleet, if the room is of another.")
    node: str | None = None
    number: int | None = Field(None, description="Among this room's allocations, from 1.")
    backfill: bool | None = Field(None, description="The room had a match already.")
    changes: RoomChanges | None = Field(None, description="What this allocation changed.")
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    counters: dict[str, RoomCounter] | None = None
    lists: dict[str, RoomList] | None = None


class RoomUnavailable(RoomAnswer):
    """The answer to a request: no room."""

    TYPE = "room.unavailable"

    code: Literal["NoReadyRoom", "NoSuchFleet", "NotActing", "Expired"]
    message: str | None = Field(None, description="What ruled the rooms out.")


RoomPhase = Literal["missing", "starting", "ready", "reserved", "allocated", "occupied", "failed", "deleting"]


class RoomStatus(OnRoom):
    """A room's state and contents. Sent when they change, and in answer to `room.asked`."""

    TYPE = "room.status"

    version: str
    state: RoomPhase
    node: str
    host: str
    ports: list[PlayerPort]
    labels: dict[str, str]
    annotations: dict[str, str]
    counters: dict[str, RoomCounter]
    lists: dict[str, RoomList]
    allocations: int = Field(description="The number of its last allocation.")
    pending: list[PendingAllocation] = Field(description="Counted above, and not yet in the server's reports.")


class ServedVersion(Schema):
    version: str
    template: str = Field(description="The digest of its whole template.")


class RoomForward(OnRoom, Expiring):
    """Tell the fleet's matchmakers what a room has said, or that it has ended. Never repeated."""

    TYPE = "room.forward"

    call: Literal["resync", "status", "roomEvent", "playerEvent"]
    event: str = Field(description="The room's status, or the event's name.")
    player: str | None = None
    host: str
    ports: list[PlayerPort]
    metadata: Json
    forwarders: list[Json] = Field(description="As the fleet declares them.")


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
    served: ServedVersion | None = Field(None, description="The last that served, until the one in force does.")

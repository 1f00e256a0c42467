"""The events, commands, rows and policy of fleets and their rooms. A fleet's declaration is in `schemas.fleets`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from deadreckon.schemas.base import BadInput, Int64, Json, Name, Schema, field_path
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
from deadreckon.schemas.limits import Limit
from deadreckon.schemas.maestro import CallMetadata, MaestroReport, PlayerEventName
from deadreckon.schemas.room_contents import (
    REPORT_BYTES,
    REQUEST_BYTES,
    AllocationNumber,
    Annotations,
    CounterChanges,
    Labels,
    ListChanges,
    PendingAllocation,
    RoomChanges,
    RoomCounter,
    RoomCounters,
    RoomList,
    RoomLists,
    RoomMetadata,
    RoomPriorities,
    RoomSelectors,
    ShortText,
)
from deadreckon.schemas.sidecar import SidecarSettings
from deadreckon.schemas.stored.fields import Since


class FleetRefused(FleetName):
    generation: Int64 | None = None
    message: str = Field(max_length=1024)


def _refusal(declared: Json, error: BadInput) -> tuple[str, Json]:
    identity: Json = {key: declared[key] for key in ("namespace", "name", "uid", "generation") if key in declared}
    return "fleet.refused", {**identity, "message": str(error)}


class FleetEvent(Schema):
    namespace: Name = "default"
    fleet: Name


class RoomName(FleetEvent):
    room: Name


def _refuse_unknown_fields(schema: type[Schema], data: Any, telling: frozenset[str]) -> Any:
    """Producers for older releases may send fields of their own. One that sends a `telling` field is not among them."""
    if isinstance(data, dict) and not telling.isdisjoint(data):
        for name, value in data.items():
            if name not in schema.model_fields and value is not None:
                raise ValueError(f"{field_path((str(name),))} is not a known field")
    return data


def _check_size(event: Schema, limit: Limit, fields: frozenset[str]) -> None:
    if len(event.model_dump_json(include=set(fields), by_alias=True, exclude_none=True).encode()) > limit.most:
        raise ValueError(f"has {limit}")


_REPORTED_CONTENTS = frozenset({"counters", "lists", "labels", "annotations", "seen"})
CRITERIA = frozenset({"selectors", "priorities", "scheduling", "counters", "lists", "metadata"})
# Ignoring one of these would answer with a room that the caller did not ask for.
_MISPLACED_CRITERIA = frozenset({"selector", "matchLabels", "matchExpressions", "gameServerSelectors"})


class RoomReported(RoomName):
    status: Annotated[
        Literal["starting", "ready", "reserved", "occupied", "terminating", "terminated"],
        Since(5, ("starting", "reserved")),
    ]
    sequence: Int64 | None = None
    counters: Annotated[RoomCounters | None, Since(5)] = None
    lists: Annotated[RoomLists | None, Since(5)] = None
    labels: Annotated[Labels | None, Since(5)] = None
    annotations: Annotated[Annotations | None, Since(5)] = None
    seen: Annotated[AllocationNumber | None, Since(5)] = Field(
        None, description="The last allocation whose changes these values include."
    )
    maestro: Annotated[MaestroReport | None, Since(5)] = Field(None, description="The rest of a call of Maestro's.")

    @model_validator(mode="before")
    @classmethod
    def _understood(cls, data: Any) -> Any:
        return _refuse_unknown_fields(cls, data, _REPORTED_CONTENTS)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.counters or self.lists or self.labels or self.annotations:
            _check_size(self, REPORT_BYTES, _REPORTED_CONTENTS)
        return self


def _without_maestro(report: Json, error: BadInput) -> tuple[str, Json]:
    """A ping always has `maestro`, and must still count while a cluster waits to be raised."""
    if report["status"] in ("starting", "reserved") or not _REPORTED_CONTENTS.isdisjoint(report):
        raise error.within("data")
    return "room.reported", {name: value for name, value in report.items() if name != "maestro"}


class RoomAnnounced(RoomName):
    event: Name
    player: ShortText | None = Field(None, description="Makes it a player event: `playerJoin` or `playerLeft`.")
    timestamp: Int64 | None = Field(None, description="The server's own, for whoever reads the history.")
    metadata: CallMetadata | None = None

    @model_validator(mode="after")
    def _known_player_event(self) -> Self:
        if self.player is not None and self.event not in get_args(PlayerEventName):
            raise ValueError("event: should be playerJoin or playerLeft, since there is a player")
        return self


class RoomCriteria(Schema):
    """Which room a caller wants, and what to change in it."""

    selectors: Annotated[RoomSelectors | None, Since(5)] = Field(None, description="Tried in order.")
    priorities: Annotated[RoomPriorities | None, Since(5)] = None
    scheduling: Annotated[Literal["pack", "spread"] | None, Since(5)] = Field(None, description="Default: the fleet's.")
    counters: Annotated[CounterChanges | None, Since(5)] = None
    lists: Annotated[ListChanges | None, Since(5)] = None
    metadata: Annotated[RoomMetadata | None, Since(5)] = None

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if not CRITERIA.isdisjoint(self.model_fields_set):
            _check_size(self, REQUEST_BYTES, CRITERIA)
        return self


class RoomRequested(RoomCriteria, FleetEvent):
    request: Name = Field(description="The caller's idempotency key.")
    expires: Time | None = Field(None, description="When the caller stops waiting; no room is given after it.")

    @model_validator(mode="before")
    @classmethod
    def _understood(cls, data: Any) -> Any:
        return _refuse_unknown_fields(cls, data, CRITERIA | _MISPLACED_CRITERIA)


class Allocation(RoomName):
    request: Name
    requested_fleet: Annotated[Name | None, Since(5)] = None
    number: Annotated[AllocationNumber | None, Since(5)] = None
    backfill: Annotated[bool | None, Since(5)] = None
    changes: Annotated[RoomChanges | None, Since(5)] = None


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


@dataclass(slots=True)
class RoomBackoff:
    """For rooms of the fallback, what `FleetRow` has for those of the declaration in force."""

    failures_in_a_row: int = 0
    failed_at: int = 0
    last_failure: str = ""
    retry_at: int = 0
    early_crashes: int = 0
    is_crash_looping: bool = False


@dataclass(slots=True)
class CrashRow:
    room: str
    version: str
    container: str
    # None if only its restart was seen, or it hung.
    exit_code: int | None
    reason: str
    time: int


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
    # The newest declaration of which a room is proven, or that was replaced while it served well.
    last_served: Json = field(default_factory=dict)
    # Set while lost rooms are replaced from `last_served`.
    fallback: RoomBackoff | None = None
    # The newest first.
    crashes: list[CrashRow] = field(default_factory=list)
    crash_count: int = 0
    # How many requests got each answer: `Allocated`, or a code.
    answers: dict[str, int] = field(default_factory=dict)
    stall_warned_at: int | None = None
    # Rooms as declared that served, and failed before they were proven, since the last that was.
    early_crashes: int = 0
    is_crash_looping: bool = False


RoomState = Literal["stray", "starting", "unknown", "ready", "busy", "failed", "deleting"]
# Its node is cordoned by a drain; or has passed the recheck too, so the room is to be replaced.
RoomDrain = Literal["", "cordoned", "leaving"]
NodeStanding = Literal["fine", "leaving", "unreachable"]
RoomMaturity = Literal["new", "available", "proven"]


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
    # Of its last call of Maestro's `/status`.
    change_sequence: int | None = None
    # Of the declaration that we made it from, and whether that was the fleet's fallback.
    revision: str = ""
    is_fallback: bool = False
    # Its version's `container`, `sdk`, `timeouts`, `counters` and `lists`. None until its fleet is declared.
    settings: Json | None = None
    # Since when it has a node and its server does not run yet.
    pulling_at: int | None = None
    # The time of day from which its containers' exits are seen.
    watched_since: int | None = None
    node_standing: NodeStanding = "fine"
    # Its node's standing when a room that we made got there, until that is fine again. None before.
    arrival_standing: NodeStanding | None = None
    # Its server has yet to confirm an allocation, so it is busy whatever it reports.
    claimed: bool = False
    # The API server has refused its pod, and no later attempt is seen to have made it.
    is_refused: bool = False
    # Since when it has been ready or busy without a break.
    serving_since_at: int | None = None
    # Logics 1 to 4 do not follow it, and trust every room.
    maturity: RoomMaturity = "proven"
    # Kept only until it is proven.
    has_had_match: bool = False


@dataclass(slots=True)
class ContentsRow:
    """Of the room with the same key."""

    namespace: str
    fleet: str
    name: str
    # Its server has reported, in this history.
    is_heard: bool = False
    # As last reported. Counters and lists that were never reported are the fleet's, with our changes.
    labels: Json = field(default_factory=dict)
    annotations: Json = field(default_factory=dict)
    counters: Json | None = None
    lists: Json | None = None
    # Which of "counters" and "lists" its server has reported.
    reported: list[str] = field(default_factory=list)
    # The `labels` and `annotations` of allocations that are no longer pending.
    given: Json = field(default_factory=dict)
    allocations: int = 0
    seen: int | None = None
    # Each is what is left of an allocation's changes, with its `number`, `until` when it lapses, whether it was a
    # `backfill`, and whether it `holds` the room against a `ready` that has no `seen`.
    pending: list[Json] = field(default_factory=list)
    # An allocation whose changes were lost with history may be pending until then.
    unsure_until_at: int = 0
    # The digest of its last `room.status`.
    sent: str = ""
    sent_at: int = 0


class RoomPolicy(PolicySection):
    silence_seconds: Period = Field(240, description="Replace an idle room that has not reported for this long.")
    startup_seconds: Period = Field(
        120, description="Replace a room that is not ready this long after its server started."
    )
    hold_seconds: Period = Field(300, description="Hold an allocated room this long for its `occupied` report.")
    cooldown_seconds: Seconds = Field(30, description="Autoscale down only after demand has been lower this long.")
    backoff_seconds: Period = Field(10, description="Wait before replacing rooms that fail again; it doubles.")
    max_backoff_seconds: Period = Field(300, description="The longest wait before replacing failed rooms.")


FLEET_ROWS = RowSection("fleet", "rooms", FleetRow)
ROOMS = RowSection("room", "rooms", RoomRow)
ROOM_CONTENTS = RowSection("contents", "rooms", ContentsRow)
ANSWERS = RowSection("answers", "rooms", ChunkRow)

FLEETS = ConcernSchemas(
    events={
        "fleet.declared": EventType(FleetDeclared, "rooms", "What a fleet should be.", refusal=_refusal),
        "fleet.refused": EventType(
            FleetRefused, "rooms", "A Fleet object is invalid; the running fleet stays as it was."
        ),
        "fleet.deleted": EventType(FleetName, "rooms", "Wind a fleet down; matches finish first."),
        "room.reported": EventType(RoomReported, "rooms", "A room's own word on its state.", refusal=_without_maestro),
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

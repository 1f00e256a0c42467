"""What the model stores of fleets and their rooms."""

from dataclasses import dataclass, field
from typing import Literal

from deadreckon.schemas.base import Json
from deadreckon.schemas.declarations import ChunkRow, RowSection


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


FLEET_ROWS = RowSection("fleet", "rooms", FleetRow)
ROOMS = RowSection("room", "rooms", RoomRow)
ROOM_CONTENTS = RowSection("contents", "rooms", ContentsRow)
ANSWERS = RowSection("answers", "rooms", ChunkRow)

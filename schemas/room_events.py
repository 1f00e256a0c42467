"""What a room reports and a caller requests."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from deadreckon.schemas.base import BadInput, Int64, Json, Name, Schema, field_path
from deadreckon.schemas.kinds.metadata import Time
from deadreckon.schemas.limits import Limit
from deadreckon.schemas.maestro import CallMetadata, MaestroReport, PlayerEventName
from deadreckon.schemas.room_contents import (
    REPORT_BYTES,
    REQUEST_BYTES,
    AllocationNumber,
    Amount,
    Annotations,
    CounterChanges,
    Labels,
    ListChanges,
    RoomChanges,
    RoomCounters,
    RoomLists,
    RoomMetadata,
    RoomPriorities,
    RoomSelectors,
    ShortText,
)
from deadreckon.schemas.stored.fields import Since


class FleetEvent(Schema):
    namespace: Name = "default"
    fleet: Name


class RoomName(FleetEvent):
    room: Name


def _refuse_unknown_fields(schema: type[Schema], data: Any, telling: frozenset[str]) -> Any:
    """Producers for older releases may send fields of their own. One that sends a `telling` field is not among them."""
    if isinstance(data, dict) and not telling.isdisjoint(data):
        known = schema.model_fields
        for name, value in data.items():
            if name not in known and value is not None:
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


def without_maestro(report: Json, error: BadInput) -> tuple[str, Json]:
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
    number: Annotated[Amount | None, Since(5)] = None
    backfill: Annotated[bool | None, Since(5)] = None
    changes: Annotated[RoomChanges | None, Since(5)] = None

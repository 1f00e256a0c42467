"""Every event type: the model of its `data`, and the topic it travels on. Concerns declare their own.

What is imported `as` itself is a released name of this module.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from deadreckon.schemas.base import Json, Name, Schema
from deadreckon.schemas.concerns.fleets import FleetRefused as FleetRefused
from deadreckon.schemas.concerns.launches import HostReleased as HostReleased, VmOutcome as VmOutcome
from deadreckon.schemas.concerns.permits import CheckReported as CheckReported
from deadreckon.schemas.concerns.registry import CONCERN_SCHEMAS
from deadreckon.schemas.declarations import EventType as EventType
from deadreckon.schemas.heartbeats import HEARTBEAT_EVENTS
from deadreckon.schemas.kinds.metadata import ResourceVersion
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.room_events import (
    Allocation as Allocation,
    FleetEvent,
    RoomName as RoomName,
    RoomReported as RoomReported,
    RoomRequested as RoomRequested,
)
from deadreckon.schemas.stored.versions import LOGIC

INPUT_TOPICS = ("nodes", "pods", "bindings", "vms", "rooms", "control")


def _known_logic(number: int) -> int:
    if number > LOGIC:
        raise ValueError(f"this release decides by logic {LOGIC} at most, not {number}; upgrade every worker first")
    return number


class Empty(Schema):
    pass


class ListMarker(Schema):
    kind: Name
    list: Name = Field(description="Pairs the start of a list with its end.")
    resource_version: ResourceVersion = ""
    tagged: bool | None = Field(None, description="Only objects whose field `list` names this list are part of it.")
    heartbeats: bool | None = Field(None, description="Its sender also sends `watcher.heartbeat`.")


class BindingOutcome(Schema):
    uid: Name
    node: Name
    reason: str | None = None
    command: str | None = Field(None, description="The id of the `pod.bind` answered.")


class BindingRejected(BindingOutcome):
    gone: bool | None = Field(None, description="The pod no longer exists. It may have been bound, and run, first.")


class ModeChanged(Schema):
    mode: Literal["live", "shadow"]


class LogicRaised(Schema):
    logic: Annotated[int, AfterValidator(_known_logic)] = Field(ge=1)


class HistoryLost(Schema):
    reason: str = Field(max_length=1024)
    policy: Policy | None = Field(None, description="The last policy known.")
    mode: Literal["live", "shadow"] | None = None
    paused: bool | None = None


class BarrierReached(Schema):
    barrier: Name
    resource_version: ResourceVersion | None = Field(None, description="An older list of pods is not trusted.")
    allocations: tuple[Allocation, ...] = Field((), description="Every `room.allocate` published in the hold time.")


EVENTS: dict[str, EventType] = {
    **{
        f"{kind.word}.{change}": EventType(
            kind.model, kind.topic, f"A {kind.name} {meaning}.", kind.name, kind.since_logic
        )
        for kind in KINDS.values()
        for change, meaning in (("observed", "was added or changed"), ("deleted", "is gone"))
    },
    "list.started": EventType(ListMarker, "pods", "A complete list of one kind follows, on that kind's topic."),
    "list.ended": EventType(ListMarker, "pods", "The list is over: what it lacked is deleted."),
    "binding.succeeded": EventType(BindingOutcome, "bindings", "The API server accepted the bind."),
    "binding.rejected": EventType(BindingRejected, "bindings", "No copy of the bind can succeed any more."),
    "binding.unknown": EventType(BindingOutcome, "bindings", "The bind may have happened, or still may."),
    **{name: event for concern in CONCERN_SCHEMAS for name, event in concern.events.items()},
    "policy.changed": EventType(Policy, "control", "The whole policy; what it leaves out takes its default."),
    "mode.changed": EventType(ModeChanged, "control", "Act for real, or only in shadow."),
    "acting.paused": EventType(Empty, "control", "Stop all acting, and all timers."),
    "acting.resumed": EventType(Empty, "control", "Act again."),
    "logic.raised": EventType(LogicRaised, "control", "Every worker knows this decision logic: use it from here on."),
    "history.lost": EventType(HistoryLost, "control", "Needed history is gone: forget the model and list again."),
    "barrier.reached": EventType(BarrierReached, "control", "Every command before a `cluster.barrier` is answered."),
    **HEARTBEAT_EVENTS,
    "clock.ticked": EventType(Empty, "control", "Only time passes."),
}
# The kinds that come in lists, and the topic that each travels on with its markers.
LISTED_KINDS: dict[str, str] = {name: kind.topic for name, kind in KINDS.items()}
LISTED_KINDS |= {"Fleet": "rooms", "NodePool": "nodes"}
_OF_ONE_API = {f"{name}.{api.name}": kind for name, kind in KINDS.items() for api in kind.apis}
LISTED_KINDS |= {name: kind.topic for name, kind in _OF_ONE_API.items()}
_DECLARED_BY = {"Fleet": "fleet.declared", "NodePool": "pool.declared"}


def listed_since(kind: str) -> int:
    """Under an older logic, its list markers mean nothing."""
    watched = KINDS.get(kind) or _OF_ONE_API.get(kind)
    return watched.since_logic if watched else EVENTS[_DECLARED_BY[kind]].since_logic


def topic_of(event: Json) -> str:
    """The input topic, without its prefix, of a valid event."""
    if event["type"].startswith("list."):
        return LISTED_KINDS.get(str(event["data"]["kind"]), "pods")
    return EVENTS[event["type"]].topic


# A released name.
InFleet = FleetEvent

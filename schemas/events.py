"""Every event type: the model of its `data`, and the topic it travels on."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from deadreckon.schemas import kubernetes as kube
from deadreckon.schemas.base import Int64, Json, Name, Schema, Version
from deadreckon.schemas.fleets import FleetDeclared, FleetName
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.versions import LOGIC

INPUT_TOPICS = ("nodes", "pods", "bindings", "vms", "rooms", "control")

_KIND_TOPICS = {"Node": "nodes", "PersistentVolume": "nodes", "Fleet": "rooms"}


def _known_logic(number: int) -> int:
    if number > LOGIC:
        raise ValueError(f"this release decides by logic {LOGIC} at most, not {number}; upgrade every worker first")
    return number


class Empty(Schema):
    pass


class ListMarker(Schema):
    kind: Name
    list: Name = Field(description="Pairs the start of a list with its end.")
    resource_version: kube.ResourceVersion = ""
    tagged: bool | None = Field(None, description="Only objects whose field `list` names this list are part of it.")


class BindingOutcome(Schema):
    uid: Name
    node: Name
    reason: str | None = None
    command: str | None = Field(None, description="The id of the `pod.bind` answered.")


class BindingRejected(BindingOutcome):
    gone: bool | None = Field(None, description="The pod no longer exists. It may have been bound, and run, first.")


class VmOutcome(Schema):
    uid: Name = Field(description="Of the pod.")
    reason: str | None = None


class HostReleased(Schema):
    node: Name


class CheckReported(Schema):
    namespace: Name = "default"
    workload: Name
    version: Version
    check: Name
    status: Literal["pending", "succeeded", "failed"]
    sequence: Int64 | None = None
    message: str | None = Field(None, max_length=1024)


class FleetRefused(FleetName):
    generation: Int64 | None = None
    message: str = Field(max_length=1024)


class InFleet(Schema):
    namespace: Name = "default"
    fleet: Name


class RoomName(InFleet):
    room: Name


class RoomReported(RoomName):
    status: Literal["ready", "occupied", "terminating", "terminated"]
    sequence: Int64 | None = None


class RoomRequested(InFleet):
    request: Name = Field(description="The caller's idempotency key.")
    expires: kube.Time | None = Field(None, description="When the caller stops waiting; no room is given after it.")


class ModeChanged(Schema):
    mode: Literal["live", "shadow"]


class LogicRaised(Schema):
    logic: Annotated[int, AfterValidator(_known_logic)] = Field(ge=1)


class HistoryLost(Schema):
    reason: str = Field(max_length=1024)
    policy: Policy | None = Field(None, description="The last policy known.")
    mode: Literal["live", "shadow"] | None = None
    paused: bool | None = None


class Allocation(RoomName):
    request: Name


class BarrierReached(Schema):
    barrier: Name
    resource_version: kube.ResourceVersion | None = Field(None, description="An older list of pods is not trusted.")
    allocations: tuple[Allocation, ...] = Field((), description="Every `room.allocate` published in the hold time.")


@dataclass(frozen=True)
class EventType:
    schema: type[Schema]
    topic: str
    summary: str
    # The Kubernetes kind, when `data` is such an object.
    kind: str = ""


def _kind_topic(kind: object) -> str:
    return _KIND_TOPICS.get(str(kind), "pods")


EVENTS: dict[str, EventType] = {
    **{
        f"{word}.{change}": EventType(schema, _kind_topic(kind), f"A {kind} {meaning}.", kind)
        for kind, (word, schema) in kube.KINDS.items()
        for change, meaning in (("observed", "was added or changed"), ("deleted", "is gone"))
    },
    "list.started": EventType(ListMarker, "pods", "A complete list of one kind follows, on that kind's topic."),
    "list.ended": EventType(ListMarker, "pods", "The list is over: what it lacked is deleted."),
    "binding.succeeded": EventType(BindingOutcome, "bindings", "The API server accepted the bind."),
    "binding.rejected": EventType(BindingRejected, "bindings", "No copy of the bind can succeed any more."),
    "binding.unknown": EventType(BindingOutcome, "bindings", "The bind may have happened, or still may."),
    "vm.started": EventType(VmOutcome, "vms", "The pod's VM is running."),
    "vm.failed": EventType(VmOutcome, "vms", "The pod's VM did not start, or died, and is gone."),
    "vm.stopped": EventType(VmOutcome, "vms", "The pod's VM is gone."),
    "host.released": EventType(HostReleased, "vms", "An operator vouches that no VM runs on this host."),
    "check.reported": EventType(CheckReported, "control", "The verdict of one check on one version of a workload."),
    "fleet.declared": EventType(FleetDeclared, "rooms", "What a fleet should be."),
    "fleet.refused": EventType(FleetRefused, "rooms", "A Fleet object is invalid; the running fleet stays as it was."),
    "fleet.deleted": EventType(FleetName, "rooms", "Wind a fleet down; matches finish first."),
    "room.reported": EventType(RoomReported, "rooms", "A room's own word on its state."),
    "room.requested": EventType(RoomRequested, "rooms", "A caller wants a ready room."),
    "room.released": EventType(RoomName, "rooms", "An operator vouches that this room has no match."),
    "policy.changed": EventType(Policy, "control", "The whole policy; what it leaves out takes its default."),
    "mode.changed": EventType(ModeChanged, "control", "Act for real, or only in shadow."),
    "acting.paused": EventType(Empty, "control", "Stop all acting, and all timers."),
    "acting.resumed": EventType(Empty, "control", "Act again."),
    "logic.raised": EventType(LogicRaised, "control", "Every worker knows this decision logic: use it from here on."),
    "history.lost": EventType(HistoryLost, "control", "Needed history is gone: forget the model and list again."),
    "barrier.reached": EventType(BarrierReached, "control", "Every command before a `cluster.barrier` is answered."),
    "clock.ticked": EventType(Empty, "control", "Only time passes."),
}


def topic_of(event: Json) -> str:
    """The input topic, without its prefix, of a valid event."""
    if event["type"].startswith("list."):
        return _kind_topic(event["data"]["kind"])
    return EVENTS[event["type"]].topic

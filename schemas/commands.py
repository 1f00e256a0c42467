"""Every command type, the model of its `data`, and its CloudEvents form."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import BadInput, Json, Schema, format_time, parse_time


@dataclass(slots=True)
class Command:
    type: str
    data: Json
    cluster: str
    # Of the journal entry that caused it, and its position among that entry's commands.
    offset: int
    index: int
    time: int
    # Decided in shadow mode: never to be applied.
    shadow: bool = False

    @property
    def id(self) -> str:
        return f"{self.cluster}/{self.offset}/{self.index}"

    def expired(self, now: int) -> bool:
        return "expires" in self.data and now > parse_time(self.data["expires"])

    def to_json(self) -> Json:
        return {
            "specversion": "1.0",
            "id": self.id,
            "source": "/deadreckon/decider",
            # Another type altogether, so that an actuator that knows nothing of shadow mode cannot apply it.
            "type": f"shadow.{self.type}" if self.shadow else self.type,
            "time": format_time(self.time),
            "datacontenttype": "application/json",
            "cluster": self.cluster,
            "data": self.data,
        }

    @classmethod
    def from_json(cls, event: Json) -> "Command":
        try:
            cluster, offset, index = event["id"].rsplit("/", 2)
            name = event["type"].removeprefix("shadow.")
            time = parse_time(event["time"])
            return cls(name, dict(event["data"]), cluster, int(offset), int(index), time, name != event["type"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BadInput("", f"not a command: {error!r}") from None


class Reasoned(Schema):
    reason: str


class Expiring(Reasoned):
    expires: str = Field(description="Not to be applied after this time.")


class OnPod(Reasoned):
    namespace: str
    name: str
    uid: str


class OnPodAndNode(OnPod):
    node: str


class PodUnschedulable(OnPod):
    message: str
    code: Literal["Unschedulable", "UnsupportedConstraint", "WaitingForVolume"] = Field(
        description="The PodScheduled condition's reason. Only `Unschedulable` makes autoscalers add nodes."
    )
    nominated: str | None = Field(None, description="The node where room is being freed for it.")


class PodPermit(OnPod):
    message: str
    code: Literal["WaitingForChecks", "CheckFailed", "ChecksTimedOut"]
    workload: str
    version: str
    checks: list[str]
    gated: bool = Field(description="Held by a scheduling gate, so the PodScheduled condition is not ours to write.")


class PodEvict(OnPodAndNode, Expiring):
    plan: str | None = Field(None, description="For a drain: apply only while the node's taint has this value.")
    preemptor: str | None = Field(None, description="For a preemption: the pod that needs the room.")
    force: bool | None = Field(None, description="No victim within the budgets would do: delete, do not evict.")


class VmCommand(OnPodAndNode):
    launcher: bool = Field(description="True for the host's launcher; false where the kubelet runs VMs itself.")
    grace_seconds: int


class VmLaunch(VmCommand):
    image: str
    cpu: int = Field(description="Millicores.")
    memory: int = Field(description="Bytes.")


class OnNode(Reasoned):
    node: str
    uid: str
    plan: str = Field(description="The value of the taint `deadreckon.io/disrupted`.")


class NodeDisruption(OnNode, Expiring):
    pass


class NodePlan(Reasoned):
    node: str
    moves: dict[str, str] = Field(description="Where each pod, as namespace/name, would go.")


class InFleet(Reasoned):
    namespace: str
    fleet: str


class RoomPort(Schema):
    container: str
    name: str
    container_port: int
    host_port: int
    protocol: str


class RoomCreate(InFleet, Expiring):
    room: str
    version: str
    ports: list[RoomPort]
    template: Json
    fleet_uid: str | None = None


class OnRoom(InFleet):
    room: str
    uid: str | None = Field(None, description="Of the room's pod, once it has been seen.")


class RoomDelete(OnRoom, Expiring):
    pass


class RoomAnswer(InFleet):
    request: str


class PlayerPort(Schema):
    name: str
    port: int
    protocol: str


class RoomAllocate(RoomAnswer):
    room: str
    host: str
    ports: list[PlayerPort]


class RoomUnavailable(RoomAnswer):
    code: Literal["NoReadyRoom", "NoSuchFleet", "NotActing", "Expired"]


class FleetStatus(InFleet):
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


class ObjectWarning(Reasoned):
    kind: Literal["Node", "Pod", "Fleet"]
    namespace: str
    name: str
    uid: str
    code: str = Field(description="The Event's reason.")
    message: str


class Barrier(Reasoned):
    barrier: str
    hold_seconds: float = Field(description="How far back the answer must list allocations.")


COMMANDS: dict[str, tuple[type[Schema], str]] = {
    "pod.bind": (OnPodAndNode, "Bind the pod. Repeated until it is seen bound."),
    "pod.unschedulable": (PodUnschedulable, "Say why the pod stays pending. Sent when the message changes."),
    "pod.wait": (PodPermit, "Say which checks the pod waits for."),
    "pod.reject": (PodPermit, "Say that a check failed or timed out; the pod is parked."),
    "pod.ungate": (OnPod, "Remove the gate `deadreckon.io/checks`, and no other. Repeated until seen."),
    "pod.evict": (PodEvict, "Evict the pod. Repeated until it is seen terminating."),
    "vm.launch": (VmLaunch, "Start the pod's VM, unless this UID has ever had one."),
    "vm.stop": (VmCommand, "Stop the pod's VM. Repeated until answered."),
    "node.cordon": (NodeDisruption, "Add the taint `deadreckon.io/disrupted:NoSchedule`."),
    "node.uncordon": (OnNode, "Remove that taint, if it has this plan's value."),
    "node.remove": (NodeDisruption, "Run the hook and delete the empty node, or mark it drained."),
    "node.plan": (NodePlan, "A dry run found that this node could be emptied. Nothing to apply."),
    "room.create": (RoomCreate, "Create the room's pod. Repeated until it is seen."),
    "room.delete": (RoomDelete, "Delete the room's pod. Repeated until it is seen terminating."),
    "room.shield": (OnRoom, "Mark a busy room so that other tools leave it alone."),
    "room.unshield": (OnRoom, "Take that mark off."),
    "room.allocate": (RoomAllocate, "The answer to a request: this room."),
    "room.unavailable": (RoomUnavailable, "The answer to a request: no room."),
    "fleet.status": (FleetStatus, "Write the fleet's status. Sent when it changes."),
    "object.warn": (ObjectWarning, "Write a warning Event on the object."),
    "cluster.barrier": (Barrier, "Answer `barrier.reached` once every earlier command is answered."),
    "cluster.relist": (Reasoned, "For the watcher: list every kind again."),
}

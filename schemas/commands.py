"""A command and its CloudEvents form, and every command type. Concerns declare their own.

What is imported `as` itself is a released name of this module.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import BadInput, Json, Schema, format_time, parse_time, quoted
from deadreckon.schemas.concerns.consolidation import (
    NodeDisruption as NodeDisruption,
    NodePlan as NodePlan,
    OnNode as OnNode,
)
from deadreckon.schemas.concerns.launches import VmCommand as VmCommand, VmLaunch as VmLaunch
from deadreckon.schemas.concerns.permits import PodPermit as PodPermit
from deadreckon.schemas.concerns.registry import CONCERN_SCHEMAS
from deadreckon.schemas.declarations import (
    CommandData,
    Expiring as Expiring,
    OnPod as OnPod,
    OnPodAndNode as OnPodAndNode,
)
from deadreckon.schemas.fleet_commands import (
    FleetCommand,
    FleetStatus as FleetStatus,
    OnRoom as OnRoom,
    PlayerPort as PlayerPort,
    RoomAllocate as RoomAllocate,
    RoomAnswer as RoomAnswer,
    RoomCreate as RoomCreate,
    RoomDelete as RoomDelete,
    RoomPort as RoomPort,
    RoomUnavailable as RoomUnavailable,
)
from deadreckon.schemas.handwritten import read_payload
from deadreckon.schemas.stored.versions import TooNew

PendingCode = Literal[
    "Unschedulable",
    "UnsupportedConstraint",
    "WaitingForVolume",
    "WaitingForDevices",
    "WaitingForGang",
    "SchedulerError",
]

# The commands of one step share their time.
_step_time = lru_cache(maxsize=1)(format_time)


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

    def payload(self) -> CommandData:
        """Its data, typed. Raises TooNew for a type that we do not know, and BadInput for data that does not fit it."""
        if self.type not in COMMAND_TYPES:
            raise TooNew("type", f"this release does not know the command {quoted(self.type)}")
        return read_payload(COMMAND_TYPES[self.type], self.data)

    def to_json(self) -> Json:
        return {
            "specversion": "1.0",
            "id": self.id,
            "source": "/deadreckon/decider",
            # Another type altogether, so that an actuator that knows nothing of shadow mode cannot apply it.
            "type": f"shadow.{self.type}" if self.shadow else self.type,
            "time": _step_time(self.time),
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


class PodBind(OnPodAndNode):
    """Bind the pod. Repeated until it is seen bound."""

    TYPE = "pod.bind"


class PodUnschedulable(OnPod):
    """Say why the pod stays pending. Sent when the message changes."""

    TYPE = "pod.unschedulable"

    message: str
    code: PendingCode = Field(
        description="The PodScheduled condition's reason. Only `Unschedulable` makes autoscalers add nodes."
    )
    nominated: str | None = Field(None, description="The node where space is being freed for it.")


class PodEvict(OnPodAndNode, Expiring):
    """Evict the pod. Repeated until it is seen terminating."""

    TYPE = "pod.evict"

    plan: str | None = Field(None, description="For a drain: apply only while the node's taint has this value.")
    preemptor: str | None = Field(None, description="For a preemption: the pod that needs the space.")
    force: bool | None = Field(None, description="No victim within the budgets would do: delete, do not evict.")


class ObjectWarning(CommandData):
    """Write a warning Event on the object."""

    TYPE = "object.warn"

    kind: str = Field(description="Fleet, a kind that is watched, or a pod's controller.")
    namespace: str
    name: str
    uid: str
    code: str = Field(description="The Event's reason.")
    message: str
    api_version: str | None = Field(None, description="Of a kind that several APIs have.")


class Barrier(CommandData):
    """Answer `barrier.reached` once every earlier command is answered."""

    TYPE = "cluster.barrier"

    barrier: str
    hold_seconds: float = Field(description="How far back the answer must list allocations.")


class Relist(CommandData):
    """For the watcher: list every kind again."""

    TYPE = "cluster.relist"


_GENERAL: tuple[type[CommandData], ...] = (PodBind, PodUnschedulable, PodEvict, ObjectWarning, Barrier, Relist)
_OF_CONCERNS = (command for concern in CONCERN_SCHEMAS for command in concern.commands)
COMMAND_TYPES = {command.TYPE: command for command in (*_GENERAL, *_OF_CONCERNS)}

# Released names.
COMMANDS: dict[str, tuple[type[Schema], str]] = {
    name: (each, each.__doc__ or "") for name, each in COMMAND_TYPES.items()
}
Reasoned = CommandData
InFleet = FleetCommand

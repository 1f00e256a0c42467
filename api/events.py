"""An event as the journal keeps it, and the types of its data."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from deadreckon.api.errors import InvalidInput, public_errors
from deadreckon.schemas.base import Schema, validate
from deadreckon.schemas.concerns.devices import CelChecked
from deadreckon.schemas.concerns.fleets import FleetRefused
from deadreckon.schemas.concerns.launches import HostReleased, VmOutcome
from deadreckon.schemas.concerns.permits import CheckReported, ChecksMisplaced, ChecksMisspelt
from deadreckon.schemas.events import (
    EVENTS,
    BarrierReached,
    BindingOutcome,
    BindingRejected,
    Empty,
    HistoryLost,
    ListMarker,
    LogicRaised,
    ModeChanged,
)
from deadreckon.schemas.fleets import FleetDeclared, FleetName
from deadreckon.schemas.heartbeats import Heartbeat, HeartbeatsEnded, LauncherHeartbeat
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.pools.declaration import PoolDeclared, PoolName
from deadreckon.schemas.pools.events import (
    MachinesListed,
    NodeCreated,
    NodeDelayed,
    NodeFailed,
    NodeInterrupted,
    PoolRefused,
)
from deadreckon.schemas.room_events import RoomAnnounced, RoomName, RoomReported, RoomRequested

__all__ = [
    "BarrierReached",
    "BindingOutcome",
    "BindingRejected",
    "CelChecked",
    "CheckReported",
    "ChecksMisplaced",
    "ChecksMisspelt",
    "Empty",
    "Event",
    "FleetDeclared",
    "FleetName",
    "FleetRefused",
    "Heartbeat",
    "HeartbeatsEnded",
    "HistoryLost",
    "HostReleased",
    "LauncherHeartbeat",
    "ListMarker",
    "LogicRaised",
    "MachinesListed",
    "ModeChanged",
    "NodeCreated",
    "NodeDelayed",
    "NodeFact",
    "NodeFailed",
    "NodeInterrupted",
    "PodFact",
    "Policy",
    "PoolDeclared",
    "PoolName",
    "PoolRefused",
    "RoomAnnounced",
    "RoomName",
    "RoomReported",
    "RoomRequested",
    "VmOutcome",
]

D = TypeVar("D", covariant=True)


@dataclass(frozen=True, slots=True)
class Event(Generic[D]):
    type: str
    # A Kubernetes object is reduced to a flat fact, such as a PodFact. Other data is as it was sent.
    data: D
    cluster: str
    # Of its journal entry. The commands that the entry caused have the same.
    offset: int
    # In microseconds since 1970, as a command's.
    time: int

    def payload(self) -> Schema:
        """Its data as one of this module's classes, for an event that carries no Kubernetes object."""
        declared = EVENTS.get(self.type)
        if declared is None or declared.kind:
            raise InvalidInput("", f"{self.type} has no payload class; read its `data`")
        with public_errors():
            return validate(declared.schema, self.data)

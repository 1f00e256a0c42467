"""A command, and the class of each type's data: `command.payload()` returns one of these."""

from deadreckon.schemas.commands import Barrier, Command, ObjectWarning, PodBind, PodEvict, PodUnschedulable, Relist
from deadreckon.schemas.concerns.consolidation import NodeCordon, NodePlan, NodeRemove, NodeUncordon
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve
from deadreckon.schemas.concerns.gangs import PodGroupStatus
from deadreckon.schemas.concerns.launches import PodAbandon, VmLaunch, VmStop
from deadreckon.schemas.concerns.permits import CheckReceipt, PodReject, PodUngate, PodWait
from deadreckon.schemas.concerns.preemption import NodeFence, NodeUnfence
from deadreckon.schemas.concerns.preparation import WriteWithdraw
from deadreckon.schemas.concerns.volumes import VolumeBind, VolumeProvision, VolumeUnselect
from deadreckon.schemas.declarations import CommandData
from deadreckon.schemas.fleet_commands import (
    FleetStatus,
    RoomAllocate,
    RoomCreate,
    RoomDelete,
    RoomForward,
    RoomShield,
    RoomStatus,
    RoomUnavailable,
    RoomUnshield,
)
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate, NodePropose
from deadreckon.schemas.pools.status import PoolStatus

__all__ = [
    "Barrier",
    "CheckReceipt",
    "ClaimProtect",
    "ClaimRelease",
    "ClaimReserve",
    "Command",
    "CommandData",
    "FleetStatus",
    "MachinesList",
    "NodeAbandon",
    "NodeCordon",
    "NodeCreate",
    "NodeFence",
    "NodePlan",
    "NodePropose",
    "NodeRemove",
    "NodeUncordon",
    "NodeUnfence",
    "ObjectWarning",
    "PodAbandon",
    "PodBind",
    "PodEvict",
    "PodGroupStatus",
    "PodReject",
    "PodUngate",
    "PodUnschedulable",
    "PodWait",
    "PoolStatus",
    "Relist",
    "RoomAllocate",
    "RoomCreate",
    "RoomDelete",
    "RoomForward",
    "RoomShield",
    "RoomStatus",
    "RoomUnavailable",
    "RoomUnshield",
    "VmLaunch",
    "VmStop",
    "VolumeBind",
    "VolumeProvision",
    "VolumeUnselect",
    "WriteWithdraw",
]

"""How each type of command waits its turn and is repeated, whichever actuator applies it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from deadreckon.schemas.commands import Command, ObjectWarning, PodBind, PodEvict, PodUnschedulable, Relist
from deadreckon.schemas.concerns.consolidation import NodeCordon, NodePlan, NodeRemove, NodeUncordon, OnNode
from deadreckon.schemas.concerns.devices import ClaimProtect, ClaimRelease, ClaimReserve
from deadreckon.schemas.concerns.gangs import PodGroupStatus
from deadreckon.schemas.concerns.launches import PodAbandon, VmLaunch, VmStop
from deadreckon.schemas.concerns.permits import CheckReceipt, PodReject, PodUngate, PodWait
from deadreckon.schemas.concerns.preemption import NodeFence, NodeUnfence, OnFence
from deadreckon.schemas.concerns.preparation import GuardedWrite, WriteWithdraw
from deadreckon.schemas.concerns.volumes import VolumeBind, VolumeProvision, VolumeUnselect
from deadreckon.schemas.declarations import CommandData, OnPod
from deadreckon.schemas.fleet_commands import (
    FleetCommand,
    FleetStatus,
    OnRoom,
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

P = TypeVar("P", bound=CommandData)

# Names the object whose commands are applied in order.
Lane = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Delivery(Generic[P]):
    command: type[P]
    lane: Callable[[P], Lane]
    _: KW_ONLY
    # The model does not send it again, so an outage is waited out.
    once: bool = False
    # A later command of this type that waits in the same lane makes this one pointless.
    latest_wins: bool = False
    # Each names a fleet. A command that uses its surge waits for the earlier ones that free some.
    frees_surge: Callable[[P], Lane] | None = None
    uses_surge: Callable[[P], Lane] | None = None


@dataclass(eq=False, slots=True)
class Job(Generic[P]):
    """One arrival of a command. Compared by identity, because a command that comes twice has the same id."""

    command: Command
    payload: P
    delivery: Delivery[P]
    may_have_written: bool = False


def _pod(pod: OnPod) -> Lane:
    return ("pod", pod.uid)


def _pod_status(subject: OnPod | ObjectWarning) -> Lane:
    """A lane of its own, so that a bind never waits behind a report."""
    return ("status", subject.uid)


def _node(order: OnNode | OnFence | PodEvict) -> Lane:
    return ("node", order.node)


def _victim(eviction: PodEvict) -> Lane:
    """A drain's evictions keep order with its cordon and uncordon."""
    return _pod(eviction) if eviction.plan is None else _node(eviction)


def _written(order: GuardedWrite) -> Lane:
    return ("object", order.uid)


def _launch(order: NodeCreate | NodeAbandon | NodePropose) -> Lane:
    return ("launch", order.launch)


def _room(order: OnRoom | RoomCreate) -> Lane:
    return ("room", order.namespace, order.room)


def _fleet(order: FleetCommand) -> Lane:
    return ("fleet", order.namespace, order.fleet)


def _deliveries() -> dict[type[CommandData], Delivery[Any]]:
    table: dict[type[CommandData], Delivery[Any]] = {}

    # In a literal of the table's type, mypy would infer Any and not check a lane against its command.
    def add(delivery: Delivery[P]) -> None:
        table[delivery.command] = delivery

    add(Delivery(PodBind, _pod))
    add(Delivery(PodUnschedulable, _pod_status, once=True, latest_wins=True))
    add(Delivery(PodWait, _pod_status, once=True, latest_wins=True))
    add(Delivery(PodReject, _pod_status, once=True))
    add(Delivery(PodUngate, _pod))
    add(Delivery(WriteWithdraw, _written, latest_wins=True))
    add(Delivery(VolumeBind, _written, latest_wins=True))
    add(Delivery(VolumeProvision, _written, latest_wins=True))
    add(Delivery(VolumeUnselect, _written, latest_wins=True))
    add(Delivery(ClaimProtect, _written, latest_wins=True))
    add(Delivery(ClaimReserve, _written, latest_wins=True))
    add(Delivery(ClaimRelease, _written, latest_wins=True))
    add(Delivery(PodEvict, _victim))
    add(Delivery(PodAbandon, _pod, once=True, latest_wins=True))
    add(Delivery(NodeCordon, _node, once=True))
    add(Delivery(NodeUncordon, _node, once=True))
    add(Delivery(NodeRemove, _node, once=True, latest_wins=True))
    add(Delivery(NodeFence, _node))
    add(Delivery(NodeUnfence, _node, once=True))
    add(Delivery(NodeCreate, _launch, latest_wins=True))
    add(Delivery(NodeAbandon, _launch, latest_wins=True))
    add(Delivery(MachinesList, lambda order: ("machines", order.pool), latest_wins=True))
    add(Delivery(RoomCreate, _room, uses_surge=_fleet))
    add(Delivery(RoomDelete, _room, frees_surge=_fleet))
    add(Delivery(RoomShield, _room, once=True))
    add(Delivery(RoomUnshield, _room, once=True))
    add(
        Delivery(RoomStatus, lambda status: ("room status", status.namespace, status.room), once=True, latest_wins=True)
    )
    add(Delivery(FleetStatus, _fleet, once=True, latest_wins=True))
    add(Delivery(PodGroupStatus, lambda status: ("podgroup", status.uid), once=True, latest_wins=True))
    add(Delivery(PoolStatus, lambda status: ("pool", status.pool), once=True, latest_wins=True))
    add(Delivery(ObjectWarning, _pod_status, once=True))
    # Only a custom actuator queues these.
    add(Delivery(VmLaunch, _pod))
    add(Delivery(VmStop, _pod))
    add(Delivery(RoomAllocate, lambda answer: ("request", answer.request), once=True))
    add(Delivery(RoomUnavailable, lambda answer: ("request", answer.request), once=True))
    add(Delivery(CheckReceipt, lambda receipt: ("verdict", receipt.namespace, receipt.workload), once=True))
    add(Delivery(RoomForward, lambda order: ("forward", order.namespace, order.room)))
    add(Delivery(NodePlan, lambda plan: ("plan", plan.node), once=True, latest_wins=True))
    add(Delivery(NodePropose, _launch, once=True, latest_wins=True))
    add(Delivery(Relist, lambda _: ("relist",), latest_wins=True))
    return table


DELIVERIES = _deliveries()

"""Who applies each command. A new command needs one line here, and its rights in `RIGHTS`."""

from collections.abc import Callable
from typing import Any

from deadreckon.cluster.actuator import binding, draining, fencing, notices, pending
from deadreckon.cluster.actuator.barriers import Barriers
from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.rooms import RoomActions
from deadreckon.cluster.actuator.route import InlineRoute, Lane, P, Route
from deadreckon.cluster.actuator.vm_stops import VmStops
from deadreckon.cluster.client.api import BUDGETS, EVENTS, FLEETS, NODES, PODS, REVISIONS
from deadreckon.cluster.rights import Feature, Need, needs
from deadreckon.schemas.commands import Barrier, ObjectWarning, PodBind, PodEvict, PodUnschedulable, Relist
from deadreckon.schemas.concerns.consolidation import NodeCordon, NodePlan, NodeRemove, NodeUncordon, OnNode
from deadreckon.schemas.concerns.fleets import (
    FleetCommand,
    FleetStatus,
    OnRoom,
    RoomAllocate,
    RoomCreate,
    RoomDelete,
    RoomShield,
    RoomUnavailable,
    RoomUnshield,
)
from deadreckon.schemas.concerns.launches import VmLaunch, VmStop
from deadreckon.schemas.concerns.permits import PodReject, PodUngate, PodWait
from deadreckon.schemas.concerns.preemption import NodeFence, NodeUnfence, OnFence
from deadreckon.schemas.declarations import CommandData, OnPod

Routes = dict[type[CommandData], Route[Any] | InlineRoute[Any]]

# The commands that have no route, and whom each is for.
FOR_OTHERS: dict[type[CommandData], str] = {
    VmLaunch: "the launcher",
    RoomAllocate: "the HTTP gateway",
    RoomUnavailable: "the HTTP gateway",
    NodePlan: "nobody",
}

_CONDITION = needs(Feature.SCHEDULING, "get", PODS) + needs(Feature.SCHEDULING, "patch", PODS, "status")
_TAINT = needs(Feature.CONSOLIDATION, "get patch", NODES)
_FLEET = [
    *needs(Feature.FLEETS, "get patch", FLEETS),
    *needs(Feature.FLEETS, "patch", FLEETS, "status"),
    *needs(Feature.FLEETS, "get list create delete", REVISIONS),
]

# What each route's requests need. Any of them may also write an Event.
RIGHTS: dict[type[CommandData], list[Need]] = {
    PodBind: needs(Feature.SCHEDULING, "create", PODS, "binding") + needs(Feature.SCHEDULING, "get", PODS),
    PodUnschedulable: _CONDITION,
    PodWait: _CONDITION,
    PodReject: _CONDITION,
    PodUngate: needs(Feature.PERMITS, "get patch", PODS),
    PodEvict: [
        *needs(Feature.CONSOLIDATION, "get", NODES),
        *needs(Feature.CONSOLIDATION, "create", PODS, "eviction"),
        *needs(Feature.PREEMPTION, "create", PODS, "eviction"),
        *needs(Feature.PREEMPTION, "get delete", PODS),
        *needs(Feature.PREEMPTION, "patch", PODS, "status"),
    ],
    NodeCordon: _TAINT,
    NodeUncordon: _TAINT,
    NodeRemove: _TAINT + needs(Feature.CONSOLIDATION, "list", PODS) + needs(Feature.REMOVE_HOOK, "delete", NODES),
    NodeFence: needs(Feature.PREEMPTION, "get patch", NODES),
    NodeUnfence: needs(Feature.PREEMPTION, "get patch", NODES),
    RoomCreate: _FLEET + needs(Feature.FLEETS, "create", PODS),
    RoomDelete: needs(Feature.FLEETS, "get delete", PODS),
    RoomShield: needs(Feature.FLEETS, "get patch", PODS) + needs(Feature.FLEETS, "create", BUDGETS),
    RoomUnshield: needs(Feature.FLEETS, "get patch", PODS),
    FleetStatus: _FLEET + needs(Feature.FLEETS, "get delete", BUDGETS),
    ObjectWarning: needs(Feature.EVENTS, "create", EVENTS),
    Barrier: needs(Feature.RECOVERY, "list", PODS),
    VmStop: [],
    Relist: [],
}


def actuator_needs(*, has_remove_hook: bool) -> list[Need]:
    return [need for each in RIGHTS.values() for need in each if has_remove_hook or need[0] != Feature.REMOVE_HOOK]


def routes(
    rooms: RoomActions,
    hook: draining.RemoveHook | None,
    barriers: Barriers,
    vm_stops: VmStops,
    on_relist: Callable[[], None] | None,
) -> Routes:
    table: Routes = {}

    # In a literal of the table's type, mypy would infer Any and not check a handler against its command.
    def add(route: Route[P] | InlineRoute[P]) -> None:
        table[route.command] = route

    async def relist(_: Calls, __: Relist) -> None:
        """For a watcher in this process. One that runs alone reads the commands itself."""
        if on_relist:
            on_relist()

    # Not a `partial`, whose parameters mypy does not check.
    async def remove(calls: Calls, order: NodeRemove) -> notices.Outcome | None:
        return await draining.remove(hook, calls, order)

    add(Route(PodBind, binding.bind, _pod, on_failure=binding.failed))
    add(Route(PodUnschedulable, pending.unschedulable, _pod_status, urgent=False, once=True, latest_wins=True))
    add(Route(PodWait, pending.wait, _pod_status, urgent=False, once=True, latest_wins=True))
    add(Route(PodReject, pending.reject, _pod_status, urgent=False, once=True))
    add(Route(PodUngate, pending.ungate, _pod))
    add(Route(PodEvict, draining.evict, _victim))
    add(Route(NodeCordon, draining.cordon, _node, once=True))
    add(Route(NodeUncordon, draining.uncordon, _node, once=True))
    add(Route(NodeRemove, remove, _node, once=True, latest_wins=True, on_failure=draining.removal_failed))
    add(Route(NodeFence, fencing.fence, _node))
    add(Route(NodeUnfence, fencing.unfence, _node, once=True))
    add(Route(RoomCreate, rooms.create, _room, uses_surge=_fleet))
    add(Route(RoomDelete, rooms.delete, _room, frees_surge=_fleet))
    add(Route(RoomShield, rooms.shield, _room, once=True))
    add(Route(RoomUnshield, rooms.shield, _room, once=True))
    add(Route(FleetStatus, rooms.status, _fleet, urgent=False, once=True, latest_wins=True))
    add(Route(ObjectWarning, notices.warn, _pod_status, urgent=False, once=True))
    add(InlineRoute(Barrier, barriers.answer))
    add(InlineRoute(VmStop, vm_stops.expect))
    add(InlineRoute(Relist, relist))
    return table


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


def _room(order: OnRoom | RoomCreate) -> Lane:
    return ("room", order.namespace, order.room)


def _fleet(order: FleetCommand) -> Lane:
    return ("fleet", order.namespace, order.fleet)

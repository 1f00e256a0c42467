"""Who applies each command. A new command needs a route, its rights in `RIGHTS`, and a line in delivery.py."""

from collections.abc import Callable
from typing import Any

from deadreckon.cluster.actuator import (
    abandoning,
    binding,
    device_claims,
    draining,
    fencing,
    guarded_writes,
    notices,
    pending,
    volumes,
)
from deadreckon.cluster.actuator.barriers import Barriers
from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.delivery import P
from deadreckon.cluster.actuator.machine_actions import MachineActions
from deadreckon.cluster.actuator.matchmakers import Matchmakers
from deadreckon.cluster.actuator.pod_group_status import STATUS_RIGHTS, write_group_status
from deadreckon.cluster.actuator.pool_status import write_pool_status
from deadreckon.cluster.actuator.room_objects import RoomObjects
from deadreckon.cluster.actuator.rooms import RoomActions, creation_failed
from deadreckon.cluster.actuator.route import AsideRoute, InlineRoute, Route
from deadreckon.cluster.actuator.vm_stops import VmStops
from deadreckon.cluster.client.api import (
    BUDGETS,
    CLAIMS,
    EVENTS,
    FLEETS,
    NODES,
    PODS,
    POOLS,
    RESOURCE_CLAIMS,
    REVISIONS,
    ROOMS,
    VOLUMES,
)
from deadreckon.cluster.providers.cluster_api.objects import MANAGEMENT_RIGHTS
from deadreckon.cluster.rights import Feature, Need, needs
from deadreckon.schemas.commands import Barrier, ObjectWarning, PodBind, PodEvict, PodUnschedulable, Relist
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

Routes = dict[type[CommandData], Route[Any] | InlineRoute[Any] | AsideRoute[Any]]

# The commands that have no route, and whom each is for.
FOR_OTHERS: dict[type[CommandData], str] = {
    VmLaunch: "the launcher",
    RoomAllocate: "the HTTP gateway",
    RoomUnavailable: "the HTTP gateway",
    NodePlan: "nobody",
    NodePropose: "nobody",
    CheckReceipt: "the verdict's sender",
}

_CONDITION = needs(Feature.SCHEDULING, "get", PODS) + needs(Feature.SCHEDULING, "patch", PODS, "status")
_TAINT = needs(Feature.CONSOLIDATION, "get patch", NODES)
_MACHINE = needs(Feature.PROVIDER, "get list watch patch delete", NODES) + MANAGEMENT_RIGHTS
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
    WriteWithdraw: [
        *needs(Feature.VOLUMES, "patch", CLAIMS),
        *needs(Feature.VOLUMES, "patch", VOLUMES),
        *needs(Feature.DEVICES, "patch", RESOURCE_CLAIMS),
    ],
    ClaimProtect: needs(Feature.DEVICES, "patch", RESOURCE_CLAIMS),
    ClaimReserve: needs(Feature.DEVICES, "patch", RESOURCE_CLAIMS, "status"),
    ClaimRelease: needs(Feature.DEVICES, "patch", RESOURCE_CLAIMS, "status"),
    VolumeBind: needs(Feature.VOLUMES, "patch", VOLUMES),
    VolumeProvision: needs(Feature.VOLUMES, "patch", CLAIMS),
    VolumeUnselect: needs(Feature.VOLUMES, "patch", CLAIMS),
    NodeCordon: _TAINT,
    NodeUncordon: _TAINT,
    NodeRemove: [
        *_TAINT,
        *needs(Feature.CONSOLIDATION, "list", PODS),
        *needs(Feature.REMOVE_HOOK, "delete", NODES),
        *MANAGEMENT_RIGHTS,
    ],
    NodeFence: needs(Feature.PREEMPTION, "get patch", NODES),
    NodeUnfence: needs(Feature.PREEMPTION, "get patch", NODES),
    NodeCreate: _MACHINE,
    NodeAbandon: _MACHINE + needs(Feature.PROVIDER, "list", PODS),
    MachinesList: _MACHINE,
    PoolStatus: needs(Feature.POOLS, "get", POOLS) + needs(Feature.POOLS, "patch", POOLS, "status"),
    PodGroupStatus: STATUS_RIGHTS,
    RoomCreate: _FLEET + needs(Feature.FLEETS, "create", PODS),
    RoomDelete: needs(Feature.FLEETS, "get delete", PODS),
    RoomShield: needs(Feature.FLEETS, "get patch", PODS) + needs(Feature.FLEETS, "create", BUDGETS),
    RoomUnshield: needs(Feature.FLEETS, "get patch", PODS),
    RoomStatus: needs(Feature.ROOM_OBJECTS, "create patch", ROOMS),
    RoomForward: [],
    FleetStatus: _FLEET + needs(Feature.FLEETS, "get delete", BUDGETS),
    ObjectWarning: needs(Feature.EVENTS, "create", EVENTS),
    Barrier: needs(Feature.RECOVERY, "list", PODS),
    PodAbandon: needs(Feature.VM_HOSTS, "get delete", PODS) + needs(Feature.VM_HOSTS, "patch", PODS, "status"),
    VmStop: [],
    Relist: [],
}


def actuator_needs(*, has_remove_hook: bool, has_provider: bool = False) -> list[Need]:
    # Cluster API's are needed only in a namespace that a pool names, and maybe in another cluster.
    is_on = {Feature.REMOVE_HOOK: has_remove_hook, Feature.PROVIDER: has_provider, Feature.CLUSTER_API: False}
    return [need for each in RIGHTS.values() for need in each if is_on.get(need[0], True)]


def routes(
    rooms: RoomActions,
    room_objects: RoomObjects,
    matchmakers: Matchmakers,
    hook: draining.RemoveHook | None,
    machines: MachineActions,
    barriers: Barriers,
    vm_stops: VmStops,
    on_relist: Callable[[], None] | None,
) -> Routes:
    table: Routes = {}

    # In a literal of the table's type, mypy would infer Any and not check a handler against its command.
    def add(route: Route[P] | InlineRoute[P] | AsideRoute[P]) -> None:
        table[route.command] = route

    async def relist(_: Calls, __: Relist) -> None:
        """For a watcher in this process. One that runs alone reads the commands itself."""
        if on_relist:
            on_relist()

    # Not a `partial`, whose parameters mypy does not check.
    async def remove(calls: Calls, order: NodeRemove) -> notices.Outcome | None:
        return await draining.remove(machines.remove_hook(calls, order) or hook, calls, order)

    async def answer(calls: Calls, barrier: Barrier) -> notices.Outcome:
        async def pods_version() -> str:
            reply = await calls.send("GET", PODS.path(), params={"limit": "1"})
            return str(reply.body["metadata"]["resourceVersion"])

        return await barriers.answer(calls.command, barrier, pods_version)

    async def stop_vm(_: Calls, stop: VmStop) -> None:
        vm_stops.expect(stop)

    reports = pending.UnschedulableReports()

    async def bind(calls: Calls, order: PodBind) -> notices.Outcome:
        outcome = await binding.bind(calls, order)
        if outcome.events[0]["type"] == "binding.succeeded":
            reports.pod_bound(order.uid)
        return outcome

    add(Route(PodBind, bind, on_failure=binding.failed))
    add(Route(PodUnschedulable, reports.write, urgent=False))
    add(Route(PodWait, pending.wait, urgent=False))
    add(Route(PodReject, pending.reject, urgent=False))
    add(Route(PodUngate, pending.ungate))
    add(Route(WriteWithdraw, guarded_writes.withdraw, on_failure=guarded_writes.failed))
    add(Route(VolumeBind, volumes.bind, on_failure=guarded_writes.failed))
    add(Route(VolumeProvision, volumes.provision, on_failure=guarded_writes.failed))
    add(Route(VolumeUnselect, volumes.unselect, on_failure=guarded_writes.failed))
    add(Route(ClaimProtect, device_claims.protect, on_failure=guarded_writes.failed))
    add(Route(ClaimReserve, device_claims.reserve, on_failure=guarded_writes.failed))
    add(Route(ClaimRelease, device_claims.release, on_failure=guarded_writes.failed))
    add(Route(PodEvict, draining.evict))
    add(Route(PodAbandon, abandoning.abandon))
    add(Route(NodeCordon, draining.cordon))
    add(Route(NodeUncordon, draining.uncordon))
    add(Route(NodeRemove, remove, on_failure=draining.removal_failed))
    add(Route(NodeFence, fencing.fence))
    add(Route(NodeUnfence, fencing.unfence))
    add(Route(NodeCreate, machines.create, on_failure=machines.delayed))
    add(Route(NodeAbandon, machines.abandon, on_failure=machines.delayed, on_arrival=machines.abandon_arrived))
    add(Route(MachinesList, machines.list_machines))
    add(Route(RoomCreate, rooms.create, on_failure=creation_failed))
    add(Route(RoomDelete, rooms.delete))
    add(Route(RoomShield, rooms.shield))
    add(Route(RoomUnshield, rooms.shield))
    add(Route(FleetStatus, rooms.status, urgent=False))
    add(Route(PoolStatus, write_pool_status, urgent=False))
    add(Route(PodGroupStatus, write_group_status, urgent=False))
    add(Route(ObjectWarning, notices.warn, urgent=False))
    add(AsideRoute(RoomStatus, room_objects.show))
    add(AsideRoute(RoomForward, matchmakers.forward))
    add(InlineRoute(Barrier, answer))
    add(InlineRoute(VmStop, stop_vm))
    add(InlineRoute(Relist, relist))
    return table

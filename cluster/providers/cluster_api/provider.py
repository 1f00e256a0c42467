"""Create, delete and list, on MachineDeployments.

A create is pending until its Machine has a providerID, so that a Machine that fails is reported with its reason.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import get_args

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled, check_expiry
from deadreckon.cluster.actuator.draining import first_occupant
from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.providers.cluster_api import objects
from deadreckon.cluster.providers.cluster_api.nodes import label_nodes, node_of
from deadreckon.cluster.providers.cluster_api.scaler import PoolScaler
from deadreckon.cluster.providers.cluster_api.scaling import DeploymentScaling, LaunchEntry, MachineAwaited
from deadreckon.cluster.providers.provider import (
    CLUSTER_API,
    NO_CAPACITY,
    LaunchRefused,
    PendingMachine,
    StartedMachine,
    UnwantedMachine,
)
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, BadInput, Json, validate
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from deadreckon.schemas.pools.declaration import CapacityType, ClusterApiSource
from deadreckon.schemas.pools.events import ListedMachine
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

_AWAIT_MACHINE = Retry((MachineAwaited,), first_pause=0.2, attempts=5)
# A launch whose create is no longer repeated is left to the audit.
_LONGEST_WAIT = 3600 * SECOND
# Reading a large pool may take at most this share of the time.
_READING_SHARE = 0.1


@dataclass(slots=True)
class _ServedPool:
    scaler: PoolScaler
    # In the management cluster.
    calls: Calls
    # By launch: the providerID that is awaited.
    pending: dict[str, asyncio.Future[str]] = field(default_factory=dict)
    pending_until: int = 0


class ClusterApi:
    # Calls that wait together share their requests.
    at_once = 500

    def __init__(
        self, kubeconfig: str | None = None, *, now: Callable[[], int] = wall_clock, poll_seconds: float = 2
    ) -> None:
        """Without a kubeconfig, the cluster manages itself."""
        self._kubeconfig = kubeconfig
        self._now = now
        self._poll_seconds = poll_seconds
        self._management: KubeApi | None = None
        self._is_connected = asyncio.Event()
        self._pools: dict[tuple[str, str], _ServedPool] = {}
        self._warnings = WarningLog(log, now)

    async def run(self) -> None:
        """Follows pending launches, with one read for each pool that has any."""
        async with connect(self._kubeconfig) if self._kubeconfig else contextlib.nullcontext() as self._management:
            self._is_connected.set()
            while True:
                began = self._now()
                await asyncio.gather(*[self._follow(each) for each in self._pools.values() if each.pending])
                await asyncio.sleep(max(self._poll_seconds, min((self._now() - began) / SECOND / _READING_SHARE, 30)))

    async def create(self, calls: Calls, order: NodeCreate) -> StartedMachine | PendingMachine:
        pool = await self._pool(calls, order.pool, order.provider)

        def request(scalings: list[DeploymentScaling]) -> StartedMachine | None:
            if holder := _holder(scalings, order.launch):
                return _started(holder, order.launch)
            check_expiry(calls.command, self._now())
            _seller(scalings, order, pool.scaler.source).add(order.launch)
            return None

        if started := await pool.scaler.apply(pool.calls, request):
            return started
        provider_id = pool.pending[order.launch] = asyncio.get_running_loop().create_future()
        pool.pending_until = self._now() + _LONGEST_WAIT
        return PendingMachine(provider_id)

    async def delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        pool = await self._pool(calls, machine.pool, machine.provider)
        launch = await _checked_launch(calls, pool, machine)

        def remove(scalings: list[DeploymentScaling]) -> None:
            if holder := _holder(scalings, launch):
                holder.remove(launch)

        await _AWAIT_MACHINE.run(lambda: pool.scaler.apply(pool.calls, remove))

    async def list(self, calls: Calls, order: MachinesList) -> Sequence[ListedMachine]:
        pool = await self._pool(calls, order.pool, order.provider)
        scalings = await pool.scaler.read(pool.calls)
        if not scalings:
            # An empty list would say that every machine is gone, when the pool may only name the wrong place.
            raise CallRefused(f"{_none_in(pool.scaler.source)} has the label {names.POOL}={order.pool}")
        await label_nodes(calls, order.pool, scalings, self._now() // SECOND)
        return [_listed(each, launch, entry) for each in scalings for launch, entry in each.current().items()]

    async def _pool(self, calls: Calls, name: str, provider: Json) -> _ServedPool:
        try:
            source = validate(ClusterApiSource, provider[CLUSTER_API])
        except BadInput as error:
            raise error.within(f"provider.{CLUSTER_API}") from None
        await self._is_connected.wait()
        management = calls.lasting(self._management)
        key = (name, source.model_dump_json())
        return self._pools.setdefault(key, _ServedPool(PoolScaler(name, source, self._now), management))

    async def _follow(self, pool: _ServedPool) -> None:
        if self._now() > pool.pending_until:
            pool.pending.clear()
        # Taken first, since a launch that is requested later is not in this read.
        pending = dict(pool.pending)
        try:
            scalings = await pool.scaler.read(pool.calls)
        except Exception as failure:
            is_bug = not isinstance(failure, CallRefused | Unsettled)
            self._warnings.warn("Machines", f"cannot follow new Machines: {failure}", traceback=is_bug)
            return
        for launch in pending:
            holder = _holder(scalings, launch)
            stage = holder.entries[launch].stage if holder else "ended"
            if stage != "requested" and (awaited := pool.pending.pop(launch, None)) and holder and stage != "ended":
                awaited.set_result(objects.provider_id_of(holder.machines[holder.entries[launch].machine]))


def _holder(scalings: list[DeploymentScaling], launch: str) -> DeploymentScaling | None:
    return next((each for each in scalings if launch in each.entries), None)


def _started(holder: DeploymentScaling, launch: str) -> StartedMachine | None:
    entry = holder.entries[launch]
    if entry.stage == "ended":
        raise LaunchRefused(entry.code, entry.message)
    if entry.stage == "requested":
        return None
    return StartedMachine(entry.machine, objects.provider_id_of(holder.machines[entry.machine]))


def _seller(scalings: list[DeploymentScaling], order: NodeCreate, source: ClusterApiSource) -> DeploymentScaling:
    wanted = {names.INSTANCE_TYPE: order.type, names.CAPACITY_TYPE: order.capacity_type}
    wanted |= {names.ZONE: order.zone} if order.zone else {}
    sellers = [
        each
        for each in scalings
        if wanted.items() <= each.offer.items() and objects.labels_of(each.deployment).get(names.POOL) == order.pool
    ]
    labels = ", ".join(f"{key}={value}" for key, value in {names.POOL: order.pool, **wanted}.items())
    if not sellers:
        raise LaunchRefused(NO_CAPACITY, f"{_none_in(source)} has the labels {labels}")
    if len(sellers) > 1:
        # Two actuators could each choose another, and no single write would stop one of them.
        raise LaunchRefused(NO_CAPACITY, f"both {sellers[0].title} and {sellers[1].title} have the labels {labels}")
    return sellers[0]


async def _checked_launch(calls: Calls, pool: _ServedPool, unwanted: UnwantedMachine) -> str:
    """The launch to remove. Refuses a Machine that is not the pool's, or that nobody has checked to be empty."""
    scalings, node = await pool.scaler.read(pool.calls), unwanted.node
    if holder := _holder(scalings, unwanted.launch):
        entry = holder.entries[unwanted.launch]
        machine = holder.machines.get(entry.machine) if entry.stage != "ended" else None
        if machine and objects.node_name_of(machine) not in ("", node and objects.name_of(node)):
            await _check_unused(calls, entry, machine)
        return unwanted.launch
    name = objects.annotations_of(node).get(objects.MACHINE_NAME) if node else None
    if name:
        # Its Node's label is older than the annotation, which someone has removed.
        for scaling in scalings:
            for launch, entry in scaling.entries.items():
                if entry.machine == name and entry.stage in ("found", "ended"):
                    return launch
        machine = await pool.scaler.machine(pool.calls, name)
        if machine and not objects.is_deleting(machine):
            raise CallRefused(f"Machine {name} is not removed: pool {unwanted.pool} does not have it as this launch")
    return unwanted.launch


async def _check_unused(calls: Calls, entry: LaunchEntry, machine: Json) -> None:
    """Its Node lacks the launch's label, so the actuator has not seen it."""
    name = objects.node_name_of(machine)
    if await node_of(calls, machine) is None:
        if entry.stage == "found":
            raise CallRefused(f"Machine {entry.machine} is not removed: its Node {name} is not in this cluster")
    elif occupant := await first_occupant(calls, name):
        raise CallRefused(f"Machine {entry.machine} is not removed: {occupant} is on its Node {name}")


def _listed(scaling: DeploymentScaling, launch: str, entry: LaunchEntry) -> ListedMachine:
    capacity_type = scaling.offer.get(names.CAPACITY_TYPE)
    stated = {
        "launch": launch,
        "machine": entry.machine or None,
        "type": scaling.offer.get(names.INSTANCE_TYPE),
        "zone": scaling.offer.get(names.ZONE),
        "capacityType": capacity_type if capacity_type in get_args(CapacityType) else None,
    }
    return validate(ListedMachine, stated)


def _none_in(source: ClusterApiSource) -> str:
    return f"no MachineDeployment of cluster {source.namespace}/{source.cluster}"

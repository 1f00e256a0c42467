"""The simulated cloud as the actuator meets it: through the provider protocol, across a network that fails.

A call is carried by the cluster's own timers, so one in flight still lands after its caller has given up or died.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from deadreckon.cluster.actuator.calls import Calls, Unsettled
from deadreckon.cluster.providers.provider import NO_CAPACITY, LaunchRefused, StartedMachine, UnwantedMachine
from deadreckon.schemas import names
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from deadreckon.schemas.pools.events import ListedMachine
from deadreckon.simulation.cluster.cloud import CloudMachine
from deadreckon.simulation.cluster.cluster import SimulatedCluster

T = TypeVar("T")

_USUAL_SECONDS = 0.3
_LONGEST_SECONDS = 10


class SimulatedProvider:
    """Implements cluster.providers.provider.Provider."""

    at_once = 4

    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster, self._cloud = cluster, cluster.cloud
        # The chance that a call is slow, is lost, or loses its reply.
        self.failures = 0.0
        # Told, in the caller's own process, as a create is called and as a delete has returned.
        self.create_observers: list[Callable[[NodeCreate], None]] = []
        self.deleted_observers: list[Callable[[str], None]] = []

    async def create(self, calls: Calls, order: NodeCreate) -> StartedMachine:
        for observer in self.create_observers:
            observer(order)
        image = order.provider.get("parameters", {}).get("image", "")
        machine = await self._call(lambda: self._cloud.start(order.labels, order.taints, order.price, image))
        if machine is None:
            raise LaunchRefused(NO_CAPACITY, f"{order.type} is sold out in zone {order.zone}")
        return StartedMachine(machine.name)

    async def delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        await self._call(lambda: self._cloud.delete(machine.launch))
        for observer in self.deleted_observers:
            observer(machine.launch)

    async def list(self, calls: Calls, order: MachinesList) -> Sequence[ListedMachine]:
        machines = await self._call(lambda: tuple(self._cloud.machines.values()))
        return [_listed(machine) for machine in machines if machine.pool == order.pool]

    async def _call(self, action: Callable[[], T]) -> T:
        cluster, random = self._cluster, self._cluster.random
        failure = random.choice(("slow", "lost", "lost reply", "lost reply")) if cluster.chance(self.failures) else ""
        longest = _LONGEST_SECONDS if failure else _USUAL_SECONDS * cluster.lag
        if failure.startswith("lost"):
            if failure == "lost reply":
                cluster.tally["lost provider replies"] += 1
                cluster.later(random.uniform(0, longest) * random.random(), action)
            await asyncio.sleep(random.uniform(0, longest))
            raise Unsettled("the provider did not answer in time")
        results: asyncio.Queue[T] = asyncio.Queue()
        cluster.later(random.uniform(0, longest), lambda: results.put_nowait(action()))
        result = await results.get()
        await asyncio.sleep(random.uniform(0, longest))
        return result


def _listed(machine: CloudMachine) -> ListedMachine:
    labels = machine.labels
    stated = {"type": machine.type, "zone": labels.get(names.ZONE), "capacityType": labels[names.CAPACITY_TYPE]}
    return ListedMachine.model_validate({"launch": machine.launch, "machine": machine.name, **stated})

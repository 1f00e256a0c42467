"""What the actuator asks of whoever sells machines, and how a pool's `provider` field picks one.

Each call is keyed by launch id, and must be safe to make late, twice, and in two actuators at once. It raises
`LaunchRefused` only if it knows that the launch has no machine. `Unsettled` and `CallRefused` leave the outcome
unknown. Their messages are published, so they hold no secret.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from deadreckon.schemas.pools.events import ListedMachine

HOOK = "hook"
CLUSTER_API = "clusterApi"

NO_CAPACITY = "NoCapacity"


class LaunchRefused(Exception):
    """No machine exists for the launch, and none was asked for."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class StartedMachine:
    name: str | None = None
    # Its Node's `spec.providerID`. With this, the actuator gives that Node the labels and taints that it lacks.
    provider_id: str | None = None


@dataclass(frozen=True, slots=True)
class PendingMachine:
    """It was asked for, and may still fail. The create gets no answer, so the model repeats it."""

    # Set once it has one, so that its Node's labels do not wait for that repeat.
    provider_id: asyncio.Future[str]


@dataclass(frozen=True, slots=True)
class UnwantedMachine:
    pool: str
    launch: str
    # As the pool states it.
    provider: Json
    # Its Node object, if one has registered.
    node: Json | None = None


class Provider(Protocol):
    # The most calls of each method that may be under way.
    at_once: int

    async def create(self, calls: Calls, order: NodeCreate) -> StartedMachine | PendingMachine:
        """Start a machine, unless the launch has one. It need not wait for the boot."""

    async def delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        """Returns once the machine is gone or sure to go, and also if there never was one."""

    async def list(self, calls: Calls, order: MachinesList) -> Sequence[ListedMachine]:
        """All of the pool's machines that are not being deleted. Never a part of them."""


@runtime_checkable
class RunningProvider(Protocol):
    async def run(self) -> None:
        """What a provider does between calls, for as long as the actuator runs."""


# By kind: HOOK or CLUSTER_API.
Providers = Mapping[str, Provider]


def kind_of(provider: Json) -> str:
    return HOOK if provider.get(CLUSTER_API) is None else CLUSTER_API

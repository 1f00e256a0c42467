"""Counts and times a provider's calls."""

from collections.abc import Awaitable, Sequence
from typing import TypeVar

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.metrics import PROVIDER_CALLS, PROVIDER_SECONDS
from deadreckon.cluster.providers.provider import (
    LaunchRefused,
    PendingMachine,
    Provider,
    StartedMachine,
    UnwantedMachine,
)
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from deadreckon.schemas.pools.events import ListedMachine

T = TypeVar("T")


class MeteredProvider:
    def __init__(self, kind: str, provider: Provider) -> None:
        self._kind = kind
        self._provider = provider
        self.at_once = provider.at_once

    async def create(self, calls: Calls, order: NodeCreate) -> StartedMachine | PendingMachine:
        return await self._measured("create", self._provider.create(calls, order))

    async def delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        await self._measured("delete", self._provider.delete(calls, machine))

    async def list(self, calls: Calls, order: MachinesList) -> Sequence[ListedMachine]:
        return await self._measured("list", self._provider.list(calls, order))

    async def _measured(self, verb: str, call: Awaitable[T]) -> T:
        try:
            with PROVIDER_SECONDS.labels(self._kind, verb).time():
                result = await call
        except (LaunchRefused, CallRefused, Unsettled) as error:
            PROVIDER_CALLS.labels(self._kind, verb, "refused" if isinstance(error, LaunchRefused) else "failed").inc()
            raise
        PROVIDER_CALLS.labels(self._kind, verb, "ok").inc()
        return result

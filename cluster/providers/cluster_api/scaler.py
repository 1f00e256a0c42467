"""Reads and writes one pool's MachineDeployments. Changes that wait together share one read and one write."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Expired, Unsettled
from deadreckon.cluster.client.api import MERGE_PATCH
from deadreckon.cluster.providers.cluster_api import objects
from deadreckon.cluster.providers.cluster_api.objects import name_of
from deadreckon.cluster.providers.cluster_api.scaling import DeploymentScaling, pool_of
from deadreckon.cluster.providers.provider import LaunchRefused
from deadreckon.schemas.base import SECOND, BadInput, Json
from deadreckon.schemas.pools.declaration import ClusterApiSource
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

T = TypeVar("T")
# It is run again, on a new read, after a conflict.
Change = Callable[[list[DeploymentScaling]], T]

# The controllers write status all the time, so conflicts are common.
_RETRY = Retry((Unsettled,), first_pause=0.02, longest_pause=1, attempts=10)
_MOST_NAMES_IN_SELECTOR = 100


class PoolScaler:
    def __init__(self, pool: str, source: ClusterApiSource, now: Callable[[], int]) -> None:
        self.source = source
        self._pool = pool
        self._now = now
        self._deployments = objects.deployments_in(source.version)
        self._machines = objects.machines_in(source.version)
        self._queued: list[tuple[Change[Any], asyncio.Future[Any]]] = []
        self._turn = asyncio.Lock()

    async def apply(self, calls: Calls, change: Change[T]) -> T:
        """What `change` returned or raised, once all that it changed is written."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queued.append((change, answer))
        async with self._turn:
            if not answer.done():
                await self._answer_queued(calls)
        return answer.result()

    async def read(self, calls: Calls) -> list[DeploymentScaling]:
        return await self.apply(calls, list)

    async def machine(self, calls: Calls, name: str) -> Json | None:
        return await calls.get(self._machines, self.source.namespace, name)

    async def _answer_queued(self, calls: Calls) -> None:
        batch, self._queued = self._queued, []

        async def attempt() -> list[Any]:
            scalings = await self._read(calls)
            results = [_result_of(change, scalings) for change, _ in batch]
            for scaling in scalings:
                await self._write(calls, scaling)
            return results

        try:
            results = await _RETRY.run(attempt)
        except Exception as failure:
            results = [failure] * len(batch)
        for (_, answer), result in zip(batch, results, strict=True):
            (answer.set_exception if isinstance(result, Exception) else answer.set_result)(result)

    async def _read(self, calls: Calls) -> list[DeploymentScaling]:
        source = self.source
        try:
            reply = await calls.send("GET", self._deployments.path(source.namespace))
        except Unsettled as failure:
            if failure.reply and failure.reply.status == 404:
                raise CallRefused(f"the management cluster does not serve {self._deployments.api_version}") from None
            raise
        deployments = {
            name_of(each): each
            for each in reply.body["items"]
            if each["spec"].get("clusterName") == source.cluster and pool_of(each) == self._pool
        }
        machines = defaultdict(list)
        wanted = list(deployments)
        for start in range(0, len(wanted), _MOST_NAMES_IN_SELECTOR):
            selector = f"{objects.DEPLOYMENT_NAME} in ({','.join(wanted[start : start + _MOST_NAMES_IN_SELECTOR])})"
            reply = await calls.send("GET", self._machines.path(source.namespace), params={"labelSelector": selector})
            for machine in reply.body["items"]:
                machines[objects.labels_of(machine)[objects.DEPLOYMENT_NAME]].append(machine)
        now = self._now() // SECOND
        return [DeploymentScaling(self._pool, each, machines[name], now) for name, each in deployments.items()]

    async def _write(self, calls: Calls, scaling: DeploymentScaling) -> None:
        """Mark, scale, delete. The next read finishes whatever a crash leaves undone."""
        if objects.is_paused(scaling.deployment):
            return
        namespace = self.source.namespace
        for name, machine in scaling.to_mark.items():
            mark = {"uid": machine["metadata"]["uid"], "annotations": {objects.DELETE_MACHINE: objects.OUR_MARK}}
            path = self._machines.path(namespace, name)
            await calls.send("PATCH", path, {"metadata": mark}, content_type=MERGE_PATCH, expect=(404,))
        if patch := scaling.patch():
            await calls.patch(self._deployments, scaling.deployment, patch)
            if "spec" in patch:
                log.info("scaled %s to %d", scaling.title, scaling.replicas)
        for entry in scaling.entries.values():
            if entry.machine in scaling.to_mark:
                log.info("deleting Machine %s/%s: %s", namespace, entry.machine, entry.message)
        for machine in scaling.to_delete():
            await calls.delete(self._machines, namespace, name_of(machine), machine["metadata"]["uid"])


def _result_of(change: Change[T], scalings: list[DeploymentScaling]) -> T | Exception:
    try:
        return change(scalings)
    except (LaunchRefused, CallRefused, Unsettled, Expired, BadInput) as refusal:
        return refusal

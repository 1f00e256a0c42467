"""Publishes a cluster's objects and their changes as events. It only reads from Kubernetes.

`run` owns one task per kind and one that sends; cancelling it ends them all, and a failure of one ends the rest.
It keeps nothing across a restart, which lists everything again. Two watchers of one cluster are safe, since the model
drops what is older than it has.
"""

import asyncio
import itertools
from collections.abc import Callable

from deadreckon.cluster.client import api as resources
from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.fleet_events import FleetEvents
from deadreckon.cluster.watcher.keptn import KeptnVerdicts
from deadreckon.cluster.watcher.reflector import Kind, Reflector
from deadreckon.cluster.watcher.trimming import Trimmed
from deadreckon.streams.ports import CommandFeed, EventSink

_SEND_INTERVAL = 0.01
# The model forgets the verdicts of a version without pods, and Keptn does not run its checks again for a rollback.
_KEPTN_RELIST_SECONDS = 3600


class Watcher:
    def __init__(
        self,
        api: KubeApi,
        sink: EventSink,
        *,
        now: Callable[[], int] = wall_clock,
        page_size: int = 500,
        crd_seconds: float = 10,
    ) -> None:
        self._outbox = Outbox(sink, _SEND_INTERVAL)
        self._relist = asyncio.Event()
        # Whether every kind has been listed once.
        self.listed = False
        lists = itertools.count(1)

        def reflector(kind: Kind) -> Reflector:
            return Reflector(api, self._outbox, kind, lambda: f"{now()}-{next(lists)}", page_size, crd_seconds)

        def built_in(*kinds: resources.Resource) -> list[Reflector]:
            return [reflector(Kind(resource, Trimmed(resource.kind))) for resource in kinds]

        keptn = Kind(resources.KEPTN_VERSIONS, KeptnVerdicts(), False, "Keptn is not followed", _KEPTN_RELIST_SECONDS)
        self._first = [
            *built_in(resources.NAMESPACES, resources.BUDGETS, resources.CLAIMS, resources.VOLUMES),
            reflector(Kind(resources.FLEETS, FleetEvents(), when_absent="fleets are off")),
        ]
        # The model starts to act when these two lists have ended, so they end last.
        self._last = built_in(resources.NODES, resources.PODS)
        self._keptn = reflector(keptn)

    def relist(self) -> None:
        """List every kind again, after any list under way: one that starts over each time might never end."""
        self._relist.set()

    async def follow(self, feed: CommandFeed) -> None:
        """Obey `cluster.relist`. The feed must not be the actuator's."""
        while True:
            for command in await feed.next():
                if command.type == "cluster.relist":
                    self.relist()
                feed.done(command)

    async def run(self) -> None:
        async with self._outbox.sending():
            while True:
                await self._until_relist()

    async def _until_relist(self) -> None:
        self._relist.clear()
        async with asyncio.TaskGroup() as tasks:
            running = []
            for each in (*self._first, *self._last, self._keptn):
                each.listed.clear()
                running.append(tasks.create_task(each.run(after=self._first if each in self._last else ())))
            for each in self._last:
                await each.listed.wait()
            self.listed = True
            await self._relist.wait()
            for task in running:
                task.cancel()

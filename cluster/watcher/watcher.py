"""Publishes a cluster's objects and their changes as events. It only reads from Kubernetes.

`run` owns one task per kind and one that sends; cancelling it ends them all, and a failure of one ends the rest.
It keeps nothing across a restart, which lists everything again. Two watchers of one cluster are safe, since the model
drops what is older than it has.
"""

import asyncio
import itertools
from collections.abc import Callable

from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.reflector import Reflector
from deadreckon.cluster.watcher.subscriptions import subscriptions
from deadreckon.schemas.commands import Relist
from deadreckon.streams.ports import CommandFeed, EventSink

_SEND_INTERVAL = 0.01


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
        reflectors = [
            (each, Reflector(api, self._outbox, each, lambda: f"{now()}-{next(lists)}", page_size, crd_seconds))
            for each in subscriptions()
        ]
        # The model starts to act when the lists of the needed kinds have ended, so they end last.
        self._first = [reflector for each, reflector in reflectors if each.markers and not each.is_needed]
        self._last = [reflector for each, reflector in reflectors if each.is_needed]
        self._unmarked = [reflector for each, reflector in reflectors if not each.markers]

    def relist(self) -> None:
        """List every kind again, after any list under way: one that starts over each time might never end."""
        self._relist.set()

    async def follow(self, feed: CommandFeed) -> None:
        """Obey `cluster.relist`. The feed must not be the actuator's."""
        while True:
            for command in await feed.next():
                if command.type == Relist.TYPE:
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
            for each in (*self._first, *self._last, *self._unmarked):
                each.listed.clear()
                running.append(tasks.create_task(each.run(after=self._first if each in self._last else ())))
            for each in self._last:
                await each.listed.wait()
            self.listed = True
            await self._relist.wait()
            for task in running:
                task.cancel()

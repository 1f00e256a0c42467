"""Publishes a cluster's objects and their changes as events. It only reads from Kubernetes.

`run` owns one task per kind, and one each to send, to beat, to read controllers and to poll catalogues; cancelling it
ends them all, and a failure of one ends the rest. It keeps nothing across a restart, which lists everything again. Two
watchers of one cluster are safe, since the model drops what is older than it has.
"""

import asyncio
import itertools
from collections.abc import Callable, Sequence

from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.heartbeat import keep_beating
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.watcher.misplaced_checks import MisplacedChecks
from deadreckon.cluster.watcher.pool_events import POLL_SECONDS, PoolEvents
from deadreckon.cluster.watcher.reflector import WATCH_SECONDS, Reflector
from deadreckon.cluster.watcher.subscriptions import subscriptions
from deadreckon.schemas.base import Json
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
        watch_seconds: int = WATCH_SECONDS,
        catalogue_seconds: float = POLL_SECONDS,
    ) -> None:
        self._now = now
        self._outbox = Outbox(sink, _SEND_INTERVAL)
        self._relist = asyncio.Event()
        self._misplaced_checks = MisplacedChecks(api, self._outbox)
        self._pools = PoolEvents(api, self._outbox, catalogue_seconds)
        # Whether every kind has been listed once.
        self.listed = False
        lists = itertools.count(1)
        limits = page_size, crd_seconds, watch_seconds
        reflectors = [
            (each, Reflector(api, self._outbox, each, lambda: f"{now()}-{next(lists)}", *limits))
            for each in subscriptions(self._misplaced_checks.note_pod, self._pools)
        ]
        # The model starts to act when the lists of the needed kinds have ended, so they end last.
        self._first = [reflector for each, reflector in reflectors if each.markers and not each.is_needed]
        self._last = [reflector for each, reflector in reflectors if each.is_needed]
        self._unmarked = [reflector for each, reflector in reflectors if not each.markers]

    def problem(self) -> str:
        """Names each kind that is not listed, or whose watch is not alive."""
        return "; ".join(filter(None, (each.problem() for each in (*self._last, *self._first, *self._unmarked))))

    async def _send_heartbeat(self, events: Sequence[Json]) -> None:
        """It vouches for all that was seen before it, whichever topic that goes to."""
        await self._outbox.flush()
        await self._outbox.put(events)
        await self._outbox.flush()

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
        async with self._outbox.sending() as tasks:
            tasks.create_task(keep_beating("watcher", self._send_heartbeat, self.problem, now=self._now))
            tasks.create_task(self._misplaced_checks.run())
            tasks.create_task(self._pools.run())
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

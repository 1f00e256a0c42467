"""Applies commands to Kubernetes, and publishes what came of them.

Commands for one object wait in one lane and are applied in order, by a task that lives as long as the lane has work.
Lanes run side by side, as far as `Pacing` lets them. A command is done once its outcome is durable, so after a crash
the feed brings back whatever was cut short; every handler is safe to run late, twice, or in two actuators at once.
Cancelling `run` ends every task.
"""

import asyncio
import contextlib
import functools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from deadreckon.cluster.actuator.barriers import Barriers
from deadreckon.cluster.actuator.calls import CallRefused, Calls, Expired, Unsettled
from deadreckon.cluster.actuator.draining import RemoveHook
from deadreckon.cluster.actuator.notices import Notice, Outcome, write_notice
from deadreckon.cluster.actuator.pacing import Pacing
from deadreckon.cluster.actuator.rooms import RoomActions, RoomAddress
from deadreckon.cluster.actuator.route import InlineRoute, Job, Lane, P
from deadreckon.cluster.actuator.routes import FOR_OTHERS, routes
from deadreckon.cluster.actuator.surge import SurgeOrder
from deadreckon.cluster.actuator.vm_stops import VmStops
from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.payloads import PayloadReader
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.streams.ports import CommandFeed, EventSink
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

_MOST_OPEN = 50_000
_MOST_NOTICES = 50_000
_NOTICE_WRITERS = 12
_SEND_INTERVAL = 0.025
# About 3 s of attempts for a command that the model repeats.
_RETRY_REPEATED = Retry((Unsettled,), first_pause=0.05, attempts=7)
# About 90 s for one that it does not, and for as long as the API server is away.
_RETRY_SENT_ONCE = Retry((Unsettled,), first_pause=0.05, attempts=25, counts=lambda failure: failure.reply is not None)
_RETRY_NOTICE = Retry((Unsettled,), first_pause=0.5, longest_pause=8, growth=4, attempts=4)
# The API server's own limit on a request. One that got no clear answer can land for this long.
_DOUBT = 60 * SECOND


class Actuator:
    def __init__(
        self,
        api: KubeApi,
        feed: CommandFeed,
        sink: EventSink,
        *,
        now: Callable[[], int] = wall_clock,
        room_address: RoomAddress | None = None,
        remove_hook: RemoveHook | None = None,
        on_relist: Callable[[], None] | None = None,
        vm_stop_margin: float = 5,
    ) -> None:
        self._feed = feed
        self._now = now
        self._calls = functools.partial(Calls, api, Pacing(), now)
        self._outbox = Outbox(sink, _SEND_INTERVAL)
        self._warnings = WarningLog(log, now)
        self._payloads = PayloadReader(now)
        self._tasks: asyncio.TaskGroup
        barriers = Barriers(feed, self._until_settled, now, self._warnings, self._payloads)
        vm_stops = VmStops(self._outbox, lambda work: self._tasks.create_task(work), vm_stop_margin)
        self.routes = routes(RoomActions(room_address), remove_hook, barriers, vm_stops, on_relist)
        self._lanes: dict[Lane, deque[Job[Any]]] = {}
        self._surge = SurgeOrder()
        self._notices: asyncio.Queue[tuple[Command, Notice]] = asyncio.Queue(_MOST_NOTICES)
        self._open = 0
        self._progress = asyncio.Event()
        self._in_doubt_until = 0

    async def run(self) -> None:
        async with self._outbox.sending() as self._tasks:
            for _ in range(_NOTICE_WRITERS):
                self._tasks.create_task(self._write_notices())
            while True:
                for command in await self._feed.next():
                    if self._open >= _MOST_OPEN:
                        await self._until_open(_MOST_OPEN // 2)
                    self._open += 1
                    await self._take(command)

    async def _until_open(self, most: int) -> None:
        while self._open > most:
            self._progress.clear()
            await self._progress.wait()

    async def _until_settled(self) -> None:
        """For an inline handler, whose own command is the one that stays open."""
        await self._until_open(1)
        await asyncio.sleep(max(self._in_doubt_until - self._now(), 0) / SECOND)

    def _done(self, command: Command) -> None:
        self._feed.done(command)
        self._open -= 1
        self._progress.set()

    def _job_done(self, job: Job[P]) -> None:
        self._surge.done(job)
        self._done(job.command)

    async def _take(self, command: Command) -> None:
        if COMMAND_TYPES.get(command.type) in FOR_OTHERS or (payload := self._payloads.read(command)) is None:
            self._done(command)
        elif isinstance(route := self.routes[type(payload)], InlineRoute):
            outcome = await route.handler(self._calls(command, True), payload)
            await self._report(command, outcome, functools.partial(self._done, command))
        else:
            self._enqueue(Job(command, payload, route))

    def _enqueue(self, job: Job[P]) -> None:
        lane = job.route.lane(job.payload)
        self._surge.queued(job)
        if (waiting := self._lanes.get(lane)) is None:
            self._lanes[lane] = deque([job])
            self._tasks.create_task(self._work(lane))
            return
        if waiting and waiting[-1].route is job.route and (job.route.latest_wins or waiting[-1].payload == job.payload):
            self._job_done(waiting.pop())
        waiting.append(job)

    async def _work(self, lane: Lane) -> None:
        waiting = self._lanes[lane]
        while waiting:
            job = waiting.popleft()
            await self._surge.turn(job)
            await self._report(job.command, await self._apply(job), functools.partial(self._job_done, job))
        del self._lanes[lane]

    async def _apply(self, job: Job[P]) -> Outcome | None:
        command, route = job.command, job.route
        retry = _RETRY_SENT_ONCE if route.once else _RETRY_REPEATED
        try:
            return await retry.run(lambda: route.handler(self._calls(command, route.urgent), job.payload))
        except Expired:
            self._warnings.warn("expired", f"{command.type} {command.id} has expired, and is dropped")
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn(command.type, f"{command.type} {command.id} failed: {failure}")
            if route.on_failure:
                return route.on_failure(command, job.payload, failure)
        except BadInput as error:
            self._payloads.warn_malformed(command, error)
        except Exception:
            # Stopping would only bring the same command back, and hold up every other one.
            message = f"{command.type} {command.id} could not be applied"
            self._warnings.warn(f"error in {command.type}", message, traceback=True)
        return None

    async def _report(self, command: Command, outcome: Outcome | None, done: Callable[[], None]) -> None:
        outcome = outcome or Outcome()
        if outcome.in_doubt:
            self._in_doubt_until = self._now() + _DOUBT
        if outcome.events:
            await self._outbox.put(outcome.events, done)
        else:
            done()
        for notice in outcome.notices:
            try:
                self._notices.put_nowait((command, notice))
            except asyncio.QueueFull:
                self._warnings.warn("Events", "the API server takes Events more slowly than they come; dropping some")

    async def _write_notices(self) -> None:
        while True:
            command, notice = await self._notices.get()
            calls = self._calls(command, False)
            calls.may_expire = False
            with contextlib.suppress(Unsettled):
                await _RETRY_NOTICE.run(functools.partial(self._write_notice, calls, notice))

    async def _write_notice(self, calls: Calls, notice: Notice) -> None:
        """Raises Unsettled if another attempt is worth making."""
        try:
            await write_notice(calls, notice)
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn("Events", f"cannot write an Event: {failure}")
            if isinstance(failure, Unsettled) and not (failure.reply and failure.reply.status == 403):
                raise

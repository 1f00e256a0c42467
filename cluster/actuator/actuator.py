"""Applies commands to Kubernetes, as fast as `Pacing` lets it, and writes their Events."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.actuator.delivery import Job, P
from deadreckon.cluster.actuator.dispatcher import Dispatcher
from deadreckon.cluster.actuator.draining import RemoveHook
from deadreckon.cluster.actuator.machine_actions import MachineActions
from deadreckon.cluster.actuator.matchmakers import Matchmakers
from deadreckon.cluster.actuator.node_labeller import NodeLabeller
from deadreckon.cluster.actuator.notices import Notice, Outcome, write_notice
from deadreckon.cluster.actuator.pacing import Pacing
from deadreckon.cluster.actuator.room_objects import RoomObjects
from deadreckon.cluster.actuator.rooms import RoomActions, RoomAddress
from deadreckon.cluster.actuator.route import AsideRoute, InlineRoute, Route
from deadreckon.cluster.actuator.routes import FOR_OTHERS, routes
from deadreckon.cluster.client.api import KubeApi, wall_clock
from deadreckon.cluster.providers.provider import Providers, RunningProvider
from deadreckon.cluster.sdk.environment import SidecarOptions
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.streams.limits import MAX_RECORD_BYTES
from deadreckon.streams.ports import CommandFeed, EventSink
from deadreckon.streams.retrying import Retry

_MOST_NOTICES = 50_000
_NOTICE_WRITERS = 48
_FINISH_SECONDS, _FINISH_POLL_SECONDS = 5, 0.02
_RETRY_NOTICE = Retry((Unsettled,), first_pause=0.5, longest_pause=8, growth=4, attempts=4)


class Actuator(Dispatcher):
    def __init__(
        self,
        api: KubeApi,
        feed: CommandFeed,
        sink: EventSink,
        *,
        now: Callable[[], int] = wall_clock,
        room_address: RoomAddress | None = None,
        sidecar: SidecarOptions | None = None,
        remove_hook: RemoveHook | None = None,
        providers: Providers | None = None,
        on_relist: Callable[[], None] | None = None,
        vm_stop_margin: float = 5,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__(feed, sink, now, vm_stop_margin, max_record_bytes=max_record_bytes)
        self._pacing = Pacing()
        self._calls = functools.partial(Calls, api, self._pacing, now)
        self._room_objects = RoomObjects(feed.done, self._warnings)
        self._matchmakers = Matchmakers(feed.done, lambda work: self._tasks.create_task(work), now)
        self._running_providers = [each for each in (providers or {}).values() if isinstance(each, RunningProvider)]
        self._labeller = NodeLabeller(api, now, self._warnings)
        self.routes = routes(
            RoomActions(room_address, sidecar),
            self._room_objects,
            self._matchmakers,
            remove_hook,
            MachineActions(providers or {}, self._labeller, now, self._warnings),
            self._barriers,
            self._vm_stops,
            on_relist,
        )
        self._notices: asyncio.Queue[tuple[Command, Notice]] = asyncio.Queue(_MOST_NOTICES)
        self._unwritten = 0

    async def run_and_finish(self, seconds: float = _FINISH_SECONDS) -> None:
        """As `run`. When cancelled it changes nothing more, but takes `seconds` to write the Events that it owes."""
        running = asyncio.create_task(self.run())
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            self._pacing.start_no_more_changes()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while (self._pacing.is_changing or self._unwritten) and not running.done():
                        await asyncio.sleep(_FINISH_POLL_SECONDS)
            if self._unwritten:
                self._warnings.warn("stopping", f"stopping with {self._unwritten} Event(s) not written")
            raise
        finally:
            running.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await running

    def _background(self) -> list[Coroutine[None, None, None]]:
        notices = [self._write_notices() for _ in range(_NOTICE_WRITERS)]
        labelling = [self._labeller.keep_watching(), self._labeller.keep_labelling()]
        providing = [each.run() for each in self._running_providers]
        return [*notices, *labelling, *providing, *self._room_objects.tasks(), self._matchmakers.close_idle()]

    async def _take(self, command: Command) -> None:
        if COMMAND_TYPES.get(command.type) in FOR_OTHERS or (payload := self._payloads.read(command)) is None:
            self._done(command)
        elif isinstance(route := self.routes[type(payload)], InlineRoute):
            outcome = await route.handler(self._calls(command, True), payload)
            await self._report(command, outcome, functools.partial(self._done, command))
        elif isinstance(route, AsideRoute):
            self._set_aside(command, functools.partial(route.handler, self._calls(command, False), payload))
        else:
            if route.on_arrival:
                route.on_arrival(payload)
            self._enqueue(command, payload)

    def _route(self, job: Job[P]) -> Route[P]:
        route = self.routes[type(job.payload)]
        assert isinstance(route, Route)
        return route

    async def _attempt(self, job: Job[P]) -> Outcome | None:
        route = self._route(job)
        calls = self._calls(job.command, route.urgent)
        calls.may_have_written = job.may_have_written
        try:
            return await route.handler(calls, job.payload)
        finally:
            job.may_have_written = calls.may_have_written

    def _given_up(self, job: Job[P], failure: CallRefused | Unsettled) -> Outcome | None:
        on_failure = self._route(job).on_failure
        return on_failure(job.command, job.payload, failure) if on_failure else None

    async def _report(self, command: Command, outcome: Outcome | None, done: Callable[[], None]) -> None:
        await super()._report(command, outcome, done)
        for notice in outcome.notices if outcome else ():
            try:
                self._notices.put_nowait((command, notice))
                self._unwritten += 1
            except asyncio.QueueFull:
                self._warnings.warn("Events", "the API server takes Events more slowly than they come; dropping some")

    async def _write_notices(self) -> None:
        while True:
            command, notice = await self._notices.get()
            calls = self._calls(command, False)
            calls.may_expire = False
            with contextlib.suppress(Unsettled):
                await _RETRY_NOTICE.run(functools.partial(self._write_notice, calls, notice))
            self._unwritten -= 1

    async def _write_notice(self, calls: Calls, notice: Notice) -> None:
        """Raises Unsettled if another attempt is worth making."""
        try:
            await write_notice(calls, notice)
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn("Events", f"cannot write an Event: {failure}")
            if isinstance(failure, Unsettled) and not (failure.reply and failure.reply.status == 403):
                raise

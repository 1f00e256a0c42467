"""A custom actuator's handlers, run by the dispatcher that our own actuator stands on."""

import asyncio
import functools
import inspect
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from deadreckon.api.errors import BindRejected, InvalidInput
from deadreckon.api.outgoing import events_in
from deadreckon.cluster.actuator.binding import bind_outcome
from deadreckon.cluster.actuator.calls import CallRefused, Unsettled, check_expiry
from deadreckon.cluster.actuator.delivery import Job, P
from deadreckon.cluster.actuator.dispatcher import Dispatcher
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.cluster.actuator.routes import FOR_OTHERS
from deadreckon.cluster.client.api import Reply, wall_clock
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.commands import COMMAND_TYPES, Barrier, Command, PodBind, Relist
from deadreckon.schemas.concerns.launches import VmStop
from deadreckon.schemas.declarations import CommandData
from deadreckon.schemas.fleet_commands import RoomStatus
from deadreckon.streams.ports import CommandFeed, EventSink

log = logging.getLogger(__name__)

# Of one handler, so that one that hangs holds up no other.
_CALLS_AT_ONCE = 16
_MOST_THREADS = 64
_MAY_LACK_HANDLER: tuple[type[CommandData], ...] = (*FOR_OTHERS, Relist, RoomStatus)


class _Overran(CallRefused):
    """It is not tried again, because the first call may still be at work."""


@dataclass(frozen=True)
class HandlerSettings:
    # None for a type that is ignored on purpose.
    handlers: Mapping[type[CommandData], Callable[..., object] | None]
    pods_version: Callable[[], object] | None
    timeout: float
    doubt_seconds: float


class TimedHandler:
    """A function of the user's, plain or async, behind a deadline."""

    def __init__(self, function: Callable[..., object], timeout: float) -> None:
        self._function, self._timeout = function, timeout
        self._threads = threading.Semaphore(_MOST_THREADS)
        self.turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def call(self, *arguments: object) -> Any:
        """Raises BindRejected as it is, and Unsettled for any other failure."""
        # A task, so that the deadline holds for a handler that swallows its cancellation.
        running = asyncio.create_task(self._call(arguments))
        try:
            await asyncio.wait([running], timeout=self._timeout)
        finally:
            is_late = running.cancel()
        if is_late:
            raise _Overran(f"its handler did not return in {self._timeout:g} s")
        try:
            return running.result()
        except (BindRejected, _Overran):
            raise
        except (Exception, asyncio.CancelledError) as error:
            # With a reply, it counts towards the limit of attempts.
            raise Unsettled(f"its handler raised {error!r}", Reply(500, {})) from error

    async def _call(self, arguments: tuple[object, ...]) -> object:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(*arguments)
        if not self._threads.acquire(blocking=False):
            raise _Overran(f"{_MOST_THREADS} calls of its handler have not returned")
        outcome: Future[object] = Future()
        outcome.set_running_or_notify_cancel()
        # Not an executor's thread, which would keep the process from exiting if it hung.
        threading.Thread(target=self._call_in_thread, args=(arguments, outcome), daemon=True).start()
        result = await asyncio.wrap_future(outcome)
        return await result if inspect.isawaitable(result) else result

    def _call_in_thread(self, arguments: tuple[object, ...], outcome: Future[object]) -> None:
        try:
            result = self._function(*arguments)
            outcome.set_result(list(result) if inspect.isgenerator(result) else result)
        except StopIteration as error:
            # An asyncio future refuses to hold it.
            outcome.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            outcome.set_exception(error)
        finally:
            self._threads.release()


class HandlerDispatcher(Dispatcher):
    def __init__(
        self, feed: CommandFeed, sink: EventSink, settings: HandlerSettings, now: Callable[[], int] = wall_clock
    ) -> None:
        super().__init__(feed, sink, now, doubt_seconds=settings.doubt_seconds)
        self._ignored = {kind for kind, handler in settings.handlers.items() if handler is None}
        self._ignored.update(kind for kind in _MAY_LACK_HANDLER if kind not in settings.handlers)
        self._handlers = {
            kind: TimedHandler(handler, settings.timeout) for kind, handler in settings.handlers.items() if handler
        }
        self._version_reader = settings.pods_version and TimedHandler(settings.pods_version, settings.timeout)
        self._errors = WarningLog(log, now)

    async def _take(self, command: Command) -> None:
        if COMMAND_TYPES.get(command.type) in self._ignored or (payload := self._payloads.read(command)) is None:
            self._done(command)
        elif isinstance(payload, Barrier):
            outcome = await self._barriers.answer(command, payload, self._pods_version)
            await self._report(command, outcome, functools.partial(self._done, command))
        elif type(payload) in self._handlers:
            self._enqueue(command, payload)
        elif isinstance(payload, VmStop):
            self._vm_stops.expect(payload)
            self._done(command)
        else:
            name = type(payload).__name__
            remedy = f"give it one with @actuator.on({name}), or call actuator.ignore({name})"
            self._errors.error(command.type, f"{command.type} has no handler, so {command.id} is dropped: {remedy}")
            self._done(command)

    async def _pods_version(self) -> str | None:
        if self._version_reader is None:
            return None
        version = str(await self._version_reader.call())
        if not (version.isascii() and version.isdigit()):
            raise CallRefused(f"pods_version returned {quoted(version)}, which is no resourceVersion")
        return version

    async def _attempt(self, job: Job[P]) -> Outcome:
        command, payload = job.command, job.payload
        handler = self._handlers[type(payload)]
        async with handler.turns:
            # Only now, since the wait for a turn can be long.
            check_expiry(command, self._now())
            try:
                events = _events_of(await handler.call(payload, command), command.cluster)
            except BindRejected as proof:
                if not isinstance(payload, PodBind):
                    raise CallRefused("its handler raised BindRejected, which is only for pod.bind") from None
                details = {"reason": proof.reason[:1024], "gone": proof.gone}
                return Outcome([bind_outcome(command, payload, "rejected", **details)])
            except (CallRefused, Unsettled):
                # Even if a later attempt succeeds, this one's request may land afterwards.
                self._start_doubt()
                raise
        if isinstance(payload, PodBind) and not any(event["type"].startswith("binding.") for event in events):
            events.insert(0, bind_outcome(command, payload, "succeeded"))
        return Outcome(events)

    def _given_up(self, job: Job[P], failure: CallRefused | Unsettled) -> Outcome | None:
        if failure.__cause__:
            self._errors.error(
                f"handler of {job.command.type}", f"in the handler of {job.command.type}:", failure.__cause__
            )
        if isinstance(job.payload, PodBind):
            # An exception's text can quote the pod, so it stays out of the journal.
            return Outcome([bind_outcome(job.command, job.payload, "unknown", reason="its handler failed")])
        return None


def _events_of(result: Any, cluster: str) -> list[Json]:
    if result is None:
        return []
    if not isinstance(result, Iterable) or isinstance(result, str):
        raise CallRefused(f"its handler returned {quoted(result)}; return None, or events")
    try:
        return events_in([result] if isinstance(result, Mapping) else result, cluster)
    except InvalidInput as error:
        raise CallRefused(f"its handler returned an invalid event: {error}") from None

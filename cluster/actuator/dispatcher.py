"""What every actuator does with commands, whatever it applies them to: order, repeats, retries and barriers.

Commands for one object wait in one lane and are applied in order, by a task that lives as long as the lane has work.
Lanes run side by side. A command is done once its outcome is durable, so after a crash the feed brings back whatever
was cut short; every handler must be safe to run late, twice, or in two actuators at once.
Cancelling `run` ends every task.
"""

import asyncio
import functools
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from deadreckon.cluster.actuator.barriers import Barriers
from deadreckon.cluster.actuator.calls import CallRefused, Expired, Unsettled
from deadreckon.cluster.actuator.delivery import DELIVERIES, Job, Lane, P
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.cluster.actuator.surge import SurgeOrder
from deadreckon.cluster.actuator.vm_stops import VmStops
from deadreckon.cluster.outbox import Outbox
from deadreckon.cluster.payloads import PayloadReader
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import Barrier, Command
from deadreckon.schemas.declarations import CommandData
from deadreckon.streams.limits import MAX_RECORD_BYTES
from deadreckon.streams.ports import CommandFeed, EventSink
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

_MOST_OPEN = 50_000
_SEND_INTERVAL = 0.025
# No decision waits for `binding.succeeded`: the pod has been charged since its bind.
_CONFIRMATION_LINGER = 0.5
# About 3 s of attempts for a command that the model repeats.
_RETRY_REPEATED = Retry((Unsettled,), first_pause=0.05, attempts=7)
# About 90 s for one that it does not, and for as long as the API server is away.
_RETRY_SENT_ONCE = Retry((Unsettled,), first_pause=0.05, attempts=25, counts=lambda failure: failure.reply is not None)
# The API server's own limit on a request. One that got no clear answer can land for this long.
DOUBT_SECONDS = 60


class Dispatcher(ABC):
    def __init__(
        self,
        feed: CommandFeed,
        sink: EventSink,
        now: Callable[[], int],
        vm_stop_margin: float = 5,
        doubt_seconds: float = DOUBT_SECONDS,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self._feed = feed
        self._now = now
        self._outbox = Outbox(sink, _SEND_INTERVAL)
        self._warnings = WarningLog(log, now)
        self._payloads = PayloadReader(now)
        self._tasks: asyncio.TaskGroup
        self._barriers = Barriers(feed, self._until_settled, now, self._warnings, self._payloads, max_record_bytes)
        self._vm_stops = VmStops(self._outbox, lambda work: self._tasks.create_task(work), vm_stop_margin)
        self._lanes: dict[Lane, deque[Job[Any]]] = {}
        self._surge = SurgeOrder()
        self._open = 0
        self._progress = asyncio.Event()
        self._doubt = round(doubt_seconds * SECOND)
        self._in_doubt_until = 0
        self._last_barrier: Command | None = None

    async def run(self) -> None:
        async with self._outbox.sending() as self._tasks:
            for work in self._background():
                self._tasks.create_task(work)
            while True:
                for command in await self._feed.next():
                    if self._open >= _MOST_OPEN:
                        await self._until_open(_MOST_OPEN // 2)
                    self._open += 1
                    if self._is_forgotten(command):
                        self._warnings.warn("forgotten", f"{command.type} {command.id} is from lost history; dropped")
                        self._done(command)
                    else:
                        await self._take(command)

    def _is_forgotten(self, command: Command) -> bool:
        """A dead worker's last write can land behind the barrier, whose answer says that nothing more will happen."""
        barrier = self._last_barrier
        if command.type == Barrier.TYPE:
            self._last_barrier = command
            return False
        return barrier is not None and command.offset < barrier.offset and command.time <= barrier.time

    @abstractmethod
    async def _take(self, command: Command) -> None:
        """Pass it to `_enqueue`, `_set_aside`, `_report` or `_done`. No later command is taken until this returns."""

    @abstractmethod
    async def _attempt(self, job: Job[P]) -> Outcome | None:
        """Called again for as long as it raises Unsettled. It calls `check_expiry` before it writes."""

    @abstractmethod
    def _given_up(self, job: Job[P], failure: CallRefused | Unsettled) -> Outcome | None:
        """What to report after the last attempt."""

    def _background(self) -> list[Coroutine[None, None, None]]:
        return []

    async def _until_open(self, most: int) -> None:
        while self._open > most:
            self._progress.clear()
            await self._progress.wait()

    async def _until_settled(self) -> None:
        """For an inline handler, whose own command is the one that stays open."""
        await self._until_open(1)
        await asyncio.sleep(max(self._in_doubt_until - self._now(), 0) / SECOND)

    def _start_doubt(self) -> None:
        self._in_doubt_until = self._now() + self._doubt

    def _done(self, command: Command) -> None:
        self._feed.done(command)
        self._open -= 1
        self._progress.set()

    def _set_aside(self, command: Command, hand_over: Callable[[], None]) -> None:
        try:
            hand_over()
        except ValueError as error:
            self._payloads.warn_malformed(command, BadInput("", str(error)))
            self._feed.done(command)
        self._open -= 1

    def _job_done(self, job: Job[P]) -> None:
        self._surge.done(job)
        self._done(job.command)

    def _enqueue(self, command: Command, payload: CommandData) -> None:
        job = Job(command, payload, DELIVERIES[type(payload)])
        lane = job.delivery.lane(job.payload)
        self._surge.queued(job)
        if (waiting := self._lanes.get(lane)) is None:
            self._lanes[lane] = deque([job])
            self._tasks.create_task(self._work(lane))
            return
        if (
            waiting
            and waiting[-1].delivery is job.delivery
            and (job.delivery.latest_wins or waiting[-1].payload == job.payload)
        ):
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
        command = job.command
        retry = _RETRY_SENT_ONCE if job.delivery.once else _RETRY_REPEATED
        try:
            return await retry.run(lambda: self._attempt(job))
        except Expired:
            self._warnings.warn("expired", f"{command.type} {command.id} has expired, and is dropped")
        except (CallRefused, Unsettled) as failure:
            self._warnings.warn(command.type, f"{command.type} {command.id} failed: {failure}")
            return self._given_up(job, failure)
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
            self._start_doubt()
        if outcome.events:
            only_confirms = all(event["type"] == "binding.succeeded" for event in outcome.events)
            await self._outbox.put(outcome.events, done, _CONFIRMATION_LINGER if only_confirms else 0)
        else:
            done()

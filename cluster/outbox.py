"""Events on their way to the sink, in order and in batches.

One task has one send in flight, and whatever arrives meanwhile makes the next batch. A full outbox makes
`put` wait, which stops the watch or the command that feeds it. Events that nobody waits for can linger, so that they
leave with later ones: a record costs far more than an event.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Sequence

import orjson

from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.objects import shrunk
from deadreckon.streams.limits import BATCH_BYTES
from deadreckon.streams.ports import EventSink

log = logging.getLogger(__name__)

_CAPACITY = 2000
_MOST_RESTS = 10
_MOST_LINGERING = 200


class Outbox:
    def __init__(self, sink: EventSink, interval: float) -> None:
        """After a send it rests `interval` seconds per event, up to a limit.

        So a lone event leaves at once, and a flood in few records: each costs several round trips to the broker.
        """
        self._sink = sink
        self._interval = interval
        self._events: list[Json] = []
        self._callbacks: list[Callable[[], None]] = []
        self._waiting = asyncio.Event()
        self._has_space = asyncio.Event()
        # When the lingering events must leave, on the event loop's clock.
        self._due = math.inf
        self._timer: asyncio.TimerHandle | None = None

    async def put(self, events: Sequence[Json], then: Callable[[], None] | None = None, linger: float = 0) -> None:
        """`then` is called once these and all earlier events are durable. They may wait `linger` seconds for others."""
        while len(self._events) >= _CAPACITY:
            self._has_space.clear()
            await self._has_space.wait()
        self._events += events
        if then:
            self._callbacks.append(then)
        if not linger or len(self._events) >= _MOST_LINGERING:
            self._waiting.set()
        elif (due := (loop := asyncio.get_running_loop()).time() + linger) < self._due:
            self._cancel_timer()
            self._due, self._timer = due, loop.call_later(linger, self._waiting.set)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due, self._timer = math.inf, None

    async def flush(self) -> None:
        durable = asyncio.Event()
        await self.put((), durable.set)
        await durable.wait()

    @contextlib.asynccontextmanager
    async def sending(self) -> AsyncIterator[asyncio.TaskGroup]:
        """A group with the sending task in it, for the owner's tasks too. Its first failure is raised as itself."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._run())
                yield tasks
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._waiting.wait()
            self._waiting.clear()
            self._cancel_timer()
            events, callbacks = self._events, self._callbacks
            self._events, self._callbacks = [], []
            self._has_space.set()
            started = loop.time()
            if events:
                await self._send(events)
            for callback in callbacks:
                callback()
            await asyncio.sleep(max(0.0, started + self._interval * min(len(events), _MOST_RESTS) - loop.time()))

    async def _send(self, events: list[Json]) -> None:
        try:
            await self._sink.send(events)
        except BadInput as refusal:
            if all(len(orjson.dumps(event)) <= BATCH_BYTES for event in events):
                raise
            if len(events) == 1:
                await self._send_shrunk(events[0], refusal)
                return
            # Halving keeps the order, and finds the outsized event in a few sends.
            await self._send(events[: len(events) // 2])
            await self._send(events[len(events) // 2 :])

    async def _send_shrunk(self, event: Json, refusal: BadInput) -> None:
        """A pod that is left out would not count on its node."""
        if kind := EVENTS[event["type"]].kind:
            with contextlib.suppress(BadInput):
                data = shrunk(kind, event["data"], BATCH_BYTES) | {"list": event["data"].get("list")}
                await self._sink.send([{**event, "data": data}])
                log.warning("%s %s is published only in part: %s", kind, data["metadata"]["name"], refusal)
                return
        if event["type"] == "fleet.declared":
            named = {key: event["data"].get(key) for key in ("namespace", "name", "uid", "generation")}
            await self._sink.send([{"type": "fleet.refused", "data": {**named, "message": f"template: {refusal}"}}])
        log.error("an event is left out: %s", refusal)

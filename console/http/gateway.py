"""From HTTP requests to Kafka and back, each within a deadline. Concurrent requests share records through the sink."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from deadreckon.console.http.answers import Request, open_answers
from deadreckon.console.http.bodies import HttpError
from deadreckon.console.http.pool import Pool
from deadreckon.console.http.watches import RoomWatch
from deadreckon.schemas.base import SECOND, BadInput, Json, format_time, parse_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.concerns.permits import RECEIPT_SECONDS, receipt_key
from deadreckon.schemas.room_events import CRITERIA
from deadreckon.streams.connection import Connection
from deadreckon.streams.sink import KafkaSink

MAX_WRITES_IN_FLIGHT = 10_000
WRITE_SECONDS = 5.0
# Long enough for a standby to take over from a worker that died.
ANSWER_SECONDS = 15.0

_WRITE_ERRORS = (TimeoutError, ConnectionError, BadInput)
_NOT_STORED = "Kafka has not acknowledged this write; it may or may not be stored, and sending it again is safe"


class Gateway:
    def __init__(self, connection: Connection) -> None:
        self._sinks = Pool(lambda cluster: KafkaSink(connection, cluster, "/deadreckon/http"))
        self._answers = Pool(lambda cluster: open_answers(connection, cluster))
        self._in_flight = 0

    async def aclose(self) -> None:
        await asyncio.gather(self._sinks.aclose(), self._answers.aclose())

    async def write(self, cluster: str, event: Json) -> None:
        async with self._attempt(), self._sinks.use(cluster) as sink:
            await _send(sink, event)

    async def allocate(self, cluster: str, wanted: Json) -> Command:
        """`wanted` is the data of a valid `room.requested`."""
        request, now, patience = dict(wanted), time.time_ns() // 1000, ANSWER_SECONDS
        if "expires" in request:
            patience = min(patience, (parse_time(request["expires"]) - now) / SECOND)
            if patience <= 0:
                raise BadInput("expires", "has passed")
        answer_by = asyncio.get_running_loop().time() + patience
        # A tenth is left for the answer's way back, so that no room is held for a caller who has gone.
        request["expires"] = format_time(now + int(0.9 * patience * SECOND))
        asked = request["namespace"], request["fleet"], request["request"]
        if answer := await self._ask(cluster, "room.requested", request, asked, lambda: answer_by):
            return answer
        logic = ", and the cluster at logic 5 or later" if request.keys() & CRITERIA else ""
        advice = f"is a worker running{logic}? Ask again with the same Idempotency-Key"
        raise HttpError(504, f"no decision within {patience:.3g} s; {advice}")

    async def report_check(self, cluster: str, report: Json) -> Command | None:
        """Its `check.receipt`, if a worker answers soon. The verdict is stored either way."""
        now = asyncio.get_running_loop().time
        return await self._ask(cluster, "check.reported", report, receipt_key(report), lambda: now() + RECEIPT_SECONDS)

    async def _ask(
        self, cluster: str, name: str, data: Json, request: Request, answer_by: Callable[[], float]
    ) -> Command | None:
        """None if Kafka has the event, and no answer comes in time. `answer_by` is asked once Kafka has it."""
        is_stored = False
        self._begin_write()
        try:
            async with (
                asyncio.timeout(WRITE_SECONDS) as deadline,
                self._sinks.use(cluster) as sink,
                self._answers.use(cluster) as answers,
            ):
                answer = answers.expect(request)
                try:
                    await _send(sink, {"type": name, "data": data})
                    is_stored = True
                    deadline.reschedule(answer_by())
                    return await answer
                finally:
                    answers.forget(request, answer)
        except _WRITE_ERRORS as error:
            if is_stored:
                return None
            raise _not_written(error) from None
        finally:
            self._in_flight -= 1

    async def room_status(self, cluster: str, namespace: str, fleet: str, room: str) -> Command:
        """Its `room.status`, whose `state` is `missing` if there is no such room."""
        async with self.watch_room(cluster, namespace, fleet, room) as watch:
            assert watch.unread
            return watch.unread

    @contextlib.asynccontextmanager
    async def watch_room(self, cluster: str, namespace: str, fleet: str, room: str) -> AsyncIterator[RoomWatch]:
        """Entered once the watch holds the room's present status. From then on it counts as no write in flight."""
        async with contextlib.AsyncExitStack() as stack:
            async with self._attempt() as deadline, self._sinks.use(cluster) as sink:
                answers = await stack.enter_async_context(self._answers.use(cluster))
                watch = stack.enter_context(answers.watches.open((namespace, fleet, room)))
                question = {"namespace": namespace, "fleet": fleet, "room": room}
                await _send(sink, {"type": "room.asked", "data": question})
                deadline.reschedule(None)
                await watch.wait(ANSWER_SECONDS)
            if watch.unread is None:
                advice = "is a worker running, and the cluster at logic 5 or later?"
                raise HttpError(504, f"no status of the room within {ANSWER_SECONDS:g} s; {advice}")
            if watch.unread.shadow:
                raise HttpError(503, "the cluster is in shadow mode, where no room is served")
            yield watch

    @contextlib.asynccontextmanager
    async def _attempt(self) -> AsyncIterator[asyncio.Timeout]:
        self._begin_write()
        try:
            async with asyncio.timeout(WRITE_SECONDS) as deadline:
                yield deadline
        except _WRITE_ERRORS as error:
            raise _not_written(error) from None
        finally:
            self._in_flight -= 1

    def _begin_write(self) -> None:
        if self._in_flight >= MAX_WRITES_IN_FLIGHT:
            raise HttpError(429, f"{MAX_WRITES_IN_FLIGHT} writes are waiting already, which is the limit")
        self._in_flight += 1


def _not_written(error: Exception) -> HttpError:
    # The request was validated, so BadInput is about our topics or our login.
    return HttpError(503, str(error) if isinstance(error, BadInput) else _NOT_STORED)


async def _send(sink: KafkaSink, event: Json) -> None:
    if sink.stalled:
        raise HttpError(503, "Kafka is not answering, so this write was not sent")
    await sink.send([event])

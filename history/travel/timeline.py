"""One cluster at any time: a head that follows the journal's end, and a cursor for the past.

Nothing happens between requests. Each playback has a lock, and a long replay yields, so a jump into the past does not
hold up those who watch the present.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from typing import TypeVar

from cachetools import LRUCache

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.model import Model
from deadreckon.history.travel.chronicle import Block
from deadreckon.history.travel.frozen_models import FrozenModels
from deadreckon.history.travel.large_models import dismantle
from deadreckon.history.travel.playback import Playback, SavedModels
from deadreckon.history.travel.reading_back import ReadingBack
from deadreckon.history.travel.recent import RecentDecisions
from deadreckon.history.travel.scribe import Scribe
from deadreckon.history.travel.series import Series
from deadreckon.history.travel.sources import CommandBatches, JournalSource, Origin
from deadreckon.schemas.base import SECOND, BadInput, format_time, quoted
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import TooNew

T = TypeVar("T")

# For a live journal the head starts from a snapshot about this old, so that the charts have a past.
_LOOK_BACK = 15 * 60 * SECOND
_CATCH_UP_SECONDS = 1.0
_READ_BACK_SECONDS = 1.0
_YIELD_SECONDS = 0.02
_CURSOR_KEPT_SECONDS = 60
_SAVED_PASSED = 2
_TRACES_KEPT = 64
_MANY_PODS = 10_000


class Timeline:
    def __init__(self, source: JournalSource) -> None:
        self.source = source
        self.series = Series(source.has_record)
        self.saved_models = SavedModels()
        self.frozen_models = FrozenModels()
        # The earliest and the latest time that can be shown, once there is an entry.
        self.first: int | None = None
        self.last = 0
        self.caught_up = False
        # Why the replay ends before the history does, if it does.
        self.too_new = ""
        self._head: Playback | None = None
        self._cursor: Playback | None = None
        self._cursor_used = 0.0
        self._head_lock, self._cursor_lock = asyncio.Lock(), asyncio.Lock()
        self._scribe: Scribe | None = None
        self._reading_back: ReadingBack | None = None
        # Whether a pod was placed while time passed for the cursor.
        self._placed_in_passing = False
        # The placements and verdicts that were replayed last, or why they could not be.
        self.traced = LRUCache[object, object](_TRACES_KEPT)

    @asynccontextmanager
    async def at(
        self, moment: int | None, patient: bool = True, before_passing: Callable[[Model], None] | None = None
    ) -> AsyncIterator[Playback]:
        """The playback at that time, or the head. Unless `patient`, the head may still be on its way.

        `before_passing` is shown the model if something happens between its last entry and `moment`.
        """
        if moment is None or self._head is None or moment >= self.last:
            async with self._head_lock:
                head = await self._follow(patient or moment is not None)
                if moment is None or moment >= self.last:
                    yield head
                    return
        moment = max(moment, self.first or 0)
        async with self._cursor_lock:
            playback, following = await self._travel(moment, before_passing)
            self._cursor, self._cursor_used = playback, time.monotonic()
            with playback.idling_until(following, moment) if following else nullcontext():
                yield playback

    @asynccontextmanager
    async def as_drawn(self, moment: int | None, offset: int | None) -> AsyncIterator[Playback]:
        """As `at`, but a head that is still at `offset` is left there."""
        if moment is None:
            async with self._head_lock:
                if self._head and self._head.model.offset == offset:
                    yield self._head
                    return
        async with self.at(moment) as playback:
            yield playback

    @asynccontextmanager
    async def before(self, moment: int) -> AsyncIterator[Playback]:
        """The nearest playback that has no entry after `moment`, to be stepped on by the caller."""
        async with self._cursor_lock:
            playback = await self._playback_before(max(moment, (self.first or 0) - 1))
            try:
                yield playback
            finally:
                self._cursor, self._cursor_used = playback, time.monotonic()

    def blocks(self) -> list[Block]:
        """Of all that has been read so far, oldest first."""
        return self._scribe.blocks() if self._scribe else []

    async def catch_up(self) -> None:
        async with self._head_lock:
            await self._follow(True)

    async def read_back(self) -> None:
        """Brings the chronicle up to date, and spends a moment on extending it into the past."""
        await self.catch_up()
        if not self.is_reading_back:
            return
        async with self._cursor_lock:
            if self._reading_back:
                if self.is_large:
                    self._free_cursor()
                await self._reading_back.go_on(_READ_BACK_SECONDS, self.entries_for, self.saved_models)

    @property
    def is_reading_back(self) -> bool:
        return self._reading_back is not None and not self._reading_back.is_done

    @property
    def read_from(self) -> int | None:
        """The time up to which the chronicle has nothing, unless it starts with the cluster's first entry."""
        if self._scribe is None or self._reading_back is None:
            return None
        dropped_until = self._scribe.chronicle.dropped_until
        return self._reading_back.starts_at if dropped_until is None else dropped_until

    def gap(self) -> str:
        """A sentence if the chronicle lacks some of the retained history."""
        start = format_time(self.read_from or 0)
        if self.is_reading_back:
            return f"The history up to {start} has not been read yet, so what happened until then is missing here."
        if self._scribe and self._scribe.chronicle.dropped_until is not None:
            return f"The page has no room for the history up to {start}; `deadreckon why` and `replay` read all of it."
        if self._scribe and (halted := self._scribe.chronicle.halted):
            return f"A part of the history is missing here, because {halted}."
        return ""

    async def _entries(self, position: int) -> AsyncGenerator[Entry]:
        """They end before the first that only a later release can replay."""
        try:
            async with aclosing(_paced(self.source.entries(position))) as entries:
                async for entry in entries:
                    _check_events(entry)
                    yield entry
                    position = entry.offset + 1
        except TooNew as error:
            self.too_new = f"the history is too new from offset {position} on: {error}"

    async def entries_for(self, playback: Playback) -> AsyncGenerator[Entry]:
        """Its next entries. Before each, and at the end, it is given the commands that are recorded for them."""
        recent = playback.recent
        async with aclosing(self._entries(playback.position)) as entries, aclosing(self._commands(recent)) as commands:
            async for entry in entries:
                if recent.position is None:
                    recent.start_at(await self.source.commands_start(entry.offset))
                await recent.read_past(entry.offset, commands)
                yield entry
            if self.source.live or self.too_new:
                await recent.read_past(playback.position - 1, commands)
            else:
                await recent.read_to_the_end(commands)

    async def _commands(self, recent: RecentDecisions) -> CommandBatches:
        """A generator, so that it looks at the position only when the first commands are wanted."""
        if recent.position is not None:
            async with aclosing(_paced(self.source.commands(recent.position))) as batches:
                async for batch in batches:
                    yield batch

    async def _follow(self, patient: bool) -> Playback:
        scribe = self._scribe or await self._start()
        head = scribe.playback
        if time.monotonic() > self._cursor_used + _CURSOR_KEPT_SECONDS:
            self.drop_cursor()
        deadline, self.caught_up = time.monotonic() + _CATCH_UP_SECONDS, False
        async for entry in self.entries_for(head):
            self.series.sample(head.model, entry.time)
            scribe.step(entry)
            self._save_if_due(head)
            self.first = entry.time if self.first is None else self.first
            self.last = max(self.last, entry.time)
            if not patient and time.monotonic() > deadline:
                return head
        self.last, self.caught_up = max(self.last, head.model.time), True
        return head

    async def _start(self) -> Scribe:
        origin, earliest = await self._head_origin()
        self._head = Playback(self.source.cluster, origin)
        scribe = self._scribe = Scribe(self._head)
        self._reading_back = ReadingBack(self.source, scribe.chronicle, origin, earliest)
        return scribe

    async def _head_origin(self) -> tuple[Origin, int]:
        """And the position at which the retained history starts."""
        recent = None
        if self.source.live:
            with suppress(BadInput):
                recent = await self.source.origin(time.time_ns() // 1000 - _LOOK_BACK)
        if recent and recent.rows is None:
            return recent, recent.position
        earliest = await self.source.origin(None)
        if earliest.rows is not None:
            self.first = earliest.time
        elif recent:
            async for entry in self._entries(earliest.position):
                self.first = entry.time
                break
        return recent or earliest, earliest.position

    def drop_cursor(self) -> None:
        """Unless it is in use."""
        if not self._cursor_lock.locked():
            self._free_cursor()

    def _free_cursor(self) -> None:
        if self._cursor and self.is_large:
            dismantle(self._cursor.model)
        self._cursor = None

    @property
    def is_large(self) -> bool:
        return self._head is not None and len(self._head.model.state.pods) > _MANY_PODS

    def _make_room(self) -> None:
        self._free_cursor()
        if self._reading_back and self.is_large:
            self._reading_back.park()

    def _save_if_due(self, playback: Playback) -> None:
        # A saved feed is never corrected, so it waits until its commands are published.
        if self.source.live and playback.recent.awaits_record:
            return
        if playback.is_worth_saving:
            self.saved_models.save(playback)
        if playback is self._head and self.frozen_models.is_due(playback):
            self.frozen_models.add(playback)

    def _is_far(self, start: int, end: int) -> bool:
        """Restoring costs as much as replaying past several copies of its kind."""
        kinds = self.saved_models.kept, self.frozen_models.kept
        return any(sum(start < each.position <= end for each in kept) > _SAVED_PASSED for kept in kinds)

    async def _playback_before(self, moment: int) -> Playback:
        """The nearest of the cursor, a frozen or saved model and a snapshot. It takes the cursor's place."""
        # A saved model may be a little nearer than a frozen one, but takes longer to decode than that does to replay.
        cursor, saved = self._cursor, self.frozen_models.before(moment) or self.saved_models.before(moment)
        if cursor and (cursor.halted or cursor.passed or cursor.model.time > moment):
            cursor = None
        if cursor and saved and self._is_far(cursor.position, saved.position):
            cursor = None
        position, reached = (cursor.position, cursor.model.time) if cursor else (-1, 0)
        if saved and not cursor:
            position, reached = saved.position, saved.time
        if position < 0 or (self.source.live and moment - reached > _LOOK_BACK):
            origin = await self.source.origin(moment if moment > (self.first or 0) else None)
            if origin.position > position:
                self._make_room()
                return Playback(self.source.cluster, origin)
        if cursor:
            self._cursor = cursor.model.parts.scheduler.tracer = None
            cursor.model.parts.concerns.set_onlookers()
            return cursor
        assert saved
        self._make_room()
        return saved.restore(self.source.cluster)

    async def _travel(
        self, moment: int, before_passing: Callable[[Model], None] | None
    ) -> tuple[Playback, Entry | None]:
        """Also returns the next entry, if the playback has only to idle until `moment`."""
        has_passed = self._cursor and self._cursor.passed and self._cursor.model.time == moment
        if self._cursor and has_passed and not (before_passing and self._placed_in_passing):
            if before_passing:
                before_passing(self._cursor.model)
            return self._cursor, None
        playback = await self._playback_before(moment)
        async with aclosing(self.entries_for(playback)) as entries:
            async for entry in entries:
                if entry.time <= moment:
                    playback.step(entry)
                    self._save_if_due(playback)
                elif playback.halted or playback.model.offset < 0 or playback.model.time >= moment:
                    break
                elif playback.is_idle_until(entry, moment):
                    return playback, entry
                else:
                    self._pass_time(playback, entry, moment, before_passing)
                    break
        return playback, None

    def _pass_time(
        self, playback: Playback, following: Entry, moment: int, before_passing: Callable[[Model], None] | None
    ) -> None:
        if before_passing:
            before_passing(playback.model)
        scheduler = playback.model.parts.scheduler
        theirs = scheduler.tracer

        def tracer(pod: PodInfo, node: str | None, reason: Reason) -> None:
            self._placed_in_passing |= node is not None
            if theirs:
                theirs(pod, node, reason)

        self._placed_in_passing, scheduler.tracer = False, tracer
        playback.pass_time(following, moment)


async def each_paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Lets other requests in between them."""
    for item in items:
        yield item
        await asyncio.sleep(0)


async def _paced(items: AsyncGenerator[T]) -> AsyncGenerator[T]:
    """Lets other requests in, however fast the items come."""
    due = time.monotonic() + _YIELD_SECONDS
    async with aclosing(items):
        async for item in items:
            yield item
            if time.monotonic() > due:
                await asyncio.sleep(0)
                due = time.monotonic() + _YIELD_SECONDS


def _check_events(entry: Entry) -> None:
    """Before the step, which would leave the model half changed."""
    for event in entry.events:
        if event["type"] not in EVENTS:
            raise TooNew("type", f"this release does not know the event {quoted(event['type'])}")

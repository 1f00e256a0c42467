"""One cluster at any time: a head that follows the journal's end, and a cursor for the past.

Nothing happens between requests. Each playback has a lock, and a long replay yields, so a jump into the past does not
hold up those who watch the present.
"""

import asyncio
import gc
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypeVar

from cachetools import LRUCache

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.history.travel.playback import Playback, SavedModels
from deadreckon.history.travel.recent import Decided, RecentDecisions
from deadreckon.history.travel.series import Series
from deadreckon.history.travel.sources import CommandBatches, JournalSource, Origin
from deadreckon.schemas.base import SECOND, BadInput, quoted
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import TooNew

T = TypeVar("T")

# For a live journal the head starts from a snapshot about this old, so that the charts have a past.
_LOOK_BACK = 15 * 60 * SECOND
_CATCH_UP_SECONDS = 1.0
_TRACE_SECONDS = 60
_YIELD_SECONDS = 0.02
_CURSOR_KEPT_SECONDS = 60
_PLACEMENTS_INDEXED = 200_000
_PODS_WORTH_RECLAIMING = 10_000
_CLOCK_SKEW = 5 * SECOND


class Timeline:
    def __init__(self, source: JournalSource) -> None:
        self.source = source
        self.series = Series()
        self.saved_models = SavedModels()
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
        # namespace/name: when it was last given a node, and its UID
        self._placed = LRUCache[str, tuple[int, str]](_PLACEMENTS_INDEXED)

    @asynccontextmanager
    async def at(self, moment: int | None, patient: bool = True) -> AsyncIterator[Playback]:
        """The playback at that time, or the head. Unless `patient`, the head may still be on its way."""
        if moment is None or self._head is None or moment >= self.last:
            async with self._head_lock:
                head = await self._follow(patient or moment is not None)
                if moment is None or moment >= self.last:
                    yield head
                    return
        async with self._cursor_lock:
            yield await self._travel(max(moment, self.first or 0))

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

    async def _entries_for(self, playback: Playback) -> AsyncGenerator[Entry]:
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
        head = self._head = self._head or Playback(self.source.cluster, await self._head_origin())
        if time.monotonic() > self._cursor_used + _CURSOR_KEPT_SECONDS:
            self._cursor = None
        deadline, self.caught_up = time.monotonic() + _CATCH_UP_SECONDS, False
        async for entry in self._entries_for(head):
            self.series.sample(head.model, entry.time)
            self._step(head, entry)
            self.first = entry.time if self.first is None else self.first
            self.last = max(self.last, entry.time)
            if not patient and time.monotonic() > deadline:
                return head
        self.last, self.caught_up = max(self.last, head.model.time), True
        return head

    async def _head_origin(self) -> Origin:
        recent = None
        if self.source.live:
            with suppress(BadInput):
                recent = await self.source.origin(time.time_ns() // 1000 - _LOOK_BACK)
        if recent and recent.rows is None:
            return recent
        earliest = await self.source.origin(None)
        if earliest.rows is not None:
            self.first = earliest.time
        elif recent:
            async for entry in self._entries(earliest.position):
                self.first = entry.time
                break
        return recent or earliest

    def drop_cursor(self) -> None:
        self._cursor = None

    def reclaim(self) -> None:
        """A discarded model is a web of cycles, so its memory is not free for the next until they are collected."""
        if self._head and len(self._head.model.state.pods) > _PODS_WORTH_RECLAIMING:
            gc.collect()

    def _step(self, playback: Playback, entry: Entry) -> None:
        playback.model.parts.scheduler.tracer = lambda pod, node, _: self._index(pod, node, playback.model.time)
        playback.step(entry)
        playback.model.parts.scheduler.tracer = None
        # A saved feed is never corrected, so it waits until its commands are published.
        if playback.is_worth_saving and not (self.source.live and playback.recent.awaits_record):
            self.saved_models.save(playback)

    def _index(self, pod: PodInfo, node: str | None, moment: int) -> None:
        """Taking up a reservation is no new decision, and a repeated bind never comes here."""
        if node is None:
            return
        earlier = self._placed.get(pod.full_name)
        is_kept = pod.scheduling is not None and pod.scheduling.target == node
        if earlier is None or (earlier[0] <= moment and not (is_kept and earlier[1] == pod.uid)):
            self._placed[pod.full_name] = moment, pod.uid

    async def _playback_before(self, moment: int) -> Playback:
        """The nearest of the cursor, a saved model and a snapshot. It takes the cursor's place."""
        playback, self._cursor = self._cursor, None
        saved = self.saved_models.before(moment)
        if playback and (
            playback.halted or playback.model.time > moment or (saved and saved.position > playback.position)
        ):
            playback = None
        position, reached = (playback.position, playback.model.time) if playback else (-1, 0)
        if saved and not playback:
            position, reached = saved.position, saved.time
        if position < 0 or (self.source.live and moment - reached > _LOOK_BACK):
            origin = await self.source.origin(moment if moment > (self.first or 0) else None)
            if origin.position > position:
                del playback
                self.reclaim()
                return Playback(self.source.cluster, origin)
        if playback is None:
            assert saved
            self.reclaim()
            playback = saved.restore(self.source.cluster)
        return playback

    async def _travel(self, moment: int) -> Playback:
        playback = await self._playback_before(moment)
        async for entry in self._entries_for(playback):
            if entry.time <= moment:
                self._step(playback, entry)
                continue
            deadline = playback.model.next_deadline()
            if deadline is not None and deadline <= moment and playback.model.time < moment and not entry.behind:
                playback.pass_time(entry, moment)
                return playback
            break
        self._cursor, self._cursor_used = playback, time.monotonic()
        return playback

    async def explain(self, subject: Subject, moment: int | None) -> Answer:
        inquiry = Inquiry(subject)
        async with self.at(moment) as playback:
            if playback.halted:
                raise BadInput("", f"the replay is halted: {playback.halted}")
            since, end, recent = self._decided_at(subject, playback), playback.position, playback.recent.entries()
            if since is None:
                return _answer(inquiry, playback, recent)
        # The cursor's model must not be held while the trace builds another.
        del playback
        is_whole = await self._trace(inquiry, since, end, recent)
        async with self.at(moment) as playback:
            # The later reading wins, since more may have been published meanwhile.
            latest = playback.recent.entries()
            earlier = [each for each in recent if not latest or each[0].offset < latest[0][0].offset]
            answer = _answer(inquiry, playback, [*earlier, *latest])
        if not is_whole:
            answer.facts["notes"].append("Its placement is too far back to replay here; `deadreckon why` finds it.")
        return answer

    def _decided_at(self, subject: Subject, playback: Playback) -> int | None:
        """A time before which the subject was not given its node; None if there is no such decision to find."""
        model = playback.model
        if subject.kind not in ("pod", "room"):
            return None
        pod, placed = model.state.pods.by_name.get(subject.full_name), self._placed.get(subject.full_name)
        if pod and not (pod.node or (pod.scheduling and pod.scheduling.target)):
            return None
        if placed and placed[0] <= model.time and (pod is None or pod.uid == placed[1]):
            return placed[0] - 1
        if pod and pod.fact["scheduler"] in model.policy.placement.scheduler_names:
            created = pod.fact.get("created", 0)
            return min(created, model.time) - _CLOCK_SKEW if created >= (self.first or 0) or placed else None
        return None

    async def _trace(self, inquiry: Inquiry, since: int, end: int, recent: list[Decided]) -> bool:
        """Replay from before `since` until the pod is seen on a node. False if that takes too long."""
        evidence, deadline = inquiry.evidence, time.monotonic() + _TRACE_SECONDS
        async with self._cursor_lock:
            playback = await self._playback_before(max(since, (self.first or 0) - 1))
            for entry, decisions in recent:
                if entry.offset < playback.position:
                    evidence.note(entry, decisions)
            inquiry.trace(playback.model)
            async for entry in self._entries_for(playback):
                if entry.offset >= end:
                    break
                evidence.note(entry, playback.step(entry))
                pod = playback.model.state.pods.by_name.get(inquiry.subject.full_name)
                is_landed = pod is not None and bool(pod.node or playback.model.shadow)
                if entry.time > since and pod and is_landed and inquiry.has_placement(pod.uid):
                    break
                if time.monotonic() > deadline:
                    return False
            playback.model.parts.scheduler.tracer = None
            self._cursor, self._cursor_used = playback, time.monotonic()
        return True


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


def _answer(inquiry: Inquiry, playback: Playback, recent: list[Decided]) -> Answer:
    evidence = inquiry.evidence
    noted = evidence.offset
    for entry, decisions in recent:
        if noted < entry.offset <= playback.model.offset:
            evidence.note(entry, decisions)
    # It may lie before the entries that were kept as evidence.
    disputes = [offset for offset in (evidence.disputed_from, playback.recent.disputed_from()) if offset is not None]
    evidence.disputed_from = min(disputes, default=None)
    return inquiry.answer(playback.model)

"""One cluster at any time: a head that follows the journal's end, and a cursor for the past.

Nothing runs between requests. Each run has a lock, and a long replay yields, so a jump into the past does not hold
up those who watch the present.
"""

import asyncio
import gc
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace

from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.explain.decisions import reconcile
from deadreckon.core.explain.inquiry import Inquiry
from deadreckon.core.placement.cache import Cache
from deadreckon.history.travel.playback import Playback, SavedModels
from deadreckon.history.travel.series import Series
from deadreckon.history.travel.sources import JournalSource, Origin
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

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
        self.checkpoints = SavedModels()
        # The earliest and the latest time that can be shown, once there is an entry.
        self.first: int | None = None
        self.last = 0
        self.caught_up = False
        self._head: Playback | None = None
        self._cursor: Playback | None = None
        self._cursor_used = 0.0
        self._head_lock, self._cursor_lock = asyncio.Lock(), asyncio.Lock()
        # namespace/name: when it was last given a node, and its UID
        self._placed = Cache[str, tuple[int, str]](_PLACEMENTS_INDEXED)

    @asynccontextmanager
    async def at(self, moment: int | None, patient: bool = True) -> AsyncIterator[Playback]:
        """The run at that time, or the head. Unless `patient`, the head may still be on its way."""
        if moment is None or self._head is None or moment >= self.last:
            async with self._head_lock:
                head = await self._follow(patient or moment is not None)
                if moment is None or moment >= self.last:
                    yield head
                    return
        async with self._cursor_lock:
            yield await self._travel(max(moment, self.first or 0))

    async def _entries(self, position: int) -> AsyncIterator[Entry]:
        due = time.monotonic() + _YIELD_SECONDS
        async with aclosing(self.source.entries(position)) as entries:
            async for entry in entries:
                yield entry
                if time.monotonic() > due:
                    await asyncio.sleep(0)
                    due = time.monotonic() + _YIELD_SECONDS

    async def _follow(self, patient: bool) -> Playback:
        head = self._head = self._head or Playback(self.source.cluster, await self._set_out())
        if time.monotonic() > self._cursor_used + _CURSOR_KEPT_SECONDS:
            self._cursor = None
        deadline, self.caught_up = time.monotonic() + _CATCH_UP_SECONDS, False
        async for entry in self._entries(head.position):
            self.series.sample(head.model, entry.time)
            self._step(head, entry)
            self.first = entry.time if self.first is None else self.first
            self.last = max(self.last, entry.time)
            if not patient and time.monotonic() > deadline:
                return head
        self.last, self.caught_up = max(self.last, head.model.time), True
        return head

    async def _set_out(self) -> Origin:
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

    def _step(self, run: Playback, entry: Entry) -> None:
        for command in run.step(entry):
            if command.type in ("pod.bind", "pod.wait"):
                self._index(command)
        if run.is_worth_saving:
            self.checkpoints.save(run)

    def _index(self, command: Command) -> None:
        """A repeat, or a reservation taken up, is no new decision."""
        data = command.data
        name, uid = f"{data['namespace']}/{data['name']}", data["uid"]
        earlier = self._placed.find(name)
        is_decision = earlier is None or earlier[1] != uid or data["reason"].startswith("best fit")
        if is_decision and (earlier is None or earlier[0] <= command.time):
            self._placed.keep(name, (command.time, uid))

    async def _run_from_before(self, moment: int) -> Playback:
        """The nearest of the cursor, a saved model and a snapshot. It takes the cursor's place."""
        run, self._cursor = self._cursor, None
        checkpoint = self.checkpoints.before(moment)
        if run and (run.halted or run.model.time > moment or (checkpoint and checkpoint.position > run.position)):
            run = None
        position, reached = (run.position, run.model.time) if run else (-1, 0)
        if checkpoint and not run:
            position, reached = checkpoint.position, checkpoint.time
        if position < 0 or (self.source.live and moment - reached > _LOOK_BACK):
            origin = await self.source.origin(moment if moment > (self.first or 0) else None)
            if origin.position > position:
                del run
                self.reclaim()
                return Playback(self.source.cluster, origin)
        if run is None:
            assert checkpoint
            self.reclaim()
            run = checkpoint.run(self.source.cluster)
        return run

    async def _travel(self, moment: int) -> Playback:
        run = await self._run_from_before(moment)
        async for entry in self._entries(run.position):
            if entry.time <= moment:
                self._step(run, entry)
                continue
            deadline = run.model.next_deadline()
            if deadline is not None and deadline <= moment and run.model.time < moment and not entry.behind:
                # Time passes as for `--until`. That takes the next entry's offset, so this run can go no further.
                run.step(replace(entry, time=moment, events=[], logic=run.model.logic))
                return run
            break
        self._cursor, self._cursor_used = run, time.monotonic()
        return run

    async def explain(self, subject: Subject, moment: int | None) -> Answer:
        inquiry = Inquiry(subject)
        async with self.at(moment) as run:
            since, end, recent = self._decided_at(subject, run), run.position, list(run.recent)
            if since is None:
                return _answer(inquiry, run, recent)
        # The cursor's model must not be held while the trace builds another.
        del run
        is_whole = await self._trace(inquiry, since, end, recent)
        async with self.at(moment) as run:
            answer = _answer(inquiry, run, [*recent, *run.recent])
        if not is_whole:
            answer.facts["notes"].append("Its placement is too far back to replay here; `deadreckon why` finds it.")
        return answer

    def _decided_at(self, subject: Subject, run: Playback) -> int | None:
        """A time before which the subject was not given its node; None if there is no such decision to find."""
        model = run.model
        if subject.kind not in ("pod", "room"):
            return None
        pod, placed = model.state.pods.by_name.get(subject.full_name), self._placed.find(subject.full_name)
        if pod and not (pod.node or (pod.scheduling and pod.scheduling.target)):
            return None
        if placed and placed[0] <= model.time and (pod is None or pod.uid == placed[1]):
            return placed[0] - 1
        if pod and pod.fact["scheduler"] == model.policy.placement.scheduler_name:
            created = pod.fact.get("created", 0)
            return min(created, model.time) - _CLOCK_SKEW if created >= (self.first or 0) or placed else None
        return None

    async def _trace(self, inquiry: Inquiry, since: int, end: int, recent: list[tuple[Entry, list[Command]]]) -> bool:
        """Replay from before `since` until the pod is seen on a node. False if that takes too long."""
        evidence, deadline = inquiry.evidence, time.monotonic() + _TRACE_SECONDS
        async with self._cursor_lock:
            run = await self._run_from_before(max(since, (self.first or 0) - 1))
            for entry, commands in recent:
                if entry.offset < run.position:
                    evidence.note(entry, reconcile(commands, (), False))
            inquiry.trace(run.model)
            async for entry in self._entries(run.position):
                if entry.offset >= end:
                    break
                evidence.note(entry, reconcile(run.step(entry), (), False))
                pod = run.model.state.pods.by_name.get(inquiry.subject.full_name)
                is_landed = pod is not None and bool(pod.node or run.model.shadow)
                if entry.time > since and pod and is_landed and inquiry.has_placement(pod.uid):
                    break
                if time.monotonic() > deadline:
                    return False
            run.model.parts.scheduler.tracer = None
            self._cursor, self._cursor_used = run, time.monotonic()
        return True


def _answer(inquiry: Inquiry, run: Playback, recent: list[tuple[Entry, list[Command]]]) -> Answer:
    for entry, commands in recent:
        if inquiry.evidence.offset < entry.offset <= run.model.offset:
            inquiry.evidence.note(entry, reconcile(commands, (), False))
    return inquiry.answer(run.model)

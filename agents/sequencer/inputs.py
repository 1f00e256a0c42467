"""One partition of some input topics, handed over in order and with nothing missing.

A consumer pushes records with `offer`, but is not trusted: Faust empties its queues on a rebalance. Records seen before
are skipped, missing ones are read from the log, and ones that are gone are reported. A producer in this process can be
quicker, with `accept`. One task calls `take` and `advance`; `audit` runs beside it and alone commits offsets.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.schemas.base import SECOND
from deadreckon.streams.log import Gone, Group, Record, bounds

_RETRY_SECONDS = 0.2


@dataclass
class Round:
    records: list[Record] = field(default_factory=list)
    # Where each topic stands once these are dealt with.
    positions: dict[str, int] = field(default_factory=dict)
    # Why, for each topic that lost records just before these.
    losses: dict[str, str] = field(default_factory=dict)
    # When the oldest of them reached us.
    arrived: int | None = None


class Inputs:
    def __init__(self, context: WorkerContext, group: Group, topics: Sequence[str], partition: int) -> None:
        self._context, self._group, self._topics, self._partition = context, group, topics, partition
        self._queues: dict[str, deque[tuple[int, Record]]] = {topic: deque() for topic in topics}
        self._queued_bytes = 0
        self._drained = asyncio.Event()
        # Set whenever `take` may have something new.
        self.has_news = asyncio.Event()
        self.flowing = False
        self.positions: dict[str, int] = {}
        # Every record before these is dealt with, or queued.
        self._received: dict[str, int] = {}
        self._committed: dict[str, int] = {}
        # The oldest offset of a topic that was taken but is not safe yet, if there is one.
        self.held_back: Callable[[str, int], int | None] = lambda topic, partition: None
        self._ends: dict[str, int] = {}
        # Ends seen long enough ago that we should have reached them.
        self._owed: dict[str, int] = {}
        self._restarted: set[str] = set()
        self._audited = 0
        # Counts our absences and the clock's jumps.
        self.absences = 0

    async def open(self, seen: Mapping[str, int]) -> Round:
        """Find the positions. `seen` has the last offset, or -1, of each topic that the journal has events from."""
        log, partition = self._context.log, self._partition
        self._committed = await self._group.committed()
        starts, ends = await log.starts(self._topics, partition), await log.ends(self._topics, partition)
        first = Round()
        for topic in self._topics:
            start, end, position = starts[topic], ends[topic], self._committed.get(topic)
            if position is None and topic in seen:
                first.losses[topic] = f"our offset in {topic} partition {partition} was lost, or the topic is new"
                position = max(start, seen[topic] + 1) if seen[topic] < end else start
            elif position is not None and not start <= position <= end:
                first.losses[topic] = self._loss(topic, position, start, end)
                position = start if position < start else end
            first.positions[topic] = start if position is None else position
        self._ends, self._owed, self._audited = ends, ends, self._context.now()
        self._received = dict(first.positions)
        self._restarted.clear()
        self.absences += 1
        return first

    @property
    def uncommitted_topics(self) -> list[str]:
        return [topic for topic in self._topics if topic not in self._committed]

    def _loss(self, topic: str, position: int, start: int, end: int) -> str:
        return f"offset {position} is not in {topic} partition {self._partition}, which holds {start} to {end}"

    async def offer(self, record: Record) -> None:
        """Waits while the queue is full, unless nobody is taking: then the record is dropped, and read again later."""
        while self._queued_bytes >= self._context.tuning.queue_bytes:
            if not self.flowing:
                return
            self._drained.clear()
            await self._drained.wait()
        if not self.flowing or record.offset >= self._received[record.topic]:
            self._enqueue(record)

    def accept(self, records: Sequence[Record]) -> bool:
        """Consecutive records that Kafka has acknowledged. They are taken if they come next, and there is space."""
        is_next = self.flowing and records[0].offset == self._received[records[0].topic]
        if not is_next or self._queued_bytes >= self._context.tuning.queue_bytes:
            return False
        for record in records:
            self._enqueue(record)
        return True

    def _enqueue(self, record: Record) -> None:
        if record.offset == self._received.get(record.topic):
            self._received[record.topic] += 1
        self._queues[record.topic].append((self._context.now(), record))
        self._queued_bytes += record.size
        self.has_news.set()

    def close(self) -> None:
        self.flowing = False
        self._drained.set()

    async def take(self) -> Round:
        """What is waiting now, which may be nothing. Call `advance` once it is durable, before taking again."""
        taken = Round()
        for topic in self._topics:
            self._take_queued(topic, taken)
            if topic not in taken.positions:
                queue = self._queues[topic]
                # Past the first hole, since a transactional producer leaves one after every commit.
                missing_up_to = max(queue[0][1].offset, queue[-1][1].offset) if queue else self._owed[topic]
                if topic in self._restarted or missing_up_to > self.positions[topic]:
                    await self._read(topic, missing_up_to, taken)
        self._drained.set()
        return taken

    def _take_queued(self, topic: str, taken: Round) -> None:
        queue, position, size = self._queues[topic], self.positions[topic], 0
        while queue and queue[0][1].offset <= position and size < self._context.tuning.round_bytes:
            arrived, record = queue.popleft()
            self._queued_bytes -= record.size
            if record.offset == position:
                taken.records.append(record)
                taken.positions[topic] = position = position + 1
                taken.arrived = min(arrived, taken.arrived or arrived)
                size += record.size

    async def _read(self, topic: str, up_to: int, taken: Round) -> None:
        log, position = self._context.log, self.positions[topic]
        if topic not in self._restarted:
            try:
                records, taken.positions[topic] = await log.read(topic, self._partition, position, up_to)
                taken.records += records
                return
            except Gone:
                pass
        self._restarted.discard(topic)
        start, end = await bounds(log, topic, self._partition)
        self._owed = {**self._owed, topic: end}
        self._ends = {**self._ends, topic: end}
        self._queued_bytes -= sum(record.size for _, record in self._queues[topic])
        self._queues[topic].clear()
        self._received[topic] = position if start <= position <= end else start
        if not start <= position <= end:
            taken.losses[topic] = self._loss(topic, position, start, end)
            taken.positions[topic] = start

    def advance(self, taken: Round) -> None:
        self.positions.update(taken.positions)
        for topic, position in taken.positions.items():
            self._received[topic] = max(self._received[topic], position)

    @property
    def lag(self) -> int:
        return sum(map(self.lag_of, self.positions))

    def lag_of(self, topic: str) -> int:
        return max(0, self._ends[topic] - self.positions[topic])

    @property
    def lagging(self) -> bool:
        return any(position < self._owed[topic] for topic, position in self.positions.items())

    @property
    def absent(self) -> bool:
        return not 0 <= self._context.now() - self._audited <= self._context.tuning.absence

    async def commit(self) -> bool:
        """Also tells whether the partition is still ours."""
        safe = {}
        for topic, position in self.positions.items():
            held = self.held_back(topic, self._partition)
            safe[topic] = position if held is None else held
        if confirmed := await self._group.commit(safe):
            self._committed = safe
        return confirmed

    async def confirm(self) -> None:
        """Wait until the group agrees that the partition is ours."""
        while not await self.commit():
            await asyncio.sleep(_RETRY_SECONDS)

    async def audit(self) -> None:
        """For ever: commit, and compare our positions with the topics' ends."""
        context = self._context
        while True:
            # Most workers have partitions that no cluster has ever used.
            rounds = 1 if self.absent or any(self._ends.values()) else 2
            await asyncio.sleep(rounds * context.tuning.audit_every / SECOND)
            if self.absent or self.positions != self._committed:
                await self.confirm()
            positions, asked = dict(self.positions), context.now()
            ends = await context.log.ends(self._topics, self._partition)
            self._restarted.update(topic for topic, position in positions.items() if ends[topic] < position)
            was_absent = self.absent
            self.absences += was_absent
            self._owed, self._ends, self._audited = ends if was_absent else self._ends, ends, asked
            self.has_news.set()

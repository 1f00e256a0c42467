"""Moving records to their cluster's partition.

A forwarded record is a copy with one more header, which names where it came from. Its events keep that place as their
source, so a copy that is forwarded twice is applied once.

Kafka keeps no order between the partitions that a producer scatters its records over, as it does without keys or with
a key for each object. So every such record is forwarded, even one that landed right, and one worker's forwarder sorts
them by their timestamps within a short window. Records of the same millisecond, or on other workers' partitions, can
still swap.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.log import Message, Record, Refused

logger = logging.getLogger(__name__)

# topic:partition:offset
ORIGIN = "deadreckon-origin"
# Beside ORIGIN, on a record with no events: why records from there may be missing, or come again under old offsets.
LOST = "deadreckon-lost"
# How long a record waits at most for other partitions' backlogs, which may hold older ones.
_BACKLOG_SECONDS = 5
_BACKLOG_POLL_SECONDS = 0.02


def forwarded_topic(topic: str) -> str:
    """The source of forwarded events. They arrive later than the topic's other events, so they count apart."""
    return f"{topic}/forwarded"


def origin_of(record: Record) -> tuple[str, int, int] | None:
    for name, value in record.headers:
        if name == ORIGIN:
            try:
                topic, partition, offset = (value or b"").decode().split(":")
                if 0 <= int(partition) < 2**31 and 0 <= int(offset) < 2**63:
                    return forwarded_topic(topic), int(partition), int(offset)
            except ValueError:
                pass
    return None


def _origin_header(topic: str, partition: int, offset: int) -> tuple[str, bytes]:
    return ORIGIN, f"{topic}:{partition}:{offset}".encode()


async def refuse(context: WorkerContext, letters: Sequence[DeadLetter]) -> None:
    """Write the dead letters of one partition."""
    if not letters:
        return
    more = f" (and {len(letters) - 1} more records)" if letters[1:] else ""
    logger.warning("refused %s%s: %s", letters[0].origin, more, letters[0].cause)
    messages = [Message(*record) for letter in letters for record in letter.records()]
    partition = letters[0].partition % context.layout.partitions
    await context.log.append(context.layout.topic("dead-letters"), partition, messages)
    context.counters.dead_letters += len(letters)


@dataclass(frozen=True)
class _Waiting:
    # Rises along each origin, so that sorting keeps every origin's own order.
    order: tuple[int, int]
    # By the event loop's clock, which does not jump.
    due: float
    record: Record
    targets: list[int]


class Forwarder:
    """One for a worker. `run` must be running; what it has not sent when it stops was never committed."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._waiting: dict[tuple[str, int], deque[_Waiting]] = {}
        # The extra topics' partitions that have yet to be read up to where they ended when we took them over.
        self.backlogs: set[tuple[str, int]] = set()
        self._bytes = 0
        self._numbers = count()
        self._arrived, self._sent = asyncio.Event(), asyncio.Event()

    def held_back(self, topic: str, partition: int) -> int | None:
        queue = self._waiting.get((topic, partition))
        return min(each.record.offset for each in queue) if queue else None

    async def submit(self, record: Record, targets: list[int], *, scattered: bool) -> None:
        tuning = self._context.tuning
        while self._bytes >= tuning.queue_bytes:
            self._sent.clear()
            await self._sent.wait()
        queue = self._waiting.setdefault((record.topic, record.partition), deque())
        time = max(record.time, queue[-1].order[0]) if queue else record.time
        due = asyncio.get_running_loop().time() + (tuning.reorder_window / SECOND if scattered else 0)
        queue.append(_Waiting((time, next(self._numbers)), due, record, targets))
        self._bytes += record.size
        self._arrived.set()

    async def announce_loss(self, topic: str, partition: int, reason: str) -> None:
        """Tell every partition, for any of them may have a cluster that is fed from there."""
        context = self._context
        notice = Message(None, b"[]", [_origin_header(topic, partition, 0), (LOST, reason.encode())])
        for target in range(context.layout.partitions):
            await context.log.append(context.layout.topic("control"), target, [notice])

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._arrived.wait()
            self._arrived.clear()
            while self._bytes:
                due = min(queue[0].due for queue in self._waiting.values() if queue)
                await asyncio.sleep(max(0, due - loop.time()))
                while self._awaits_backlogs() and loop.time() < due + _BACKLOG_SECONDS:
                    await asyncio.sleep(_BACKLOG_POLL_SECONDS)
                await self._send_due(max(due, loop.time()))

    def _awaits_backlogs(self) -> bool:
        return bool(self.backlogs) and self._bytes < self._context.tuning.queue_bytes

    async def _send_due(self, now: float) -> None:
        everything = sorted((each for queue in self._waiting.values() for each in queue), key=lambda each: each.order)
        going = everything[: max(index for index, each in enumerate(everything) if each.due <= now) + 1]
        layout = self._context.layout
        lanes: dict[tuple[str, int], list[Record]] = {}
        for each in going:
            # We never write to other people's topics.
            topic = each.record.topic if each.record.topic in layout.inputs else layout.topic("control")
            for target in each.targets:
                lanes.setdefault((topic, target), []).append(each.record)
        for (topic, target), records in lanes.items():
            await self._send(topic, target, records)
        for each in going:
            self._waiting[each.record.topic, each.record.partition].popleft()
            self._bytes -= each.record.size
        self._sent.set()

    async def _send(self, topic: str, target: int, records: list[Record]) -> None:
        copies = [
            Message(r.key, r.value, [*r.headers, _origin_header(r.topic, r.partition, r.offset)]) for r in records
        ]
        try:
            await self._context.log.append(topic, target, copies)
            self._context.counters.forwarded += len(copies)
        except Refused as error:
            if len(records) == 1:
                letter = DeadLetter.of(records[0], [BadInput("", f"could not be forwarded: {error}")])
                await refuse(self._context, [letter] if letter else [])
            else:
                for record in records:
                    await self._send(topic, target, [record])

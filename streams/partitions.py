"""Reading one partition over a range, outside any consumer group, so that a reader never disturbs a role."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Connection, Outage, describe, is_refusal
from deadreckon.streams.topics import partition_counts, partition_of

T = TypeVar("T")

_POLL_MS = 250
_STALL_SECONDS = 10


class HistoryGone(BadInput):
    """Records that were asked for are no longer, or not yet, on the topic."""


class Partition:
    """`first` and `end` are the oldest retained offset and the next to be written, as of opening or `refresh`."""

    def __init__(self, connection: Connection, consumer: AIOKafkaConsumer, place: TopicPartition) -> None:
        self._connection = connection
        self._consumer = consumer
        self._place = place
        self.first = 0
        self.end = 0

    async def refresh(self) -> None:
        self.first = (await self._ask(lambda: self._consumer.beginning_offsets([self._place])))[self._place]
        self.end = (await self._ask(lambda: self._consumer.end_offsets([self._place])))[self._place]

    async def offset_at(self, time: int) -> int:
        """Of the first record written at or after `time`, or `end` if there is none."""
        times = {self._place: max(time // 1000, 0)}
        found = (await self._ask(lambda: self._consumer.offsets_for_times(times)))[self._place]
        return self.end if found is None else int(found.offset)

    async def batches(
        self, start: int | None = None, end: int | None = None, *, follow: bool = False
    ) -> AsyncIterator[list[ConsumerRecord]]:
        """The records from `start` up to but not including `end`; with `follow` and no `end`, for ever."""
        position = self.first if start is None else start
        if end is None and not follow:
            end = self.end
        self._consumer.seek(self._place, position)
        outage, progressed = Outage(self._connection), time.monotonic()
        while end is None or position < end:
            batch = await self._poll(position)
            # Transaction markers take up offsets too, so the position can move without a record.
            before, position = position, await self._consumer.position(self._place)
            if wanted := [record for record in batch if end is None or record.offset < end]:
                yield wanted
            if position > before:
                outage.over()
                progressed = time.monotonic()
            elif not follow and time.monotonic() - progressed > _STALL_SECONDS:
                outage.note(f"no records from {self._place.topic}")

    async def _poll(self, position: int) -> list[ConsumerRecord]:
        try:
            return list((await self._consumer.getmany(timeout_ms=_POLL_MS)).get(self._place, ()))
        except errors.OffsetOutOfRangeError:
            await self.refresh()
            held = f"holds offsets {self.first} to {self.end - 1}" if self.end > self.first else "is empty"
            where = f"{self._place.topic} partition {self._place.partition}"
            raise HistoryGone("", f"offset {position} is needed, but {where} {held}") from None

    async def _ask(self, request: Callable[[], Awaitable[T]]) -> T:
        async def ask() -> T:
            try:
                return await request()
            except errors.KafkaError as error:
                if is_refusal(error):
                    raise BadInput("", f"cannot read {self._place.topic}: {describe(error)}") from None
                raise

        return await Outage(self._connection).retry(ask, (errors.KafkaError, TimeoutError))


@contextlib.asynccontextmanager
async def open_partition(connection: Connection, topic: str, partition: int) -> AsyncIterator[Partition]:
    """`topic` is a full name."""
    place = TopicPartition(topic, partition)
    # Other requests queue behind a fetch that waits for records, so it must not wait long.
    async with connection.consumer(auto_offset_reset="none", fetch_max_wait_ms=100) as consumer:
        consumer.assign([place])
        consumer.pause(place)
        opened = Partition(connection, consumer, place)
        await opened.refresh()
        consumer.seek(place, opened.end)
        consumer.resume(place)
        yield opened


@contextlib.asynccontextmanager
async def open_cluster(connection: Connection, name: str, cluster: str) -> AsyncIterator[Partition]:
    """The cluster's partition of one of our topics, such as "journal". Other clusters may share it."""
    topic = connection.topic(name)
    async with open_partition(connection, topic, partition_of(cluster, await count_of(connection, topic))) as opened:
        yield opened


async def count_of(connection: Connection, topic: str) -> int:
    counts = await partition_counts(connection)
    if topic not in counts:
        raise BadInput("", f"there is no topic {topic} on {connection.broker}; has a worker run with this --prefix?")
    return counts[topic]

"""One partition of the `Log` over a range, outside any consumer group, with errors worded for a person."""

import contextlib
import time
from collections.abc import AsyncIterator

from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Connection, Outage
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Gone, Log, Record, bounds
from deadreckon.streams.topics import partition_counts, partition_of

# Longer than a worker's: it reads one partition only, and following an idle one should cost little.
_FETCH_WAIT_MS = 100
# So few are freed again before the garbage collector looks at them.
_RECORDS_PER_READ = 500
_STALL_SECONDS = 10
_NO_END = 2**63


class HistoryGone(BadInput):
    """Records that were asked for are no longer, or not yet, on the topic."""


class Partition:
    """`first` and `end` are the oldest retained offset and the next to be written, as of opening or `refresh`."""

    def __init__(self, connection: Connection, log: Log, topic: str, partition: int) -> None:
        self._connection, self._log = connection, log
        self._topic, self._partition = topic, partition
        self.first = 0
        self.end = 0

    async def refresh(self) -> None:
        self.first, self.end = await bounds(self._log, self._topic, self._partition)

    async def offset_at(self, time: int) -> int:
        """Of the first record written at or after `time`, or `end` if there is none."""
        found = await self._log.offset_at(self._topic, self._partition, time)
        return self.end if found is None else found

    async def batches(
        self, start: int | None = None, end: int | None = None, *, follow: bool = False
    ) -> AsyncIterator[list[Record]]:
        """The records from `start` up to but not including `end`; with `follow` and no `end`, for ever."""
        position = self.first if start is None else start
        if end is None:
            end = _NO_END if follow else self.end
        outage, progressed = Outage(self._connection), time.monotonic()
        while position < end:
            records, following = await self._read(position, end)
            if records:
                yield records
            # Transaction markers take up offsets too, so the position can move without a record.
            if following > position:
                outage.over()
                position, progressed = following, time.monotonic()
            elif not follow and time.monotonic() - progressed > _STALL_SECONDS:
                outage.note(f"no records from {self._topic}")

    async def _read(self, start: int, end: int) -> tuple[list[Record], int]:
        try:
            return await self._log.read(self._topic, self._partition, start, end)
        except Gone:
            await self.refresh()
            held = f"holds offsets {self.first} to {self.end - 1}" if self.end > self.first else "is empty"
            where = f"{self._topic} partition {self._partition}"
            raise HistoryGone("", f"offset {start} is needed, but {where} {held}") from None


@contextlib.asynccontextmanager
async def open_partition(connection: Connection, topic: str, partition: int) -> AsyncIterator[Partition]:
    """`topic` is a full name."""
    log = KafkaLog(connection, fetch_wait_ms=_FETCH_WAIT_MS, records_per_read=_RECORDS_PER_READ, fail_on_refusal=True)
    async with log:
        opened = Partition(connection, log, topic, partition)
        await opened.refresh()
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

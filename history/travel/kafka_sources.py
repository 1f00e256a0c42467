"""Every cluster's journal, snapshots and commands on Kafka, read outside any consumer group. Nothing is written."""

import contextlib
import logging
import time
from collections.abc import AsyncGenerator

from deadreckon.history.recorded import check_data
from deadreckon.history.travel.sources import CommandBatches, CommandsStart, HistoryMoved, JournalSource, Origin
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import TooNew
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import commands_in
from deadreckon.streams.kafka_log import layout_of
from deadreckon.streams.log import Gone, Layout, Log, Record, batches, bounds
from deadreckon.streams.partitions import count_of
from deadreckon.streams.snapshots import newest_first, starting_point

logger = logging.getLogger(__name__)

# A cluster is found in its partition's newest snapshot, or among this many of its newest entries.
_ENTRIES_SEARCHED = 500
_LISTED_FOR_SECONDS = 10
# If a decider's clock is further behind a sequencer's, the first commands of a playback show as recomputed.
_CLOCK_SKEW = 300 * SECOND


class KafkaSource:
    live = True
    has_record = True

    def __init__(self, log: Log, layout: Layout, cluster: str) -> None:
        self._log, self._layout = log, layout
        self.cluster = cluster
        # Offsets known to hold none of its entries, so that a quiet cluster does not read a busy one's again and again.
        self._gap = range(0)

    async def origin(self, time: int | None) -> Origin:
        point = await starting_point(self._log, self._layout, self.cluster, time)
        return Origin(point.rows, point.position, point.time)

    async def entries(self, position: int) -> AsyncGenerator[Entry]:
        end = self._gap.stop if position in self._gap else position
        async with contextlib.aclosing(self._records("journal", end)) as records:
            async for record in records:
                end = record.offset + 1
                if record.key == self.cluster.encode():
                    position = end
                    yield _entry(record.value, record.offset)
        self._gap = range(position, end)

    async def commands_start(self, offset: int) -> CommandsStart:
        # By when the entry was written. Its own time never goes back, so it may be far ahead of every clock.
        async with contextlib.aclosing(self._records("journal", offset)) as records:
            written = (await anext(records)).time
        topic, partition = self._layout.topic("commands"), self._layout.partition_of(self.cluster)
        # Asked first, so that a command which is published during the search is not skipped.
        end = (await self._log.ends([topic], partition))[topic]
        found = await self._log.offset_at(topic, partition, written - _CLOCK_SKEW)
        position = end if found is None else found
        return CommandsStart(position, -1 if position == 0 else None)

    async def commands(self, position: int) -> CommandBatches:
        async with contextlib.aclosing(self._records("commands", position)) as records:
            async for record in records:
                yield list(filter(_is_well_formed, commands_in(record, self.cluster))), record.offset + 1

    async def _records(self, name: str, position: int) -> AsyncGenerator[Record]:
        """Of every cluster on the partition, up to its present end."""
        topic, partition = self._layout.topic(name), self._layout.partition_of(self.cluster)
        end = (await self._log.ends([topic], partition))[topic]
        try:
            if position > end:
                raise Gone
            async for batch in batches(self._log, topic, partition, position, end):
                for record in batch:
                    position = record.offset + 1
                    yield record
        except Gone:
            raise HistoryMoved("", f"offset {position} is no longer in {topic}") from None


def _is_well_formed(command: Command) -> bool:
    """Another producer's mistake must not take the page down for as long as it is retained."""
    try:
        check_data(command)
    except BadInput as error:
        logger.warning("ignoring %s", error)
        return False
    return True


def _entry(value: bytes | None, offset: int) -> Entry:
    try:
        return Entry.decode(value or b"", offset)
    except TooNew:
        raise
    except (ValueError, AttributeError) as error:
        raise BadInput("", f"offset {offset} of the journal is not an entry: {error}") from None


class KafkaCatalog:
    def __init__(self, connection: Connection, log: Log) -> None:
        self._connection, self._log = connection, log
        self._layout: Layout | None = None
        self._names: set[str] = set()
        self._searched: dict[int, int] = {}
        self._listed_at = float("-inf")

    async def _laid_out(self) -> Layout:
        if self._layout is None:
            for name in ("snapshots", "commands"):
                await count_of(self._connection, self._connection.topic(name))
            count = await count_of(self._connection, self._connection.topic("journal"))
            self._layout = layout_of(self._connection, count)
        return self._layout

    async def source(self, cluster: str) -> JournalSource:
        return KafkaSource(self._log, await self._laid_out(), cluster)

    async def clusters(self) -> list[str]:
        layout = await self._laid_out()
        if not self._names or time.monotonic() > self._listed_at + _LISTED_FOR_SECONDS:
            for partition in range(layout.partitions):
                with contextlib.suppress(Gone):
                    await self._search(layout, partition)
            self._listed_at = time.monotonic()
        return sorted(self._names)

    async def _search(self, layout: Layout, partition: int) -> None:
        topic = layout.topic("journal")
        start, end = await bounds(self._log, topic, partition)
        start = max(start, self._searched.get(partition, 0))
        if end - start > _ENTRIES_SEARCHED or (start and partition not in self._searched):
            async for snapshot in newest_first(self._log, layout, partition):
                self._names.update(snapshot.checkpoint.clusters)
                break
        async for batch in batches(self._log, topic, partition, max(start, end - _ENTRIES_SEARCHED), end):
            self._names.update(record.key.decode(errors="replace") for record in batch if record.key)
        self._searched[partition] = end

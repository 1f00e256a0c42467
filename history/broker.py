"""Histories read from Kafka, outside any consumer group. Nothing is created, committed or published.

A journal is copied into an unnamed temporary export, so that every pass over it sees the same entries, whatever is
appended or expires meanwhile.
"""

import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace

from deadreckon.history.exports import ExportWriter, read_export
from deadreckon.history.history import History, Start, choose_cluster
from deadreckon.history.text import TextFile
from deadreckon.history.topic_records import TopicReader
from deadreckon.schemas.base import SECOND, BadInput, quoted
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import commands_in, entry_in
from deadreckon.streams.kafka_log import KafkaLog, layout_of
from deadreckon.streams.keys import KeyRule, is_extra
from deadreckon.streams.log import Record
from deadreckon.streams.partitions import count_of, open_partition
from deadreckon.streams.snapshots import starting_point
from deadreckon.streams.topics import partition_counts, partition_of

# Told how many more records have been read.
OnProgress = Callable[[int], None]

LATEST = 2**62
# How far a decider's clock may be behind a sequencer's before the search by time misses a command.
_CLOCK_SKEW = 3600 * SECOND


async def read_journal(
    connection: Connection, cluster: str | None, start_by: int | None = None, progress: OnProgress = lambda _: None
) -> History:
    """From the newest snapshot at or before `start_by`; without it, from as early as the journal allows."""
    count = await count_of(connection, connection.topic("journal"))
    if history := await _copy(connection, cluster or DEFAULT_CLUSTER, count, start_by, progress):
        return history
    found = {
        record.key.decode(errors="replace")
        for partition in range(count)
        async for record in _records(connection, connection.topic("journal"), partition, None, progress)
        if record.key
    }
    history = await _copy(connection, choose_cluster(found, cluster), count, start_by, progress) if found else None
    if history is None:
        raise BadInput("", f"{connection.topic('journal')} on {connection.broker} has no entries yet")
    return history


async def read_cluster_journal(connection: Connection, cluster: str, start_by: int | None = None) -> History | None:
    """As `read_journal`, but None if this very cluster has no journal yet."""
    count = (await partition_counts(connection)).get(connection.topic("journal"))
    return await _copy(connection, cluster, count, start_by, lambda _: None) if count else None


async def _copy(
    connection: Connection, cluster: str, count: int, start_by: int | None, progress: OnProgress
) -> History | None:
    """None if the journal knows nothing of this cluster."""
    partition = partition_of(cluster, count)
    await count_of(connection, connection.topic("snapshots"))
    async with KafkaLog(connection) as log:
        point = await starting_point(log, layout_of(connection, count), cluster, start_by)
    read_at = time.time_ns() // 1000
    # Opening fixes each end. With the commands first, none of them is of an entry beyond the journal's end.
    async with (
        open_partition(connection, connection.topic("commands"), partition) as commands,
        open_partition(connection, connection.topic("journal"), partition) as journal,
    ):
        rows = point.rows
        start = None if rows is None else Start(point.position - 1, point.time, lambda: rows)
        first_command = await commands.offset_at(point.time - _CLOCK_SKEW) if start else commands.first

        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the TextFile closes it
        file = TextFile(f"the copy of {connection.topic('journal')}", copy)
        writer = ExportWriter(copy, cluster, start, commands_expired=first_command == commands.first > 0)
        async for batch in journal.batches(point.position):
            progress(len(batch))
            for record in batch:
                if record.key == cluster.encode():
                    writer.entry(entry_in(record))
        if not writer.entries and not start:
            return None
        async for batch in commands.batches(first_command):
            progress(len(batch))
            for command in (command for record in batch for command in commands_in(record, cluster)):
                if command.offset >= point.position:
                    writer.command(command)
        writer.end()
        return replace(read_export(file), read_at=read_at)


async def read_topics(
    connection: Connection,
    topics: Sequence[str],
    cluster: str | None,
    since: int | None = None,
    progress: OnProgress = lambda _: None,
    *,
    ignore_keys: bool = False,
) -> History:
    """Events that producers once sent, merged by record time. A malformed one is left out, as it would be live.

    `ignore_keys` leaves our own input topics alone, as a worker does, unless there are no others.
    """
    counts = await partition_counts(connection)
    names = dict.fromkeys(topic if topic in counts else connection.topic(topic) for topic in topics)
    for topic in topics:
        if topic not in counts and connection.topic(topic) not in counts:
            raise BadInput("--topic", f"there is no topic {quoted(topic)} on {connection.broker}")
    extra = [name for name in names if is_extra(connection, name)] or names
    reader = TopicReader(KeyRule(cluster or DEFAULT_CLUSTER, ignore_keys))
    for topic in names:
        for partition in range(counts[topic]):
            await reader.add_partition(_records(connection, topic, partition, since, progress), topic in extra)
    return reader.history(cluster)


async def _records(
    connection: Connection, topic: str, partition: int, since: int | None, progress: OnProgress
) -> AsyncIterator[Record]:
    async with open_partition(connection, topic, partition) as opened:
        async for batch in opened.batches(None if since is None else await opened.offset_at(since)):
            progress(len(batch))
            for record in batch:
                yield record

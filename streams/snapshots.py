"""Snapshots: a partition's rows in compressed chunks, then a closing record with their offsets and digests.

A snapshot is copied from the tables just after a checkpoint, so the model need not stand still. One that was cut
short has no closing record and is never read. They bound a rebuild, and let replay start after the journal's first
entries have expired.
"""

import asyncio
import struct
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import orjson

from deadreckon.schemas.base import BadInput, format_time, quoted
from deadreckon.schemas.stored.checkpoint import Checkpoint
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.schemas.stored.versions import OLDEST_FORMAT
from deadreckon.streams.digests import digest_of, row_hash
from deadreckon.streams.log import Gone, Layout, Log, Record, batches, bounds

Rows = list[tuple[RowKey, bytes]]

# No cluster has this name. A chunk's key is its cluster.
CLOSING_KEY = b"\0closing"
# Of the framing. Each row, and the closing record, states its own format.
HEADERS = (("format", str(OLDEST_FORMAT).encode()),)
# Each row is the lengths of its key and value, then both. A chunk may end anywhere in that stream.
LENGTHS = struct.Struct(">II")
_LARGEST_SEARCH_STEP = 32


@dataclass(frozen=True)
class Snapshot:
    checkpoint: Checkpoint
    taken: int
    # Bytes of rows, before compression.
    size: int
    # The offsets of each cluster's chunks.
    chunks: dict[str, list[int]]

    def encode(self) -> bytes:
        return orjson.dumps(
            {**self.checkpoint.to_json(), "taken": self.taken, "size": self.size, "chunks": self.chunks}
        )

    @classmethod
    def decode(cls, record: Record) -> "Snapshot | None":
        if record.key != CLOSING_KEY or (checkpoint := Checkpoint.decode(record.value)) is None:
            return None
        stored = orjson.loads(record.value or b"")
        return cls(checkpoint, stored["taken"], stored["size"], stored["chunks"])


async def newest_first(log: Log, layout: Layout, partition: int) -> AsyncIterator[Snapshot]:
    """The partition's complete snapshots. Their chunks are stepped over, not read."""
    topic = layout.topic("snapshots")
    start, end = await bounds(log, topic, partition)
    step = 1
    while end > start:
        first = max(start, end - step)
        try:
            records = [record async for batch in batches(log, topic, partition, first, end) for record in batch]
        except Gone:
            return
        end, step = first, min(2 * step, _LARGEST_SEARCH_STEP)
        for snapshot in filter(None, map(Snapshot.decode, reversed(records))):
            yield snapshot
            # Only its own: a successor's snapshot can lie among a zombie's chunks.
            own, step = {offset for offsets in snapshot.chunks.values() for offset in offsets}, 1
            while end - 1 in own:
                end -= 1


async def read_rows(log: Log, layout: Layout, partition: int, snapshot: Snapshot, cluster: str) -> Rows | None:
    """One cluster's rows, or None if they are missing or do not add up to their digest."""
    if (offsets := snapshot.chunks.get(cluster)) is None:
        return None
    rows: Rows = []
    wanted, stream, total = set(offsets), bytearray(), 0
    span = (offsets[0], offsets[-1] + 1) if offsets else (0, 0)
    try:
        async for batch in batches(log, layout.topic("snapshots"), partition, *span):
            for record in batch:
                if record.offset in wanted:
                    stream += zlib.decompress(record.value or b"")
                    whole = _take_whole_rows(stream)
                    total += sum(row_hash(*row) for row in whole)
                    rows += whole
                    await asyncio.sleep(0)
    except (Gone, ValueError, zlib.error):
        return None
    return rows if digest_of([total]) == snapshot.checkpoint.clusters[cluster].digest else None


def _take_whole_rows(stream: bytearray) -> Rows:
    rows: Rows = []
    at = 0
    while (key_at := at + LENGTHS.size) <= len(stream):
        key_length, value_length = LENGTHS.unpack_from(stream, at)
        if (end := key_at + key_length + value_length) > len(stream):
            break
        table, key = orjson.loads(stream[key_at : key_at + key_length])
        rows.append(((table, key), bytes(stream[key_at + key_length : end])))
        at = end
    del stream[:at]
    return rows


@dataclass(frozen=True)
class StartingPoint:
    """Restore `rows`, or start with a fresh model if there are none, then step the entries from `position` on."""

    rows: Rows | None
    position: int
    # Of the last entry that the rows hold.
    time: int = 0


async def starting_point(log: Log, layout: Layout, cluster: str, time: int | None = None) -> StartingPoint:
    """Where a replay can begin that must reach `time`: as late as possible, or as early as possible without one.

    Raises BadInput when the history needed is gone.
    """
    partition = layout.partition_of(cluster)
    start, end = await bounds(log, layout.topic("journal"), partition)
    if start == 0 and time is None:
        return StartingPoint(None, 0)
    retained = [
        found async for found in newest_first(log, layout, partition) if start <= found.checkpoint.position <= end
    ]
    earliest = None
    for snapshot in retained if time is not None else reversed(retained):
        saved = snapshot.checkpoint.clusters.get(cluster)
        if saved is None:
            # It did not exist yet.
            return StartingPoint(None, snapshot.checkpoint.position)
        if time is None and saved.origin >= start and not saved.lost:
            return StartingPoint(None, saved.origin)
        if saved.position < start or saved.lost:
            continue
        if time is not None and saved.time > time:
            earliest = saved
        elif saved.origin == saved.position:
            return StartingPoint(None, saved.origin)
        elif (rows := await read_rows(log, layout, partition, snapshot, cluster)) is not None:
            return StartingPoint(rows, saved.position, saved.time)
    if start == 0:
        return StartingPoint(None, 0)
    if earliest is not None and earliest.origin >= start:
        return StartingPoint(None, earliest.origin)
    remains = f"it can be replayed from {format_time(earliest.time)}" if earliest else "no snapshot covers the gap"
    raise BadInput("", f"the journal of cluster {quoted(cluster)} before offset {start} is gone; {remains}")

"""Writing a checkpoint's rows to the tables, and a snapshot of the tables to its topic."""

import asyncio
import contextlib
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import orjson

from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.schemas.base import quoted
from deadreckon.schemas.stored.checkpoint import Checkpoint
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.digests import RowDigests, digest_of, row_hash, yielding
from deadreckon.streams.limits import MAX_MESSAGE_BYTES
from deadreckon.streams.log import Message, Refused, RowChange
from deadreckon.streams.snapshots import CLOSING_KEY, HEADERS, LENGTHS, Snapshot

logger = logging.getLogger(__name__)


class RowWriter:
    """Writes rows to the tables. One that Kafka refuses is kept in the local copy alone.

    That copy then still adds up to its digest, and snapshots, which come in chunks, have the row too. Another worker's
    copy misses the digest, so it rebuilds from those as it would after a crash.
    """

    def __init__(self, context: PartitionContext) -> None:
        self._context = context
        # The least size that Kafka has refused. A refusal costs the producer its connection, so none is tried twice.
        self._too_large = MAX_MESSAGE_BYTES
        self._local_only: set[tuple[str, RowKey]] = set()

    async def write_changes(self, digests: RowDigests, rows: Iterable[RowChange]) -> None:
        """Those of one cluster's frozen rows that differ from the tables, in slices that let decisions through."""
        pending: list[RowChange] = []
        size, slice_bytes = 0, self._context.tuning.slice_bytes
        for row in rows:
            cluster, key, value = row
            if digests.record(key, value):
                if _size(row) >= min(slice_bytes, self._too_large):
                    await self._write_alone(row)
                else:
                    pending.append(row)
                    self._local_only.discard((cluster, key))
            size += _size(row) + 256
            if size >= slice_bytes:
                await self._write_together(pending)
                pending, size = [], 0
        if size:
            await self._write_together(pending)

    async def _write_together(self, rows: Sequence[RowChange]) -> None:
        try:
            await (self._context.tables.write(rows) if rows else asyncio.sleep(0))
        except Refused:
            for row in rows:
                await self._write_alone(row)

    async def _write_alone(self, row: RowChange) -> None:
        context, (cluster, key, _), size = self._context, row, _size(row)
        if size < self._too_large:
            try:
                await context.tables.write([row])
            except Refused:
                self._too_large = size
            else:
                self._local_only.discard((cluster, key))
                return
        context.tables.patch([row])
        context.counters.oversized_writes += 1
        if (cluster, key) not in self._local_only:
            self._local_only.add((cluster, key))
            message = (
                "the row %s of cluster %r has %d bytes, more than max.message.bytes of the table %s allows. It is kept "
                "on this disk and in snapshots, so a worker that takes over must rebuild the cluster"
            )
            logger.warning(message, quoted(key[1]), cluster, size, key[0])

    async def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        with _unless_refused(self._context, "checkpoint"):
            await self._context.tables.write_checkpoint(checkpoint.encode())


def _size(row: RowChange) -> int:
    _, (_, key), value = row
    return len(key) + len(value or b"")


@contextlib.contextmanager
def _unless_refused(context: PartitionContext, what: str) -> Iterator[None]:
    """Starting the partition again would only meet the same refusal."""
    try:
        yield
    except Refused as error:
        context.counters.oversized_writes += 1
        message = "partition %d has no new %s, since %s. It goes on deciding, but a restart must replay its journal"
        logger.error(message, context.partition, what, error)


async def write_snapshot(context: PartitionContext, checkpoint: Checkpoint) -> tuple[Snapshot, set[str]]:
    """Copy the tables, which nobody may write meanwhile. Also returns the clusters whose rows missed their digest."""
    topic, chunk_bytes = context.layout.topic("snapshots"), context.tuning.chunk_bytes
    buffers: defaultdict[str, bytearray] = defaultdict(bytearray)
    sums: defaultdict[str, int] = defaultdict(int)
    chunks: dict[str, list[int]] = {name: [] for name in checkpoint.clusters}
    size = 0

    async def flush(name: str, at_least: int) -> None:
        buffer = buffers[name]
        while len(buffer) >= at_least:
            chunk = Message(name.encode(), zlib.compress(buffer[:chunk_bytes], 1), HEADERS)
            del buffer[:chunk_bytes]
            chunks[name] += await context.log.append(topic, context.partition, [chunk])

    async for name, key, value in yielding(context.tables.rows()):
        if name in chunks:
            encoded = orjson.dumps(key)
            buffers[name] += LENGTHS.pack(len(encoded), len(value)) + encoded + value
            sums[name] += row_hash(key, value)
            size += len(value)
            await flush(name, chunk_bytes)
    for name in chunks:
        await flush(name, 1)
    damaged = {name for name, saved in checkpoint.clusters.items() if digest_of([sums[name]]) != saved.digest}
    sound = {name: offsets for name, offsets in chunks.items() if name not in damaged}
    snapshot = Snapshot(checkpoint, context.now(), size, sound)
    with _unless_refused(context, "snapshot"):
        await context.log.append(topic, context.partition, [Message(CLOSING_KEY, snapshot.encode(), HEADERS)])
    return snapshot, damaged

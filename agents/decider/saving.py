"""Writing a checkpoint's rows to the tables, and a snapshot of the tables to its topic."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Sequence

import orjson

from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.schemas.stored.checkpoint import Checkpoint
from deadreckon.streams.digests import RowDigests, digest_of, row_hash, yielding
from deadreckon.streams.log import Message, RowChange
from deadreckon.streams.snapshots import CLOSING_KEY, HEADERS, LENGTHS, Snapshot


async def write_changes(context: PartitionContext, digests: RowDigests, rows: Sequence[RowChange]) -> None:
    """Write those of one cluster's frozen rows that differ from the tables, in slices that let decisions through."""
    pending: list[RowChange] = []
    size = 0
    for count, row in enumerate(rows, 1):
        _, key, value = row
        if digests.record(key, value):
            pending.append(row)
        size += len(value or b"") + 256
        if size >= context.tuning.slice_bytes or count == len(rows):
            await (context.tables.write(pending) if pending else asyncio.sleep(0))
            pending, size = [], 0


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
    await context.log.append(topic, context.partition, [Message(CLOSING_KEY, snapshot.encode(), HEADERS)])
    return snapshot, damaged

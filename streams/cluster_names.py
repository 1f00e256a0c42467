"""Which clusters a journal has. Snapshots name the old ones and record keys the rest, so no entry is decoded."""

from collections.abc import AsyncGenerator

from deadreckon.streams.log import Layout, Log, batches, bounds
from deadreckon.streams.snapshots import newest_first


async def clusters_on(log: Log, layout: Layout, partition: int, before: int | None = None) -> AsyncGenerator[str]:
    """With repeats. `before` is a journal offset: a cluster that began there or later is left out. Raises Gone."""
    journal = layout.topic("journal")
    start, end = await bounds(log, journal, partition)
    end = end if before is None else before
    async for snapshot in newest_first(log, layout, partition):
        if snapshot.checkpoint.position <= end:
            start = max(start, snapshot.checkpoint.position)
            for name in snapshot.checkpoint.clusters:
                yield name
            break
    async for batch in batches(log, journal, partition, start, end):
        for key in {record.key for record in batch}:
            if key:
                yield key.decode(errors="replace")

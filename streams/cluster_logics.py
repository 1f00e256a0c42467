"""Which logic each cluster of a journal is on. It is read from snapshots and entries, so it needs no worker."""

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import TooNew
from deadreckon.streams.log import Gone, Layout, Log, Record, batches, bounds
from deadreckon.streams.snapshots import newest_first


class ClusterLogics:
    def __init__(self, log: Log, layout: Layout) -> None:
        self._log, self._layout = log, layout
        self._logics: dict[str, int] = {}
        # For each partition, the next journal offset to read.
        self._positions: dict[int, int] = {}

    async def read(self) -> dict[str, int]:
        """Up to the journal's end. Another call reads only what is new. Raises TooNew."""
        for partition in range(self._layout.partitions):
            if partition not in self._positions:
                self._positions[partition] = await self._read_snapshot(partition)
            await self._read_journal(partition)
        return dict(sorted(self._logics.items()))

    async def _read_snapshot(self, partition: int) -> int:
        """Returns the journal offset to go on from."""
        snapshot = await anext(newest_first(self._log, self._layout, partition), None)
        clusters = snapshot.checkpoint.clusters if snapshot else {}
        self._logics |= {name: saved.logic or 1 for name, saved in clusters.items()}
        # A halted cluster's position is behind the snapshot's own.
        return min((saved.position for saved in clusters.values()), default=0)

    async def _read_journal(self, partition: int) -> None:
        journal = self._layout.topic("journal")
        start, end = await bounds(self._log, journal, partition)
        position = self._positions[partition]
        try:
            async for batch in batches(
                self._log, journal, partition, position if start <= position <= end else start, end
            ):
                for record in batch:
                    self._note(record)
        except Gone as error:
            raise BadInput("", f"{error} expired while it was being read; try again") from None
        self._positions[partition] = end

    def _note(self, record: Record) -> None:
        try:
            entry = Entry.decode(record.value or b"", record.offset)
        except TooNew:
            raise
        except (ValueError, AttributeError, TypeError):
            # It halts its own cluster, and must not keep the others from being raised.
            return
        # A zombie's entry may name an older logic. That counts only in a reset, which forgets the cluster's.
        is_reset = bool(entry.events) and entry.events[0]["type"] == "history.lost"
        self._logics[entry.cluster] = max(entry.logic, 0 if is_reset else self._logics.get(entry.cluster, 0))

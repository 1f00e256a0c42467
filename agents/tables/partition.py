"""The `Tables` port over one partition of the Faust tables.

Writing is ours and not Faust's, because a checkpoint must know when the changelog has its rows: they go to Kafka first,
then to RocksDB together with their offset, so the local copy is never ahead of the log.
"""

from collections.abc import Iterator, Mapping, Sequence

import faust
from faust.types import TP

from deadreckon.agents.tables.disk import Damaged, Disk
from deadreckon.agents.tables.keys import CHECKPOINT_KEY, CHECKPOINT_TABLE, changelog_key, parse_disk_key
from deadreckon.agents.tables.store import Changes, TableStore
from deadreckon.agents.tables.whole import WholeCheckpoint
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.log import Log, Message, RowChange, StoredRow


class PartitionTables:
    def __init__(self, app: faust.App, disk: Disk, log: Log, partition: int) -> None:
        self._stores: dict[str, TableStore] = {name: table.data for name, table in app.tables.items()}
        self._disk, self._log, self._partition = disk, log, partition
        self._outside_changes = disk.outside_changes[partition]
        # What readers get, by cluster.
        self.published: dict[str, WholeCheckpoint] = {}
        self._last_seen: tuple[bytes | None, int] = (None, self._outside_changes)

    def checkpoint(self) -> bytes | None:
        return self._stores[CHECKPOINT_TABLE].read(self._partition, CHECKPOINT_KEY)

    def get(self, cluster: str, key: RowKey) -> bytes | None:
        return self._stores[key[0]].read(self._partition, changelog_key(cluster, key[1]))

    def rows(self) -> Iterator[StoredRow]:
        parsed = ((*parse_disk_key(stored), value) for stored, value in self._disk.items(self._partition))
        return (row for row in parsed if row[0])

    async def write(self, rows: Sequence[RowChange]) -> None:
        for table, changes in _by_table(rows).items():
            await self._write(table, changes)

    async def write_checkpoint(self, checkpoint: bytes) -> None:
        await self._write(CHECKPOINT_TABLE, [(CHECKPOINT_KEY, checkpoint)])

    async def _write(self, table: str, rows: Changes) -> None:
        store = self._stores[table]
        offsets = await self._log.append(store.changelog, self._partition, [Message(*row) for row in rows])
        store.put(self._partition, rows, offsets[-1])

    def patch(self, rows: Sequence[RowChange]) -> None:
        for table, changes in _by_table(rows).items():
            self._stores[table].put(self._partition, changes)

    def check_unchanged(self) -> None:
        if self._disk.outside_changes[self._partition] != self._outside_changes:
            raise Damaged(f"{self._disk.path(self._partition)} was dropped, or has taken another worker's rows")

    async def settled(self) -> bool:
        """Whether a standby may judge its rows: it has the newest checkpoint, and is not in the middle of the next.

        Otherwise rows that are ahead of the checkpoint would pass for damage, and be repaired to what they were before.
        """
        store, partition = self._stores[CHECKPOINT_TABLE], self._partition
        end = (await self._log.ends([store.changelog], partition))[store.changelog]
        checkpoint, changes = self._last_seen
        self._last_seen = self.checkpoint(), self._disk.outside_changes[partition]
        arriving = checkpoint == self._last_seen[0] and changes != self._last_seen[1]
        offset = store.persisted_offset(TP(store.changelog, partition))
        return not arriving and offset is not None and offset >= end - 1

    def publish(self, clusters: Sequence[str]) -> None:
        rows = self._disk.pin(self._partition)
        self.check_unchanged()
        self.published = {cluster: WholeCheckpoint(cluster, rows) for cluster in clusters}


def _by_table(rows: Sequence[RowChange]) -> Mapping[str, Changes]:
    tables: dict[str, list[tuple[bytes, bytes | None]]] = {}
    for cluster, (table, key), value in rows:
        tables.setdefault(table, []).append((changelog_key(cluster, key), value))
    return tables

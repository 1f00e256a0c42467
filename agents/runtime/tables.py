"""Faust's changelog-backed tables, and the `Tables` port over one partition of them.

Faust restores the tables on assignment and keeps standbys up to date. Writing is ours, because a checkpoint must know
when the changelog has its rows: they go to Kafka first, then to RocksDB together with their offset, so the local copy
is never ahead of the log.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import faust
from faust.stores.base import SerializedStore
from faust.types import TP

from deadreckon.agents.runtime.consumer import FAUST_LOGGER
from deadreckon.agents.runtime.disk import Damaged, Disk
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Log, Message, RowChange, StoredRow

logger = logging.getLogger(__name__)

Changes = Sequence[tuple[bytes, bytes | None]]

# A row's key is its cluster, a zero byte, and the core's key. No cluster has an empty name.
_CHECKPOINT_TABLE, _CHECKPOINT_KEY = "revision", b"\0marker"
# Local only: the last changelog offset that the database holds.
_OFFSET_KEY = b"\0offset"


def changelog_topic(connection: Connection, table: str) -> str:
    return connection.topic(f"table-{table}")


class TableStore(SerializedStore[bytes, bytes]):
    """One table's part of the disk."""

    logger = FAUST_LOGGER

    def __init__(self, table: Any, disk: Disk) -> None:
        super().__init__("rocksdb://", table.app, table, key_serializer="raw", value_serializer="raw", loop=table.loop)
        self._disk, self._prefix = disk, f"{table.name}\0".encode()

    def read(self, partition: int, key: bytes) -> bytes | None:
        return self._disk.get(partition, self._prefix + key)

    def put(self, partition: int, rows: Changes, offset: int | None = None) -> None:
        rows = rows if offset is None else [*rows, (_OFFSET_KEY, b"%d" % offset)]
        self._disk.write(partition, [(self._prefix + key, value) for key, value in rows])

    def persisted_offset(self, tp: TP) -> int | None:
        offset = self.read(tp.partition, _OFFSET_KEY)
        return None if offset is None else int(offset)

    def apply_changelog_batch(self, batch: Any, to_key: Any, to_value: Any) -> None:
        changes: defaultdict[int, list[Any]] = defaultdict(list)
        for event in batch:
            changes[event.message.partition].append(event.message)
        for partition, messages in changes.items():
            try:
                self.put(partition, [(each.key, each.value) for each in messages if each.key], messages[-1].offset)
            except Damaged as error:
                logger.warning("%s", str(error))

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """Drop a database that is ahead of its changelog: it was made from another Kafka, or a deleted topic."""
        ours = [tp for tp in newly_assigned if tp.topic in self.table.changelog_topic.topics]
        if used := {tp: offset for tp in ours if (offset := self.persisted_offset(tp)) is not None}:
            for tp, end in (await self.app.consumer.highwaters(*used)).items():
                if used[tp] >= end:
                    logger.warning("%s is ahead of %s; dropping it", self._disk.path(tp.partition), tp.topic)
                    self._disk.discard(tp.partition)

    # To Faust, it is a mapping that can only be read.

    def _get(self, key: bytes) -> bytes | None:
        return next(filter(None, (self.read(partition, key) for partition in self._disk.partitions)), None)

    def _contains(self, key: bytes) -> bool:
        return self._get(key) is not None

    def _iteritems(self) -> Iterator[tuple[bytes, bytes]]:
        for partition in self._disk.partitions:
            for key, value in self._disk.items(partition):
                if key.startswith(self._prefix) and key != self._prefix + _OFFSET_KEY:
                    yield key.removeprefix(self._prefix), value

    def _iterkeys(self) -> Iterator[bytes]:
        return (key for key, _ in self._iteritems())

    def _itervalues(self) -> Iterator[bytes]:
        return (value for _, value in self._iteritems())

    def _size(self) -> int:
        return sum(1 for _ in self._iteritems())

    def _refuse(self, *_: object) -> None:
        raise TypeError("only a checkpoint writes to the tables")

    _set = _del = _clear = reset_state = backup_partition = restore_backup = _refuse  # type: ignore[assignment]


class ChangelogTable(faust.Table[bytes, bytes]):
    logger = FAUST_LOGGER

    def _new_store(self) -> Any:
        return TableStore(self, self.app.disk)  # type: ignore[attr-defined]


def _stored_key(cluster: str, key: RowKey) -> bytes:
    return f"{cluster}\0{key[1]}".encode()


def _by_table(rows: Sequence[RowChange]) -> Mapping[str, Changes]:
    tables: dict[str, list[tuple[bytes, bytes | None]]] = {}
    for cluster, key, value in rows:
        tables.setdefault(key[0], []).append((_stored_key(cluster, key), value))
    return tables


def _rows(items: Iterator[tuple[bytes, bytes]]) -> Iterator[StoredRow]:
    for stored, value in items:
        table, _, rest = stored.decode(errors="replace").partition("\0")
        cluster, _, key = rest.partition("\0")
        if cluster:
            yield cluster, (table, key), value


class PartitionTables:
    def __init__(self, app: Any, log: Log, partition: int) -> None:
        self._disk: Disk = app.disk
        self._stores: dict[str, TableStore] = {name: table.data for name, table in app.tables.items()}
        self._changelogs: dict[str, str] = {name: table.changelog_topic_name for name, table in app.tables.items()}
        self._log, self._partition = log, partition

    def checkpoint(self) -> bytes | None:
        return self._stores[_CHECKPOINT_TABLE].read(self._partition, _CHECKPOINT_KEY)

    def get(self, cluster: str, key: RowKey) -> bytes | None:
        return self._stores[key[0]].read(self._partition, _stored_key(cluster, key))

    def rows(self) -> Iterator[StoredRow]:
        return _rows(self._disk.items(self._partition))

    async def write(self, rows: Sequence[RowChange]) -> None:
        for table, changes in _by_table(rows).items():
            await self._write(table, changes)

    async def write_checkpoint(self, checkpoint: bytes) -> None:
        await self._write(_CHECKPOINT_TABLE, [(_CHECKPOINT_KEY, checkpoint)])

    async def _write(self, table: str, rows: Changes) -> None:
        offsets = await self._log.append(self._changelogs[table], self._partition, [Message(*row) for row in rows])
        self._stores[table].put(self._partition, rows, offsets[-1])

    def patch(self, rows: Sequence[RowChange]) -> None:
        for table, changes in _by_table(rows).items():
            self._stores[table].put(self._partition, changes)

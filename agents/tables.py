"""Faust's changelog-backed tables on RocksDB, and the `Tables` port over one partition of them.

Faust restores the tables on assignment and keeps standbys up to date. Writing is ours, because a checkpoint must know
when the changelog has its rows: they go to Kafka first, then to RocksDB together with their offset, so the local copy
is never ahead of the log. A database that cannot be read is deleted, since the changelog has all that it had.
"""

import gc
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import faust
import rocksdict
from faust.stores import rocksdb
from faust.types import TP

from deadreckon.agents.consumer import FAUST_LOGGER
from deadreckon.schemas.rows import RowKey
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Log, Message, RowChange, StoredRow

logger = logging.getLogger(__name__)

# A row's key is its cluster, a zero byte, and the core's key. No cluster has an empty name.
_MARKER_TABLE, _MARKER_KEY = "revision", b"\0marker"
_MIB = 2**20


def changelog_topic(connection: Connection, table: str) -> str:
    return connection.topic(f"table-{table}")


class Damaged(Exception):
    """A local database failed while in use, and has been deleted."""


def _options() -> rocksdict.Options:
    """About 5 MiB for each database. Rows are read once, in order, so a cache would do nothing."""
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_write_buffer_size(2 * _MIB)
    options.set_max_write_buffer_number(2)
    options.set_max_open_files(32)
    options.set_keep_log_file_num(2)
    options.set_manifest_preallocation_size(64 * 1024)
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(_MIB))
    options.set_block_based_table_factory(blocks)
    return options


def _scan(cursor: rocksdict.RdictIter) -> Iterator[tuple[bytes, bytes]]:
    cursor.seek_to_first()
    while cursor.valid():
        yield cursor.key(), cursor.value()
        cursor.next()
    # A failed checksum only ends the iteration.
    cursor.status()


class Store(rocksdb.Store):
    """Databases stay open from first use until the worker stops, so a rebalance costs nothing here."""

    logger = FAUST_LOGGER

    def _open_for_partition(self, partition: int) -> Any:
        path = self.partition_path(partition)
        try:
            return self._open_and_read(path)
        except Exception as error:  # rocksdict raises nothing more specific.
            logger.warning("%s is damaged (%s); restoring it from its changelog", path, error)
        self._delete(path)
        return self._open_and_read(path)

    def _open_and_read(self, path: Path) -> rocksdict.Rdict:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = rocksdict.Rdict(str(path), _options())
        for _ in _scan(database.iter()):
            pass
        int(database.get(self.offset_key, b"0") or b"0")
        return database

    def _delete(self, path: Path) -> None:
        # RocksDB holds its lock until the last iterator is collected.
        gc.collect()
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def database(self, partition: int) -> rocksdict.Rdict:
        database: rocksdict.Rdict = self._db_for_partition(partition)
        return database

    def discard(self, partition: int) -> None:
        self._dbs.pop(partition, None)
        self._delete(self.partition_path(partition))

    def apply_changelog_batch(self, batch: Any, to_key: Any, to_value: Any) -> None:
        changes: defaultdict[int, list[Any]] = defaultdict(list)
        for event in batch:
            changes[event.message.partition].append(event.message)
        for partition, messages in changes.items():
            try:
                self.put(partition, [(each.key, each.value) for each in messages if each.key], messages[-1].offset)
            except Damaged as error:
                logger.warning("%s", error)

    def put(self, partition: int, rows: Sequence[tuple[bytes, bytes | None]], offset: int | None) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in rows:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        if offset is not None:
            batch.put(self.offset_key, b"%d" % offset)
        try:
            self.database(partition).write(batch)
        except Exception as error:
            problem = f"{self.partition_path(partition)} could not be written ({error}); it will be rebuilt"
        else:
            return
        self.discard(partition)
        raise Damaged(problem)

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """Drop a database that is ahead of its changelog: it was made from another Kafka, or a deleted topic."""
        ours = [tp for tp in newly_assigned if tp.topic in self.table.changelog_topic.topics]
        if used := {tp: offset for tp in ours if (offset := self.persisted_offset(tp)) is not None}:
            for tp, end in (await self.app.consumer.highwaters(*used)).items():
                if used[tp] >= end:
                    logger.warning("%s is ahead of its changelog; dropping it", self.partition_path(tp.partition))
                    self.discard(tp.partition)

    async def stop(self) -> None:
        self._dbs.clear()


class Table(faust.Table[bytes, bytes]):
    logger = FAUST_LOGGER

    def _new_store(self) -> Any:
        return Store("rocksdb://", self.app, self, table_name=self.name, loop=self.loop)


def _stored_key(cluster: str, key: RowKey) -> bytes:
    return f"{cluster}\0{key[1]}".encode()


class PartitionTables:
    def __init__(self, tables: Mapping[str, Any], log: Log, partition: int) -> None:
        self._stores: dict[str, Store] = {name: table.data for name, table in tables.items()}
        self._changelogs: dict[str, str] = {name: table.changelog_topic_name for name, table in tables.items()}
        self._log, self._partition = log, partition

    def marker(self) -> bytes | None:
        return self._get(_MARKER_TABLE, _MARKER_KEY)

    def get(self, cluster: str, key: RowKey) -> bytes | None:
        return self._get(key[0], _stored_key(cluster, key))

    def _get(self, table: str, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._stores[table].database(self._partition).get(key)
            return value
        except Exception as error:
            problem = str(error)
        raise self._damaged(table, problem)

    def rows(self) -> Iterator[StoredRow]:
        # A RocksDB iterator sees the database as it was when the iterator was made.
        return self._rows({name: store.database(self._partition).iter() for name, store in self._stores.items()})

    def _rows(self, cursors: dict[str, rocksdict.RdictIter]) -> Iterator[StoredRow]:
        for table in list(cursors):
            try:
                for stored, value in _scan(cursors.pop(table)):
                    cluster, _, key = stored.decode(errors="replace").partition("\0")
                    if cluster and stored != Store.offset_key:
                        yield cluster, (table, key), value
                continue
            except Exception as error:
                problem = str(error)
            raise self._damaged(table, problem)

    def _damaged(self, table: str, problem: str) -> Damaged:
        store = self._stores[table]
        store.discard(self._partition)
        return Damaged(f"{store.partition_path(self._partition)} could not be read ({problem}); it will be rebuilt")

    async def write(self, rows: Sequence[RowChange]) -> None:
        for table, changes in self._by_table(rows).items():
            await self._write(table, changes)

    async def write_marker(self, marker: bytes) -> None:
        await self._write(_MARKER_TABLE, [(_MARKER_KEY, marker)])

    async def _write(self, table: str, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        offsets = await self._log.append(self._changelogs[table], self._partition, [Message(*row) for row in rows])
        self._stores[table].put(self._partition, rows, offsets[-1])

    def patch(self, rows: Sequence[RowChange]) -> None:
        for table, changes in self._by_table(rows).items():
            self._stores[table].put(self._partition, changes, None)

    def _by_table(self, rows: Sequence[RowChange]) -> dict[str, list[tuple[bytes, bytes | None]]]:
        tables: dict[str, list[tuple[bytes, bytes | None]]] = {}
        for cluster, key, value in rows:
            tables.setdefault(key[0], []).append((_stored_key(cluster, key), value))
        return tables

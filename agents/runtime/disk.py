"""A worker's copy of the tables: one RocksDB database for each partition, opened on first use.

The tables share it under their names as key prefixes, because every database costs a dozen fsyncs to open. One that
cannot be read or written is deleted, since the changelogs have all that it had.
"""

import contextlib
import gc
import logging
import shutil
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

import rocksdict

logger = logging.getLogger(__name__)

_MIB = 2**20


class Damaged(Exception):
    """A database failed while in use, and has been deleted."""


def _options() -> rocksdict.Options:
    """Under 20 MiB for each database. Rows are read once, in order, so a cache would do nothing."""
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_write_buffer_size(8 * _MIB)
    options.set_max_write_buffer_number(2)
    options.set_max_open_files(64)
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


def _open_and_check(path: Path) -> rocksdict.Rdict:
    path.parent.mkdir(parents=True, exist_ok=True)
    database = rocksdict.Rdict(str(path), _options())
    # Reading every block finds damage now, while Faust can still restore the whole from the changelogs.
    for _ in _scan(database.iter()):
        pass
    return database


class Disk:
    """rocksdict raises plain Exception for every failure, so that is what is caught here."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[int, rocksdict.Rdict] = {}

    @property
    def partitions(self) -> list[int]:
        return sorted(self._open)

    def path(self, partition: int) -> Path:
        return self._folder / f"partition-{partition}"

    def database(self, partition: int) -> rocksdict.Rdict:
        if partition not in self._open:
            try:
                self._open[partition] = _open_and_check(self.path(partition))
            except Exception as error:
                logger.warning("%s is damaged (%s); restoring it from Kafka", self.path(partition), str(error))
        if partition not in self._open:
            self.discard(partition)
            self._open[partition] = _open_and_check(self.path(partition))
        return self._open[partition]

    def get(self, partition: int, key: bytes) -> bytes | None:
        with self._guarded(partition):
            value: bytes | None = self.database(partition).get(key)
            return value

    def items(self, partition: int) -> Iterator[tuple[bytes, bytes]]:
        """As of this call: a RocksDB iterator does not see later writes."""
        return self._scanning(partition, _scan(self.database(partition).iter()))

    def _scanning(self, partition: int, items: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
        with self._guarded(partition):
            yield from items

    def write(self, partition: int, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in rows:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self._guarded(partition):
            self.database(partition).write(batch)

    @contextlib.contextmanager
    def _guarded(self, partition: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The frames hold the database, and it cannot be opened again until they let go.
            traceback.clear_frames(error.__traceback__)
            self.discard(partition)
            raise Damaged(f"{self.path(partition)} failed ({error}), and will be rebuilt") from None

    def discard(self, partition: int) -> None:
        self._open.pop(partition, None)
        # RocksDB keeps its lock until the last iterator is collected.
        gc.collect()
        if (path := self.path(partition)).is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def close(self) -> None:
        self._open.clear()

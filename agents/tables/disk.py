"""A worker's copy of the tables: one RocksDB database for each partition, opened on first use.

The tables share it under their names as key prefixes, because every database costs a dozen fsyncs to open. One that
cannot be read or written is deleted, since the changelogs have all that it had.
"""

import contextlib
import gc
import logging
import shutil
import traceback
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import rocksdict

logger = logging.getLogger(__name__)

_MIB = 2**20


class Damaged(Exception):
    """A database no longer holds what its user put there, so the user must start again from what it does hold."""


def _options() -> rocksdict.Options:
    """Under 20 MiB for each database. Rows are read in order and seldom twice, so a cache would do little."""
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


def _scan(cursor: rocksdict.RdictIter, prefix: bytes = b"", start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    cursor.seek(max(prefix, start))
    while cursor.valid() and (key := cursor.key()).startswith(prefix):
        yield key, cursor.value()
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


def _page(items: Iterator[tuple[bytes, bytes]], most_bytes: int) -> tuple[dict[bytes, bytes], bytes | None]:
    found: dict[bytes, bytes] = {}
    size = 0
    for key, value in items:
        if size >= most_bytes:
            return found, key
        found[key] = value
        size += len(key) + len(value)
    return found, None


class PinnedRows:
    """A database as it was at one moment. RocksDB keeps that version for as long as this object lives."""

    def __init__(self, disk: "Disk", partition: int) -> None:
        self._disk, self._partition = disk, partition
        self._cursor: rocksdict.RdictIter | None = disk.database(partition).iter()

    def read(self, prefix: bytes, start: bytes, most_bytes: int) -> tuple[dict[bytes, bytes], bytes | None]:
        """Rows under `prefix` from `start` on, up to the one that reaches `most_bytes`; and the next key, if any."""
        if self._cursor is None:
            raise Damaged(f"{self._disk.path(self._partition)} has been closed")
        with self._disk.guarded(self._partition):
            return _page(_scan(self._cursor, prefix, start), most_bytes)

    def release(self) -> None:
        self._cursor = None


class Disk:
    """rocksdict raises plain Exception for every failure, so that is what is caught here."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[int, rocksdict.Rdict] = {}
        self._pins: defaultdict[int, weakref.WeakSet[PinnedRows]] = defaultdict(weakref.WeakSet)
        # How often each database was changed by anything but a checkpoint of ours: dropped, or filled by Faust.
        self.outside_changes = Counter[int]()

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
        with self.guarded(partition):
            value: bytes | None = self.database(partition).get(key)
            return value

    def items(self, partition: int, prefix: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """As of this call: a RocksDB iterator does not see later writes."""
        return self._scanning(partition, _scan(self.database(partition).iter(), prefix))

    def pin(self, partition: int) -> PinnedRows:
        pinned = PinnedRows(self, partition)
        self._pins[partition].add(pinned)
        return pinned

    def _scanning(self, partition: int, items: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
        with self.guarded(partition):
            yield from items

    def write(self, partition: int, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in rows:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self.guarded(partition):
            self.database(partition).write(batch)

    @contextlib.contextmanager
    def guarded(self, partition: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The frames hold the database, and it cannot be opened again until they let go.
            traceback.clear_frames(error.__traceback__)
            self.discard(partition)
            raise Damaged(f"{self.path(partition)} failed ({error}), and will be rebuilt") from None

    def discard(self, partition: int) -> None:
        self._close(partition)
        self.outside_changes[partition] += 1
        # RocksDB keeps its lock until the last iterator is collected.
        gc.collect()
        if (path := self.path(partition)).is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def close(self) -> None:
        for partition in self.partitions:
            self._close(partition)

    def _close(self, partition: int) -> None:
        for pinned in self._pins.pop(partition, ()):
            pinned.release()
        self._open.pop(partition, None)

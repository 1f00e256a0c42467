"""Checkpoints: the changed rows, then a record that says what all rows must add up to.

Nothing makes the writes atomic. A crash between them, or a zombie's late rows, leaves rows that miss the checkpoint's
digest, and whoever reads them next rebuilds instead.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import asdict, dataclass, field
from hashlib import blake2b

import orjson

from deadreckon.schemas.base import Json
from deadreckon.schemas.journal import FORMAT, check_format
from deadreckon.schemas.rows import RowKey
from deadreckon.streams.log import StoredRow

_MODULUS = 1 << 128
_ROWS_BETWEEN_YIELDS = 200


def row_hash(key: RowKey, value: bytes) -> int:
    hasher = blake2b(orjson.dumps(key), digest_size=16)
    hasher.update(value)
    return int.from_bytes(hasher.digest())


def digest_of(hashes: Iterable[int]) -> str:
    """A sum, so that the order of rows does not matter and one row can be replaced without reading the others."""
    return f"{sum(hashes) % _MODULUS:032x}"


EMPTY = digest_of([])


class RowDigests:
    """The hash of every row that the tables hold for one cluster."""

    def __init__(self) -> None:
        self.hashes: dict[RowKey, int] = {}
        self._sum = 0

    @property
    def digest(self) -> str:
        return digest_of([self._sum])

    def record(self, key: RowKey, value: bytes | None) -> bool:
        """Note what the row now is, and say whether that is a change."""
        old = self.hashes.pop(key, 0)
        new = 0 if value is None else row_hash(key, value)
        if value is not None:
            self.hashes[key] = new
        self._sum += new - old
        return new != old


@dataclass(frozen=True)
class ClusterCheckpoint:
    """One cluster's rows, as of a place in the journal."""

    # The rows hold every entry before this offset.
    position: int
    # Its first entry, or its latest `history.lost`. Nothing earlier is needed to rebuild it.
    origin: int
    digest: str = EMPTY
    # The time and logic of its last entry.
    time: int = 0
    logic: int = 0
    # Policy, mode and pause, which a `history.lost` carries over.
    settings: Json = field(default_factory=dict)
    # Why it waits for a `history.lost`, if it does.
    lost: str = ""


@dataclass(frozen=True)
class Checkpoint:
    """Every cluster of a partition. The commands of all entries before a cluster's position are durable."""

    position: int
    # Of the decider that made the rows.
    logic: int
    clusters: dict[str, ClusterCheckpoint]
    # Set after journal entries were lost that may have been those of clusters not named here: why, and since when.
    gap: str = ""
    gap_since: int = 0

    def to_json(self) -> Json:
        return {"format": FORMAT, **asdict(self)}

    def encode(self) -> bytes:
        return orjson.dumps(self.to_json())

    @classmethod
    def decode(cls, stored: bytes | None) -> "Checkpoint | None":
        """None for a missing or damaged one. One of a later format raises BadInput: it is not ours to replace."""
        try:
            found = orjson.loads(stored or b"")
            version = found["format"]
        except (orjson.JSONDecodeError, KeyError, TypeError):
            return None
        check_format(version)
        try:
            saved_clusters = {name: ClusterCheckpoint(**saved) for name, saved in found["clusters"].items()}
            return cls(found["position"], found["logic"], saved_clusters, found["gap"], found["gap_since"])
        except (AttributeError, KeyError, TypeError):
            return None


async def yielding(rows: Iterable[StoredRow]) -> AsyncIterator[StoredRow]:
    for count, row in enumerate(rows, 1):
        yield row
        if count % _ROWS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)

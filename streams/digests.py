"""Digests of rows as they are stored, by which a checkpoint or a snapshot is known to be whole."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from hashlib import blake2b

import orjson

from deadreckon.schemas.stored.rows import RowKey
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


async def yielding(rows: Iterable[StoredRow]) -> AsyncIterator[StoredRow]:
    for count, row in enumerate(rows, 1):
        yield row
        if count % _ROWS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)

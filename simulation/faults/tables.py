"""Changelog-backed tables in memory. As in Faust, a write reaches the local disk at once and the changelog later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from deadreckon.schemas.rows import RowKey
from deadreckon.simulation.faults.kafka import MemoryKafka
from deadreckon.streams.log import RowChange, StoredRow

_CHECKPOINT: tuple[str, RowKey] = ("", ("", "checkpoint"))


@dataclass
class MemoryDisk:
    rows: dict[tuple[str, RowKey], bytes] = field(default_factory=dict)
    # How much of the changelog it has had.
    position: int = 0


class MemoryTables:
    """Implements streams.log.Tables."""

    def __init__(self, kafka: MemoryKafka, changelog: list[RowChange], disk: MemoryDisk) -> None:
        self._kafka, self._changelog, self._disk = kafka, changelog, disk

    def recover(self) -> None:
        self.patch(self._changelog[self._disk.position :])
        self._disk.position = len(self._changelog)

    def checkpoint(self) -> bytes | None:
        return self._disk.rows.get(_CHECKPOINT)

    def rows(self) -> Iterator[StoredRow]:
        rows = [(*place, value) for place, value in self._disk.rows.items() if place != _CHECKPOINT]
        # A model may not depend on the order in which its rows come back.
        self._kafka.world.random.shuffle(rows)
        return iter(rows)

    async def write(self, rows: Sequence[RowChange]) -> None:
        self.patch(rows)
        await self._kafka.write(rows, self._land)

    async def write_checkpoint(self, checkpoint: bytes) -> None:
        await self.write([(*_CHECKPOINT, checkpoint)])

    def get(self, cluster: str, key: RowKey) -> bytes | None:
        return self._disk.rows.get((cluster, key))

    def patch(self, rows: Sequence[RowChange]) -> None:
        for cluster, key, value in rows:
            if value is None:
                self._disk.rows.pop((cluster, key), None)
            else:
                self._disk.rows[cluster, key] = value

    def _land(self, rows: Sequence[RowChange]) -> None:
        if self._disk.position == len(self._changelog):
            self._disk.position += len(rows)
        self._changelog += rows

"""The `Tables` port in memory. As in the real ones, rows go to the changelog first, then to disk with their offset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from deadreckon.schemas.stored.rows import RowKey
from deadreckon.simulation.kafka.log import MemoryLog
from deadreckon.streams.log import RowChange, StoredRow

# Where a disk keeps the checkpoint. No cluster has an empty name.
CHECKPOINT: tuple[str, RowKey] = ("", ("", "checkpoint"))


@dataclass
class MemoryDisk:
    rows: dict[tuple[str, RowKey], bytes] = field(default_factory=dict)
    # Where in the changelog a recovery starts.
    position: int = 0


class MemoryTables:
    def __init__(
        self,
        log: MemoryLog,
        changelog: list[RowChange],
        disk: MemoryDisk,
        shuffle: Callable[[list[StoredRow]], None] = lambda _: None,
    ) -> None:
        """`shuffle` reorders what `rows` gives, since a model may not depend on that order."""
        self._log, self._changelog, self._disk, self._shuffle = log, changelog, disk, shuffle

    def recover(self) -> None:
        self.patch(self._changelog[self._disk.position :])
        self._disk.position = len(self._changelog)

    def checkpoint(self) -> bytes | None:
        return self._disk.rows.get(CHECKPOINT)

    def rows(self) -> Iterator[StoredRow]:
        rows = [(*place, value) for place, value in self._disk.rows.items() if place != CHECKPOINT]
        self._shuffle(rows)
        return iter(rows)

    async def write(self, rows: Sequence[RowChange]) -> None:
        await self._write("tables", rows)

    async def write_checkpoint(self, checkpoint: bytes) -> None:
        await self._write("checkpoint", [(*CHECKPOINT, checkpoint)])

    def get(self, cluster: str, key: RowKey) -> bytes | None:
        return self._disk.rows.get((cluster, key))

    def patch(self, rows: Sequence[RowChange]) -> None:
        for cluster, key, value in rows:
            if value is None:
                self._disk.rows.pop((cluster, key), None)
            else:
                self._disk.rows[cluster, key] = value

    def check_unchanged(self) -> None:
        """Nothing else writes to a disk that is in use."""

    def publish(self, clusters: Sequence[str]) -> None:
        """These tables have no readers."""

    async def _write(self, target: str, rows: Sequence[RowChange]) -> None:
        position = 0

        def land(landing: Sequence[RowChange]) -> None:
            nonlocal position
            self._changelog += landing
            position = len(self._changelog)

        await self._log.write(target, rows, land)
        self.patch(rows)
        self._disk.position = position

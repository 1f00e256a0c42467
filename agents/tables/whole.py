"""Reading one cluster's rows as a whole checkpoint left them, whatever has been written since."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from deadreckon.agents.tables.disk import PinnedRows
from deadreckon.agents.tables.keys import changelog_key, disk_key
from deadreckon.schemas.declarations import RowSection
from deadreckon.schemas.stored.rows import decode_row

R = TypeVar("R")

# A page ends with the row that reaches this size as stored. Decisions wait while one is decoded.
PAGE_BYTES = 64 * 1024


class NotHere(Exception):
    """The cluster's partition is another worker's."""


class NotReadable(Exception):
    """The cluster's partition may be ours, but there is no whole checkpoint to read yet."""


class NoSuchCluster(Exception):
    """Its partition is ours, and has no such cluster."""


@dataclass(frozen=True)
class RowPage(Generic[R]):
    # In the order of their keys.
    rows: dict[str, R]
    # The key at which the next page starts, if there is one.
    next: str | None


@dataclass(frozen=True)
class WholeCheckpoint:
    """Both methods raise Damaged once the database has failed or is closed."""

    cluster: str
    pinned: PinnedRows

    def get(self, section: RowSection[R], key: str) -> R | None:
        wanted = self._prefix(section) + key.encode()
        found, _ = self.pinned.read(wanted, wanted, most_bytes=1)
        row: R | None = decode_row(section.name, found[wanted]) if wanted in found else None
        return row

    def page(self, section: RowSection[R], start: str) -> RowPage[R]:
        prefix = self._prefix(section)
        found, following = self.pinned.read(prefix, prefix + start.encode(), PAGE_BYTES)
        rows = {key.removeprefix(prefix).decode(): decode_row(section.name, value) for key, value in found.items()}
        return RowPage(rows, following.removeprefix(prefix).decode() if following else None)

    def _prefix(self, section: RowSection[Any]) -> bytes:
        return disk_key(section.table, changelog_key(self.cluster, f"{section.name}/"))

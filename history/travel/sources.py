"""Where the page's replay gets its entries: anything that can be read from any offset."""

import tempfile
from array import array
from bisect import bisect_left
from collections.abc import AsyncGenerator, Iterable
from typing import NamedTuple, Protocol

from deadreckon.history.history import History
from deadreckon.schemas.base import BadInput, format_time, quoted
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import RowKey


class Origin(NamedTuple):
    """Restore `rows`, or start afresh if there are none, then step the entries from `position` on."""

    rows: Iterable[tuple[RowKey, bytes]] | None
    position: int
    time: int = 0


class JournalSource(Protocol):
    cluster: str
    # It may grow.
    live: bool

    async def origin(self, time: int | None) -> Origin:
        """The latest start at or before `time`, or the earliest of all. Raises BadInput if there is none."""

    def entries(self, position: int) -> AsyncGenerator[Entry]:
        """Up to the present end. Raises HistoryMoved if `position` is no longer retained."""


class JournalCatalog(Protocol):
    async def clusters(self) -> list[str]: ...

    async def source(self, cluster: str) -> JournalSource: ...


class HistoryMoved(BadInput):
    pass


class HistoryCopy:
    """A catalog of one history, copied to an unnamed temporary file so that it can be entered anywhere."""

    live = False

    def __init__(self, history: History) -> None:
        self.cluster = history.cluster
        self._start = history.start
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
        self._offsets, self._places = array("q"), array("q")
        for entry in history.entries():
            self._offsets.append(entry.offset)
            self._places.append(self._file.tell())
            self._file.write(entry.encode() + b"\n")

    def close(self) -> None:
        self._file.close()

    async def clusters(self) -> list[str]:
        return [self.cluster]

    async def source(self, cluster: str) -> JournalSource:
        if cluster != self.cluster:
            raise BadInput("cluster", f"this history is of {quoted(self.cluster)}, not {quoted(cluster)}")
        return self

    async def origin(self, time: int | None) -> Origin:
        start = self._start
        if start and time is not None and time < start.time:
            raise BadInput("", f"this history starts later, at {format_time(start.time)}")
        return Origin(start.rows(), start.offset + 1, start.time) if start else Origin(None, 0)

    async def entries(self, position: int) -> AsyncGenerator[Entry]:
        for number in range(bisect_left(self._offsets, position), len(self._offsets)):
            self._file.seek(self._places[number])
            yield Entry.decode(self._file.readline(), self._offsets[number])

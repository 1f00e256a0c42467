"""Where the page's replay gets its entries and recorded commands: anything that can be read from any offset."""

import tempfile
from array import array
from bisect import bisect_left
from collections.abc import AsyncGenerator
from typing import NamedTuple, Protocol

from deadreckon.core.kernel.rows import Rows
from deadreckon.history.command_copy import CommandCopy
from deadreckon.history.history import History
from deadreckon.schemas.base import BadInput, format_time, quoted
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

# A few commands at a time, each time with the position after them.
CommandBatches = AsyncGenerator[tuple[list[Command], int]]


class Origin(NamedTuple):
    """Restore `rows`, or start afresh if there are none, then step the entries from `position` on."""

    rows: Rows | None
    position: int
    time: int = 0


class CommandsStart(NamedTuple):
    position: int
    # As for `Reconciler`.
    whole_after: int | None
    stops_at: int | None = None


class JournalSource(Protocol):
    cluster: str
    # It may grow.
    live: bool
    # False where no decider has seen the entries, as with a file of events.
    has_record: bool

    async def origin(self, time: int | None) -> Origin:
        """The latest start at or before `time`, or the earliest of all. Raises BadInput if there is none."""

    def entries(self, position: int) -> AsyncGenerator[Entry]:
        """Up to the present end. Raises HistoryMoved if `position` is no longer retained, or TooNew."""

    async def commands_start(self, offset: int) -> CommandsStart:
        """Where to read the recorded commands of the entry at `offset` and all later ones."""

    def commands(self, position: int) -> CommandBatches:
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
        self._start, self._stops_at = history.start, history.stops_at
        self._commands = CommandCopy(history)
        self.has_record = len(self._commands) > 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
        self._offsets, self._places = array("q"), array("q")
        for entry in history.entries():
            self.has_record |= entry.live
            self._offsets.append(entry.offset)
            self._places.append(self._file.tell())
            self._file.write(entry.encode() + b"\n")

    def close(self) -> None:
        self._file.close()
        self._commands.close()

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

    async def commands_start(self, offset: int) -> CommandsStart:
        # A playback of a copy starts either at its first entry, or from a saved model that has a position.
        return CommandsStart(0, self._commands.whole_after, self._stops_at)

    async def commands(self, position: int) -> CommandBatches:
        for following, command in enumerate(self._commands.read(position), position + 1):
            yield [command], following

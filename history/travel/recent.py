"""A playback's latest decisions. Those that the record has not yet passed stay open to correction."""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from deadreckon.core.explain.decisions import Decision
from deadreckon.history.recorded import Reconciler
from deadreckon.history.travel.sources import CommandBatches, CommandsStart
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

Decided = tuple[Entry, list[Decision]]

_RECENT_ITEMS = 20_000
_UNSENT_BINDS = 10_000
FEED = 60
# They only restate what other commands and the panels show.
UNFED = (
    "fleet.status",
    "room.status",
    "room.shield",
    "room.unshield",
    "pool.status",
    "podgroup.status",
    "machines.list",
)


@dataclass(frozen=True)
class SavedDecisions:
    reconciler: Reconciler
    position: int | None = None
    feed: tuple[Decision, ...] = ()
    disputed_from: int | None = None
    unsent_binds: tuple[str, ...] = ()


class RecentDecisions:
    def __init__(self, saved: SavedDecisions) -> None:
        self.reconciler = saved.reconciler.copy()
        # Where to go on reading the source's commands; None until they are first needed.
        self.position = saved.position
        self._feed = deque(saved.feed, maxlen=FEED)
        self._disputed_from = saved.disputed_from
        self._unsent_binds = dict.fromkeys(saved.unsent_binds)
        self._last_closed: Decided | None = None
        self.on_closed: Callable[[Entry, list[Decision]], None] = lambda *_: None
        self._open = deque[tuple[Entry, list[Command]]]()
        self._open_items = 0
        self._last_replayed = (-1, 0)

    def start_at(self, start: CommandsStart) -> None:
        self.position, self.reconciler.whole_after, self.reconciler.stops_at = start

    def add(self, entry: Entry, replayed: list[Command]) -> list[Decision]:
        """Returns the entry's decisions as they are known now."""
        self._open.append((entry, replayed))
        self._open_items += size_of(entry, replayed)
        if replayed:
            self._last_replayed = entry.offset, replayed[-1].index
        self._settle()
        return self._last_closed[1] if self._last_closed and not self._open else self.reconciler.so_far(entry, replayed)

    async def read_past(self, offset: int, batches: CommandBatches) -> None:
        """Until the record is past the entry at `offset`, or has no more for now."""
        while not self.reconciler.is_past(offset) and (batch := await anext(batches, None)):
            commands, self.position = batch
            for command in commands:
                self.reconciler.add(command)
        self._settle()

    def _settle(self) -> None:
        """Close what the record has passed. If it lags too far, the oldest are closed as they stand."""
        while self._open and (
            self.reconciler.is_past(self._open[0][0].offset)
            or self._open_items - size_of(*self._open[0]) > _RECENT_ITEMS
        ):
            self._close_oldest()

    async def read_to_the_end(self, batches: CommandBatches) -> None:
        """Neither entries nor commands will follow."""
        if self.reconciler.stops_at is None:
            await self.read_past(sys.maxsize, batches)
        self.close_all()
        if self._last_closed and (surplus := self.reconciler.close_rest(self._last_closed[0])):
            self._keep(replace(self._last_closed[0], events=[]), surplus)

    def close_all(self) -> None:
        while self._open:
            self._close_oldest()

    def _close_oldest(self) -> None:
        entry, replayed = self._open[0]
        self._keep(entry, self.reconciler.close(entry, replayed))
        self._open_items -= size_of(*self._open.popleft())

    def _keep(self, entry: Entry, decisions: list[Decision]) -> None:
        self._feed.extend(_fed(decisions))
        _note_binds(self._unsent_binds, decisions)
        if self._disputed_from is None:
            self._disputed_from = _first_dispute([(entry, decisions)])
        self._last_closed = entry, decisions
        self.on_closed(entry, decisions)

    def provisional(self) -> list[Decided]:
        return [(entry, self.reconciler.so_far(entry, replayed)) for entry, replayed in self._open]

    def feed(self) -> list[Decision]:
        return [*self._feed, *(each for _, decisions in self.provisional() for each in _fed(decisions))][-FEED:]

    def disputed_from(self) -> int | None:
        """The first entry for which the replay and the record disagree."""
        return _first_dispute(self.provisional()) if self._disputed_from is None else self._disputed_from

    def unsent_binds(self) -> tuple[str, ...]:
        """The uids of the pods whose last bind in the replay was never sent."""
        uids = self._unsent_binds.copy()
        for _, decisions in self.provisional():
            _note_binds(uids, decisions)
        return tuple(uids)

    @property
    def awaits_record(self) -> bool:
        """Some command is recomputed, and may yet be published."""
        return self._last_replayed > self.reconciler.newest

    def saved(self) -> SavedDecisions:
        reconciler = self.reconciler.copy()
        for entry, replayed in self._open:
            reconciler.close(entry, replayed)
        return SavedDecisions(reconciler, self.position, tuple(self.feed()), self.disputed_from(), self.unsent_binds())


def size_of(entry: Entry, commands: list[Command] | list[Decision]) -> int:
    return 1 + len(entry.events) + len(commands)


def _fed(decisions: list[Decision]) -> Iterable[Decision]:
    return (each for each in decisions if each.is_disputed or each.command.type not in UNFED)


def _note_binds(unsent: dict[str, None], decisions: list[Decision]) -> None:
    for command, provenance in decisions:
        if command.type != "pod.bind":
            continue
        if provenance == "never-sent":
            unsent[command.data["uid"]] = None
            if len(unsent) > _UNSENT_BINDS:
                del unsent[next(iter(unsent))]
        elif provenance == "sent":
            unsent.pop(command.data["uid"], None)


def _first_dispute(decided: list[Decided]) -> int | None:
    return next((entry.offset for entry, decisions in decided if any(each.is_disputed for each in decisions)), None)

"""A model that is being replayed, and saved copies from which another replay can start."""

import pickle
import zlib
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from deadreckon.core.model import Model
from deadreckon.history.travel.sources import Origin
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import RowKey

_RECENT_ITEMS = 20_000
_LEAST_UNSAVED = 2000
_FEED = 60
# They only restate what other commands and the fleet panel show.
_UNFED = ("fleet.status", "room.shield", "room.unshield")
_CHECKPOINT_BYTES = 64 * 2**20
_MOST_CHECKPOINTS = 256
_ROWS_PER_CHUNK = 256


class Playback:
    def __init__(self, cluster: str, origin: Origin, feed: Iterable[Command] = ()) -> None:
        self.model = Model(cluster, origin.rows)
        # The next offset to read.
        self.position = origin.position
        self.feed = deque(feed, maxlen=_FEED)
        # The latest entries, as evidence for `why`.
        self.recent = deque[tuple[Entry, list[Command]]]()
        self._recent_items = 0
        # Events and commands since it started or was last saved.
        self.unsaved = 0
        self.halted = ""

    def step(self, entry: Entry) -> list[Command]:
        """As in the decider, an entry that raises halts the cluster until its history starts afresh."""
        self.position = entry.offset + 1
        if self.halted and not (entry.events and entry.events[0]["type"] == "history.lost"):
            return []
        try:
            commands, self.halted = self.model.step(entry), ""
        except Exception as error:
            self.model, self.halted = Model(entry.cluster), f"the entry at offset {entry.offset} raised {error!r}"
            return []
        self.feed.extend(command for command in commands if command.type not in _UNFED)
        self.recent.append((entry, commands))
        self._recent_items += _size(entry, commands)
        self.unsaved += _size(entry, commands)
        while self._recent_items - _size(*self.recent[0]) > _RECENT_ITEMS:
            self._recent_items -= _size(*self.recent.popleft())
        return commands

    @property
    def is_worth_saving(self) -> bool:
        """Once replaying from the last checkpoint would cost about as much as restoring a new one."""
        return not self.halted and self.unsaved > max(
            _LEAST_UNSAVED, len(self.model.state.pods) + len(self.model.state.nodes)
        )


def _size(entry: Entry, commands: list[Command]) -> int:
    return 1 + len(entry.events) + len(commands)


@dataclass(frozen=True)
class SavedModel:
    time: int
    position: int
    # Pickled by this process, for this process alone.
    chunks: list[bytes]
    feed: tuple[Command, ...]

    @classmethod
    def of(cls, run: Playback) -> "SavedModel":
        chunks, rows = [], run.model.rows()
        while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
            chunks.append(zlib.compress(pickle.dumps(chunk), 1))
        return cls(run.model.time, run.position, chunks, tuple(run.feed))

    def rows(self) -> Iterable[tuple[RowKey, bytes]]:
        return (row for chunk in self.chunks for row in pickle.loads(zlib.decompress(chunk)))

    def run(self, cluster: str) -> Playback:
        return Playback(cluster, Origin(self.rows(), self.position), self.feed)


class SavedModels:
    """In the order of the journal. When there are too many, the one nearest to its neighbours goes."""

    def __init__(self, most_bytes: int = _CHECKPOINT_BYTES) -> None:
        self._most_bytes = most_bytes
        self.kept: list[SavedModel] = []

    def save(self, run: Playback) -> None:
        run.unsaved, kept = 0, self.kept
        if any(each.position == run.position for each in kept):
            return
        insort(kept, SavedModel.of(run), key=lambda each: each.position)
        while len(kept) > _MOST_CHECKPOINTS or sum(len(c) for each in kept for c in each.chunks) > self._most_bytes:
            inner = range(1, len(kept) - 1)
            del kept[min(inner, key=lambda n: kept[n + 1].position - kept[n - 1].position, default=0)]

    def before(self, time: int) -> SavedModel | None:
        """The latest that holds no entry after `time`."""
        count = bisect_right(self.kept, time, key=lambda each: each.time)
        return self.kept[count - 1] if count else None

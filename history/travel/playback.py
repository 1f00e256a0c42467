"""A model that is being replayed, and saved copies from which another replay can start."""

import pickle
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import cramjam

from deadreckon.core.explain.decisions import Decision
from deadreckon.core.model import Model
from deadreckon.history.recorded import Reconciler
from deadreckon.history.travel.large_models import uncollected
from deadreckon.history.travel.recent import Decided, RecentDecisions, SavedDecisions, size_of
from deadreckon.history.travel.sources import Origin
from deadreckon.schemas.commands import Command
from deadreckon.schemas.scheduler_profiles import PluginUnavailable
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.schemas.stored.versions import TooNew
from deadreckon.streams.plugins import installed_plugin

_LEAST_UNSAVED = 2000
_SAVED_BYTES = 64 * 2**20
_MOST_SAVED = 256
_ROWS_PER_CHUNK = 256


class Playback:
    def __init__(self, cluster: str, origin: Origin, decisions: SavedDecisions | None = None) -> None:
        with uncollected():
            self.model = Model(cluster, origin.rows, installed_plugin)
        # The next offset to read.
        self.position = origin.position
        self.recent = RecentDecisions(decisions or SavedDecisions(Reconciler(origin.position - 1, None)))
        # Events and commands since it started, and how many of them came before it was last saved.
        self.work = self.saved_work = 0
        self.halted = ""
        # The entry that was made up to let time pass beyond the last real one, and its decisions.
        self.passed: Decided | None = None

    def step(
        self, entry: Entry, on_stepped: Callable[[Entry, list[Command]], None] = lambda *_: None
    ) -> list[Decision]:
        """As in the decider, an entry that raises halts the cluster until its history starts afresh."""
        self.position = entry.offset + 1
        if self.halted and not (entry.events and entry.events[0]["type"] == "history.lost"):
            return self.recent.add(replace(entry, events=[]), [])
        try:
            commands, self.halted = self.model.step(entry), ""
        except Exception as error:
            self.model = Model(entry.cluster, plugins=installed_plugin)
            cause = f"is too new: {error}" if isinstance(error, TooNew) else f"raised {error!r}"
            cause = f"cannot be replayed: {error}" if isinstance(error, PluginUnavailable) else cause
            self.halted = f"the entry at offset {entry.offset} {cause}"
            return self.recent.add(replace(entry, events=[]), [])
        self.work += size_of(entry, commands)
        on_stepped(entry, commands)
        return self.recent.add(entry, commands)

    def pass_time(self, following: Entry, time: int) -> None:
        """As for `--until`. That takes the offset of the `following` entry, so the playback can go no further."""
        self.recent.reconciler.stops_at = time
        entry = replace(following, time=time, events=[], logic=self.model.logic)
        self.passed = entry, self.step(entry)

    def is_idle_until(self, following: Entry, time: int) -> bool:
        """Whether `pass_time` would only move the clock."""
        state, deadline = self.model.state, self.model.next_deadline()
        if following.behind or state.liveness.is_catching_up or following.live != state.cluster.live:
            return False
        reconciler = replace(self.recent.reconciler, stops_at=time)
        return (deadline is None or deadline > time) and not reconciler.so_far(replace(following, events=[]), [])

    @contextmanager
    def idling_until(self, following: Entry, time: int) -> Iterator[None]:
        """Shows what `pass_time` would, and takes it back. So the next jump need not restore a model."""
        cluster = self.model.state.cluster
        before = cluster.offset, cluster.time, cluster.stood_still
        cluster.stood_still += 0 if self.model.acting else time - cluster.time
        cluster.offset, cluster.time = following.offset, time
        self.passed = replace(following, time=time, events=[]), []
        try:
            yield
        finally:
            (cluster.offset, cluster.time, cluster.stood_still), self.passed = before, None

    @property
    def work_between_saves(self) -> int:
        """Replaying this much costs about twice as much as saving the model."""
        return max(_LEAST_UNSAVED, (len(self.model.state.pods) + len(self.model.state.nodes)) // 3)

    @property
    def is_worth_saving(self) -> bool:
        return not self.halted and self.work - self.saved_work > self.work_between_saves


@dataclass(frozen=True)
class SavedModel:
    time: int
    position: int
    # Pickled by this process, for this process alone.
    chunks: list[bytes]
    decisions: SavedDecisions

    @classmethod
    def of(cls, playback: Playback) -> "SavedModel":
        chunks, rows = [], playback.model.rows()
        while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
            chunks.append(bytes(cramjam.zstd.compress(pickle.dumps(chunk), level=1)))
        return cls(playback.model.time, playback.position, chunks, playback.recent.saved())

    def rows(self) -> Iterable[tuple[RowKey, bytes]]:
        return (row for chunk in self.chunks for row in pickle.loads(bytes(cramjam.zstd.decompress(chunk))))

    def restore(self, cluster: str) -> Playback:
        return Playback(cluster, Origin(self.rows(), self.position), self.decisions)


class SavedModels:
    """In the order of the journal. When there are too many, the one nearest to its neighbours goes."""

    def __init__(self, most_bytes: int = _SAVED_BYTES) -> None:
        self._most_bytes = most_bytes
        self.kept: list[SavedModel] = []

    def save(self, playback: Playback) -> None:
        playback.saved_work, kept = playback.work, self.kept
        if any(each.position == playback.position for each in kept):
            return
        insort(kept, SavedModel.of(playback), key=lambda each: each.position)
        while len(kept) > _MOST_SAVED or sum(len(c) for each in kept for c in each.chunks) > self._most_bytes:
            inner = range(1, len(kept) - 1)
            del kept[min(inner, key=lambda n: kept[n + 1].position - kept[n - 1].position, default=0)]

    def before(self, time: int) -> SavedModel | None:
        """The latest that holds no entry after `time`."""
        count = bisect_right(self.kept, time, key=lambda each: each.time)
        return self.kept[count - 1] if count else None

"""Extends the chronicle from the snapshot that the head started at, back to the start of the retained history.

Each stretch is four times as long as the last. So what is recent is known first, and few models are restored.
"""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from deadreckon.core.model import Model
from deadreckon.history.travel.chronicle import Chronicle
from deadreckon.history.travel.large_models import dismantle
from deadreckon.history.travel.playback import Playback, SavedModel, SavedModels
from deadreckon.history.travel.scribe import Scribe
from deadreckon.history.travel.sources import JournalSource, Origin
from deadreckon.schemas.base import SECOND, BadInput
from deadreckon.schemas.stored.entry import Entry

_FIRST_STRETCH = 900 * SECOND


class ReadingBack:
    def __init__(self, source: JournalSource, chronicle: Chronicle, origin: Origin, earliest: int) -> None:
        """The chronicle starts at `origin`, and the history at the position `earliest`."""
        self._source, self._chronicle, self._earliest = source, chronicle, earliest
        self._length = _FIRST_STRETCH
        self._scribe: Scribe | None = None
        self._parked: SavedModel | None = None
        # Where the chronicle starts, and the stretch that is being read. The time is None where nothing came before.
        self._start = self._stretch = _place_of(origin)

    @property
    def is_done(self) -> bool:
        position, moment = self._start
        return moment is None or position <= self._earliest or self._chronicle.dropped_until is not None

    @property
    def starts_at(self) -> int | None:
        """The time of the snapshot that the chronicle continues, if it does."""
        return self._start[1]

    def park(self) -> None:
        """Gives up its model, to make room for another."""
        if self._scribe and not self._parked:
            self._parked = SavedModel.of(self._scribe.playback)
            dismantle(self._scribe.playback.model)
            self._scribe.playback.model = Model(self._source.cluster)

    async def go_on(
        self, seconds: float, entries_for: Callable[[Playback], AsyncGenerator[Entry]], saved: SavedModels
    ) -> None:
        """For about that long, not counting the first model that it must restore."""
        deadline = None
        while not self.is_done and (deadline is None or time.monotonic() < deadline):
            scribe = self._scribe = self._scribe or await self._begin()
            playback = scribe.playback
            if self._parked:
                playback.model, self._parked = self._parked.restore(self._source.cluster).model, None
            deadline = deadline or time.monotonic() + seconds
            async with aclosing(entries_for(playback)) as entries:
                async for entry in entries:
                    if entry.offset >= self._start[0]:
                        break
                    scribe.step(entry)
                    if playback.is_worth_saving and not playback.recent.awaits_record:
                        saved.save(playback)
                    if time.monotonic() > deadline:
                        return
            playback.recent.close_all()
            self._chronicle.prepend(scribe.chronicle)
            dismantle(playback.model)
            self._scribe, self._start, self._length = None, self._stretch, 4 * self._length

    async def _begin(self) -> Scribe:
        origin = None
        with suppress(BadInput):
            origin = await self._source.origin(max((self.starts_at or 0) - self._length, 0))
        if origin is None or origin.position >= self._start[0]:
            origin = await self._source.origin(None)
            # Retention may have moved it.
            self._earliest = origin.position
        self._stretch = _place_of(origin) if origin.position < self._start[0] else self._start
        return Scribe(Playback(self._source.cluster, origin))


def _place_of(origin: Origin) -> tuple[int, int | None]:
    return origin.position, None if origin.rows is None else origin.time

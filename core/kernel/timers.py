"""Deadlines on the model's clock.

A timer set for now is also how an event asks for a decision: events only change rows, and whatever they call for
happens when the timer fires. So work that a pause holds back is in a row, like everything else.
"""

import heapq
from collections.abc import Iterable

from deadreckon.core.kernel.rows import Store
from deadreckon.schemas.base import quoted
from deadreckon.schemas.stored.rows import TIMERS, TimerRow
from deadreckon.schemas.stored.versions import TooNew


class Timer(int):
    """Rows store its name, so that never changes. Of timers with one deadline, the lowest `order` fires first."""

    name: str
    prefix: str
    # Shadow mode only places and plans. It drops such a timer, and `start_over` sets it again on going live.
    live_only: bool

    def __new__(cls, name: str, order: int, *, live_only: bool = False) -> "Timer":
        timer = super().__new__(cls, order)
        timer.name, timer.prefix, timer.live_only = name, f"{name}/", live_only
        return timer


NOTICE = Timer("notice", 10)
# The queue is served here, so later timers see its placements. As a timer, it holds the queue during a relist.
PLACEMENT = Timer("placement", 130)
REVISION = Timer("revision", 190)


class Timers:
    def __init__(self, store: Store) -> None:
        self._rows = store.table(TIMERS)
        self._named: dict[str, Timer] = {}
        self._heap: list[tuple[int, Timer, str]] = []

    def declare(self, timers: Iterable[Timer]) -> None:
        """Once, when every part has been built."""
        self._named = {timer.name: timer for timer in timers}
        if unknown := {full_key.partition("/")[0] for full_key in self._rows} - self._named.keys():
            raise TooNew("row", f"this release does not know the timer {quoted(min(unknown))}")
        self._rebuild()

    def _rebuild(self) -> None:
        named = ((row.due_at, full_key.partition("/")) for full_key, row in self._rows.items())
        self._heap = sorted((due_at, self._named[name], key) for due_at, (name, _, key) in named)

    def due_at(self, kind: Timer, key: str = "") -> int | None:
        row = self._rows.get(kind.prefix + key)
        return None if row is None else row.due_at

    def set(self, kind: Timer, key: str, due_at: int) -> None:
        self._rows.put(kind.prefix + key, TimerRow(due_at))
        heapq.heappush(self._heap, (due_at, kind, key))
        # Cancelled and moved timers stay in the heap until they surface.
        if len(self._heap) > 4 * len(self._rows) + 1024:
            self._rebuild()

    def no_later_than(self, kind: Timer, key: str, due_at: int) -> None:
        """For handlers that check what is due and re-arm: it spares a write each time a deadline recedes."""
        current = self._rows.get(kind.prefix + key)
        if current is None or due_at < current.due_at:
            self.set(kind, key, due_at)

    def cancel(self, kind: Timer, key: str = "") -> None:
        if (full_key := kind.prefix + key) in self._rows:
            self._rows.drop(full_key)

    def first(self) -> tuple[int, Timer, str] | None:
        heap = self._heap
        while heap:
            due_at, kind, key = heap[0]
            if (row := self._rows.get(kind.prefix + key)) and row.due_at == due_at:
                return heap[0]
            heapq.heappop(heap)
        return None

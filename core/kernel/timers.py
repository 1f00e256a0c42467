"""Deadlines on the model's clock.

A timer set for now is also how an event asks for a decision: events only change rows, and whatever they call for
happens when the timer fires. So work that a pause holds back is in a row, like everything else.
"""

import heapq
from enum import IntEnum, auto

from deadreckon.core.kernel.rows import Store
from deadreckon.schemas.stored.rows import TimerRow


class Timer(IntEnum):
    """Timers with the same deadline fire in this order. Rows store the name, so the numbers may change."""

    NOTICE = auto()
    BIND = auto()
    BACKOFF = auto()
    NOMINATION = auto()
    VM_STOP = auto()
    EXCLUSION = auto()
    UNSURE = auto()
    HOST = auto()
    PERMIT = auto()
    VERDICTS = auto()
    ROOM = auto()
    FLEET = auto()
    # The queue is served here, so what follows sees its placements. As a timer, it holds the queue during a relist.
    PLACEMENT = auto()
    FLEET_STATUS = auto()
    MOVE = auto()
    DRAIN = auto()
    QUIET = auto()
    REST = auto()
    REVISION = auto()
    PASS = auto()


_PREFIX = {kind: f"{kind.name.lower()}/" for kind in Timer}


class Timers:
    def __init__(self, store: Store) -> None:
        self._rows = store.table("timer", TimerRow)
        self._heap: list[tuple[int, Timer, str]] = []
        self._rebuild()

    def _rebuild(self) -> None:
        named = ((row.due_at, full_key.partition("/")) for full_key, row in self._rows.items())
        self._heap = sorted((due_at, Timer[kind.upper()], key) for due_at, (kind, _, key) in named)

    def due_at(self, kind: Timer, key: str = "") -> int | None:
        row = self._rows.get(_PREFIX[kind] + key)
        return None if row is None else row.due_at

    def set(self, kind: Timer, key: str, due_at: int) -> None:
        self._rows.put(_PREFIX[kind] + key, TimerRow(due_at))
        heapq.heappush(self._heap, (due_at, kind, key))
        # Cancelled and moved timers stay in the heap until they surface.
        if len(self._heap) > 4 * len(self._rows) + 1024:
            self._rebuild()

    def no_later_than(self, kind: Timer, key: str, due_at: int) -> None:
        """For handlers that check what is due and re-arm: it spares a write each time a deadline recedes."""
        current = self.due_at(kind, key)
        if current is None or due_at < current:
            self.set(kind, key, due_at)

    def cancel(self, kind: Timer, key: str = "") -> None:
        self._rows.drop(_PREFIX[kind] + key)

    def first(self) -> tuple[int, Timer, str] | None:
        heap = self._heap
        while heap:
            due_at, kind, key = heap[0]
            if self.due_at(kind, key) == due_at:
                return heap[0]
            heapq.heappop(heap)
        return None

"""Bounds the work between two entries. Some timers set themselves again, and would fire millions of times in a year."""

from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import SECOND

LONG_GAP = 31 * 24 * 3600 * SECOND

_FREE_FIRINGS = 100_000
_MOST_REPEATS = 8


class Gap:
    """In a long gap, or after many firings, a timer that has fired a few times waits for the gap's end."""

    def __init__(self, start: int, end: int) -> None:
        """Both are on the model's clock."""
        self.end = end
        self._free = 0 if end - start > LONG_GAP else _FREE_FIRINGS
        self._firings: dict[tuple[Timer, str], int] = {}

    def postpones(self, timer: Timer, key: str, now: int) -> bool:
        """Asked each time that a timer is due."""
        self._free -= 1
        firings = self._firings[timer, key] = self._firings.get((timer, key), 0) + 1
        return self._free < 0 and now < self.end and firings > _MOST_REPEATS

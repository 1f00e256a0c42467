"""Figures over time, in periods that widen as the history grows."""

from collections import defaultdict
from itertools import chain, count

from deadreckon.schemas.base import SECOND, Json, format_time

_MOST_PERIODS = 96
# Each divides the next.
_SECONDS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21600, 43200)


class TimeSeries:
    def __init__(self) -> None:
        self._widths = (SECOND * each for each in chain(_SECONDS, (86400 << n for n in count())))
        self._width = next(self._widths)
        self._span: tuple[int, int] | None = None
        # By name, then by the period's start.
        self._sums: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._peaks: defaultdict[str, dict[int, int]] = defaultdict(dict)
        # The highest in the period, and the last.
        self._levels: defaultdict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        self._current: dict[str, int] = {}

    def cover(self, time: int) -> int:
        """Returns the start of its period."""
        first, last = self._span or (time, time)
        self._span = first, last = min(first, time), max(last, time)
        while last // self._width - first // self._width >= _MOST_PERIODS:
            self._widen()
        return time - time % self._width

    def _widen(self) -> None:
        width = self._width = next(self._widths)
        for tables, merge in ((self._sums, int.__add__), (self._peaks, max)):
            for name, narrow in tables.items():
                wide = tables[name] = {}
                for start, value in narrow.items():
                    wide[start - start % width] = merge(wide.get(start - start % width, 0), value)
        for name, levels in self._levels.items():
            merged = self._levels[name] = {}
            for start, (peak, last) in sorted(levels.items()):
                merged[start - start % width] = max(peak, merged.get(start - start % width, (0, 0))[0]), last

    def add(self, name: str, time: int) -> None:
        start = self.cover(time)
        self._sums[name][start] = self._sums[name].get(start, 0) + 1

    def peak(self, name: str, time: int, value: int) -> None:
        start = self.cover(time)
        self._peaks[name][start] = max(self._peaks[name].get(start, 0), value)

    def level(self, name: str, time: int, value: int) -> None:
        """It holds until the next."""
        if (before := self._current.get(name)) != value:
            start, self._current[name] = self.cover(time), value
            carried = before if before and time > start else 0
            self._levels[name][start] = max(self._levels[name].get(start, (carried, 0))[0], value), value

    def to_json(self, units: dict[str, int]) -> Json:
        """`units` has each name that is wanted, and what to divide its values by."""
        first, last = self._span or (0, -1)
        starts = range(first - first % self._width, last + 1, self._width)
        columns = {name: self._column(name, starts) for name in units}
        return {
            "from": format_time(starts[0]) if starts else None,
            "stepSeconds": self._width // SECOND,
            **{name: [v if units[name] == 1 else v / units[name] for v in each] for name, each in columns.items()},
        }

    def _column(self, name: str, starts: range) -> list[int]:
        if name not in self._levels:
            return [(self._sums[name] or self._peaks[name]).get(start, 0) for start in starts]
        column, last = [], 0
        for start in starts:
            peak, last = self._levels[name].get(start, (last, last))
            column.append(peak)
        return column

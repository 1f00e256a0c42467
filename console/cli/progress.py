"""A running count on standard error, for work that turns out to be long. Only a terminal sees it."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Self

from deadreckon.schemas.stored.entry import Entry

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


class Counter:
    def __init__(self, what: str) -> None:
        self._what = what
        self._count = 0
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            _show("")

    def add(self, count: int) -> None:
        self._count += count
        if (now := time.monotonic()) >= self._due:
            self._due, self._shown = now + _REFRESH_SECONDS, True
            _show(f"{self._count:,} {self._what}")


def _show(text: str) -> None:
    # The cursor goes back to the line's start, so that whatever is printed next overwrites the count.
    print(f"\r\x1b[K{text}\r", end="", file=sys.stderr, flush=True)


def counted(entries: Callable[[], Iterator[Entry]]) -> Callable[[], Iterator[Entry]]:
    def counting() -> Iterator[Entry]:
        with Counter("events replayed") as counter:
            for entry in entries():
                yield entry
                counter.add(len(entry.events))

    return counting if sys.stderr.isatty() else entries

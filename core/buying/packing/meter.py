"""Counts the packer's work, so that it pauses at the same points on every machine."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Sliced = Generator[None, None, T]

# Work is in units of about a microsecond.
SLICE = 10_000


class Meter:
    def __init__(self) -> None:
        self.spent = 0
        self._pause_at = SLICE

    def spend(self, calls: int, cells: int = 0) -> Sliced[None]:
        """Charge for so many numpy calls, which touch so many array cells together. Yields when a slice is used up."""
        self.spent += 2 * calls + cells // 700
        if self.spent >= self._pause_at:
            self._pause_at = self.spent + SLICE
            yield

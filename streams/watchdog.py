"""The process's waits, so that one which lasts too long is logged, counted and fails /healthz.

A thread keeps the time, so it also notices an event loop that is blocked. Time passes only while `running`, and not
while the process is suspended: a worker that is thawed has not stalled.
"""

import asyncio
import contextlib
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Self

logger = logging.getLogger(__name__)

STALL_SECONDS = 30.0
_REPEAT_SECONDS = 60.0
_TICK_SECONDS = 0.5
_MOST_NAMED = 8
_FRAMES_NAMED = 8

_now, _limit = 0.0, STALL_SECONDS
_waits: dict["Wait", None] = {}


class Wait:
    """Open for the length of a `with`. `what` completes "stalled for 31 s: ...", and is called on another thread."""

    __slots__ = ("_mark", "since", "what")

    def __init__(self, what: str | Callable[[], str]) -> None:
        self.what = what
        self.since = _now
        self._mark: Hashable = None

    def __enter__(self) -> Self:
        self.since = _now
        _waits[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        del _waits[self]

    def __str__(self) -> str:
        return self.what if isinstance(self.what, str) else self.what()

    def progress(self, next_in: float = 0) -> None:
        """`next_in` is a rest of the owner's own, which is no wait."""
        self.since = _now + next_in

    def update(self, what: str, mark: Hashable = None) -> None:
        """For one who polls. No `what` is nothing to wait for, and a `mark` unlike the last is progress."""
        if not what or mark != self._mark:
            self.progress()
        self.what, self._mark = what, mark


def waiting(what: str | Callable[[], str] = "") -> Wait:
    return Wait(what)


def stalls(at_least: float = 1) -> list[str]:
    """What has waited that share of the limit, the longest first."""
    long = [wait for wait in list(_waits) if _now - wait.since >= at_least * _limit]
    return list(dict.fromkeys(filter(None, map(str, sorted(long, key=lambda wait: wait.since)))))


def report() -> str:
    """One line, or none if nothing is stalled. It names shorter waits too, because the cause may be among them."""
    if not stalls():
        return ""
    found, seconds = stalls(1 / 3), _now - min((wait.since for wait in list(_waits)), default=_now)
    more = f"; and {len(found) - _MOST_NAMED} more" if found[_MOST_NAMED:] else ""
    return f"stalled for {seconds:.0f} s: {'; '.join(found[:_MOST_NAMED])}{more}"


@contextlib.contextmanager
def running(limit: float = STALL_SECONDS) -> Iterator[None]:
    """Enter it on the event loop that is to be watched. A wait of `limit` seconds is a stall."""
    global _limit
    _limit = limit
    loop, thread, stopped = asyncio.get_running_loop(), threading.get_ident(), threading.Event()
    with Wait(lambda: f"the event loop is busy in {_position_of(thread)}") as turn:
        keeper = threading.Thread(target=_keep_time, args=(loop, turn, stopped), name="watchdog", daemon=True)
        keeper.start()
        try:
            yield
        finally:
            stopped.set()
            keeper.join()


def _keep_time(loop: asyncio.AbstractEventLoop, turn: Wait, stopped: threading.Event) -> None:
    global _now
    ticked, logged_at = time.monotonic(), None
    while not stopped.wait(_TICK_SECONDS):
        before, ticked = ticked, time.monotonic()
        _now += min(ticked - before, 4 * _TICK_SECONDS)
        loop.call_soon_threadsafe(turn.progress)
        line = report()
        if line and (logged_at is None or _now - logged_at >= _REPEAT_SECONDS):
            logged_at = _now
            logger.error("%s", line)
        elif not line and logged_at is not None:
            logged_at = None
            logger.info("the stall is over")


def _position_of(thread: int) -> str:
    frames = traceback.extract_stack(sys._current_frames()[thread], limit=_FRAMES_NAMED)
    return " < ".join(f"{each.name} ({Path(each.filename).name}:{each.lineno})" for each in reversed(frames))

"""How many requests are in flight, and whose turn is next.

Requests that change the cluster come first. Those that only report (Events, conditions, status) share a few slots,
and a single one while any of the others is in flight: they lag during a burst of binds, but never stop.
"""

import asyncio
from collections import deque

_URGENT = 96
# etcd commits writes that arrive together as one, so fewer than this cost it more for each.
_REPORTS_WHEN_IDLE = 52


class Pacing:
    def __init__(self) -> None:
        self._in_flight = {True: 0, False: 0}
        self._waiting: dict[bool, deque[asyncio.Future[None]]] = {True: deque(), False: deque()}
        self._most_urgent = _URGENT

    @property
    def is_changing(self) -> bool:
        return self._in_flight[True] > 0

    def start_no_more_changes(self) -> None:
        self._most_urgent = 0

    def _has_free_slot(self, urgent: bool) -> bool:
        limit = self._most_urgent if urgent else 1 if self._in_flight[True] else _REPORTS_WHEN_IDLE
        return self._in_flight[urgent] < limit

    async def acquire(self, urgent: bool) -> None:
        if self._has_free_slot(urgent) and not self._waiting[urgent]:
            self._in_flight[urgent] += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[urgent].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(urgent)
            raise

    def release(self, urgent: bool) -> None:
        self._in_flight[urgent] -= 1
        for kind, waiting in self._waiting.items():
            while waiting and self._has_free_slot(kind):
                turn = waiting.popleft()
                if not turn.cancelled():
                    self._in_flight[kind] += 1
                    turn.set_result(None)

"""The clock of a rerun: facts waiting for the next entry, and what is due later."""

import heapq
from collections.abc import Callable

from deadreckon.history.whatif.workload import LIST_VERSION
from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.entry import Fact


class Agenda:
    def __init__(self) -> None:
        self.now = 0
        self.facts: list[Fact] = []
        self._due: list[tuple[int, int, Callable[[], None]]] = []
        self._serial = LIST_VERSION

    def tell(self, event_type: str, data: Json) -> None:
        self.facts.append({"type": event_type, "data": data})

    def show(self, event_type: str, found: Json) -> Json:
        """Tell of a Kubernetes object, at a version above every earlier one."""
        self.tell(event_type, shown := {**found, "version": self.serial()})
        return shown

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    def after(self, delay: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._due, (self.now + delay, self.serial(), action))

    def next_due(self) -> int | None:
        return self._due[0][0] if self._due else None

    def advance(self, time: int) -> None:
        self.now = max(self.now, time)
        while self._due and self._due[0][0] <= self.now:
            heapq.heappop(self._due)[2]()

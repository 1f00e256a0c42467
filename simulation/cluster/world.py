"""What the simulated controllers share: the store, one seeded source of chance, and timers.

They are plain callbacks on the running asyncio loop, never tasks, so there is nothing to wait for at the end:
after `close`, a timer that is still set does nothing.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextvars import Context
from random import Random
from typing import TypeVarTuple

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.server import Server
from deadreckon.simulation.cluster.store import ObjectStore

Arguments = TypeVarTuple("Arguments")


def fire(signal: asyncio.Future[None]) -> None:
    if not signal.done():
        signal.set_result(None)


class World:
    def __init__(self, seed: int, now: Callable[[], int], publish: Callable[[Json], None]) -> None:
        """`publish` takes the events of producers outside Kubernetes: rooms, the matchmaker and check runners."""
        self.random = Random(f"world {seed}")
        self.now = now
        self.store = ObjectStore(now)
        self.server = Server(self.store)
        # The longest that a kubelet or a controller takes to react, in seconds.
        self.lag = 1.0
        # The chance that a VM fails to start, or a room hangs.
        self.mishaps = 0.0
        self.tally: Counter[str] = Counter()
        self._publish = publish
        self._loop = asyncio.get_running_loop()
        self._closed = False
        # Its own: the cluster goes on when the client whose request set a timer does not.
        self._context = Context()

    def report(self, event_type: str, **data: object) -> None:
        self._publish({"type": event_type, "data": data})

    def chance(self, probability: float) -> bool:
        return probability > 0 and self.random.random() < probability

    def later(self, seconds: float, action: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        self._loop.call_later(seconds, self._act, action, arguments, context=self._context)

    def _act(self, action: Callable[..., object], arguments: tuple[object, ...]) -> None:
        if not self._closed:
            action(*arguments)

    def signal(self) -> asyncio.Future[None]:
        """For one waiter, to be passed to `fire`. Cheaper than an Event."""
        return self._loop.create_future()

    def soon(self, action: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        self.later(self.random.uniform(0.05, 1) * self.lag, action, *arguments)

    def close(self) -> None:
        self._closed = True

"""`vm.stop` where the kubelet runs the VM. Nobody sees it end, so it counts as stopped after its grace period."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial

from deadreckon.cluster.outbox import Outbox
from deadreckon.schemas.concerns.launches import VmStop

_MOST_STOPPING = 100_000


class VmStops:
    def __init__(self, outbox: Outbox, start: Callable[[Coroutine[None, None, None]], object], margin: float) -> None:
        """`start` runs a coroutine in the background. `margin` is the seconds to wait beyond the grace period."""
        self._outbox = outbox
        self._start = start
        self._margin = margin
        self._stopping: set[str] = set()

    def expect(self, stop: VmStop) -> None:
        """The command is done at once, since the model repeats it until it is answered."""
        if not stop.launcher and stop.uid not in self._stopping and len(self._stopping) < _MOST_STOPPING:
            self._stopping.add(stop.uid)
            self._start(self._answer(stop))

    async def _answer(self, stop: VmStop) -> None:
        # From now, not from the command's time: clocks that disagree must not shorten the wait.
        await asyncio.sleep(stop.grace_seconds + self._margin)
        stopped = {"type": "vm.stopped", "data": {"uid": stop.uid, "reason": "its grace period is over"}}
        await self._outbox.put([stopped], partial(self._stopping.discard, stop.uid))

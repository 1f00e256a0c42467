"""One shared resource per cluster, opened on first use and closed when idle.

Each lives in a task of its own, so a request that gives up waiting does not abort the opening for the others.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from deadreckon.console.http.bodies import HttpError

T = TypeVar("T")

MAX_CLUSTERS = 128
_IDLE_SECONDS = 60


@dataclass
class _Slot(Generic[T]):
    opened: asyncio.Future[T]
    users: int = 0
    last_used: float = 0

    async def __aenter__(self) -> T:
        self.users += 1
        try:
            return self.opened.result() if self.opened.done() else await asyncio.shield(self.opened)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.users -= 1
        self.last_used = time.monotonic()


class Pool(Generic[T]):
    def __init__(self, open_for: Callable[[str], contextlib.AbstractAsyncContextManager[T]]) -> None:
        self._open_for = open_for
        self._slots: dict[str, _Slot[T]] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    def use(self, cluster: str) -> contextlib.AbstractAsyncContextManager[T, None]:
        return self._slots.get(cluster) or self._open(cluster)

    async def aclose(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    def _open(self, cluster: str) -> _Slot[T]:
        if len(self._slots) >= MAX_CLUSTERS:
            raise HttpError(429, f"this server already writes to {MAX_CLUSTERS} clusters, which is its limit")
        slot = self._slots[cluster] = _Slot(asyncio.get_running_loop().create_future())
        keeper = asyncio.create_task(self._keep(cluster, slot))
        self._keepers.add(keeper)
        keeper.add_done_callback(self._keepers.discard)
        return slot

    async def _keep(self, cluster: str, slot: _Slot[T]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                slot.opened.set_result(await stack.enter_async_context(self._open_for(cluster)))
                while slot.users or time.monotonic() - slot.last_used < _IDLE_SECONDS:
                    await asyncio.sleep(_IDLE_SECONDS / 4)
            except Exception as error:
                slot.opened.set_exception(error)
                # Marks it as seen, in case every request has left.
                slot.opened.exception()
            finally:
                del self._slots[cluster]

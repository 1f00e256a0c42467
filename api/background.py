"""An event loop in a thread of its own, so that a blocking call works whether or not its caller runs a loop."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from deadreckon.api.errors import DeadreckonError

T = TypeVar("T")

_CLEAN_UP_SECONDS = 30


class BackgroundLoop:
    """It runs from `enter` until `close`."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    def enter(self, resource: contextlib.AbstractAsyncContextManager[object]) -> None:
        """Start the loop, and keep `resource` open in it."""
        if self._loop:
            raise DeadreckonError("it is open already")
        self._loop = loop = asyncio.new_event_loop()
        self._closing, self._stack = asyncio.Event(), contextlib.AsyncExitStack()
        self._thread = threading.Thread(target=self._serve, args=(loop,), name="deadreckon", daemon=True)
        self._thread.start()
        try:
            self.run(self._stack.enter_async_context(resource))
        except BaseException:
            self.close()
            raise

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop is None:
            work.close()
            raise DeadreckonError("it is not open; use it inside its `with` block")
        return asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)

    async def _tracked(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await work

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """The work must have a deadline of its own. Ctrl-C cancels it."""
        running = self.start(work)
        try:
            return running.result()
        finally:
            running.cancel()

    def close(self) -> None:
        """Closes the resource, then cancels what still runs."""
        if loop := self._loop:
            closed, self._loop = asyncio.run_coroutine_threadsafe(self._wind_up(), loop), None
            try:
                closed.result(_CLEAN_UP_SECONDS)
            finally:
                loop.call_soon_threadsafe(self._closing.set)
                self._thread.join(_CLEAN_UP_SECONDS)

    async def _wind_up(self) -> None:
        try:
            await self._stack.aclose()
        finally:
            # Once each, and before the loop cancels everything: their clean-up needs the clients' own tasks.
            for task in self._tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._closing.wait())


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, but also from inside a running loop."""
    with contextlib.closing(BackgroundLoop()) as loop:
        loop.enter(contextlib.nullcontext())
        return loop.run(work)

"""An asyncio event loop in virtual time, on which a process can be frozen or killed between any two callbacks.

Nothing here sleeps or touches the operating system: when no callback is ready, time jumps to the next timer.
Every callback belongs to the `Process` named in its context. A frozen process's callbacks are set aside, as under
SIGSTOP. A killed process is one that never thaws, so none of its `finally` blocks runs, as under SIGKILL. All tasks
are unwound when the run ends.
"""

import asyncio
import contextlib
import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

# Callbacks without time passing. Real code that ran this many would be spinning.
_MOST_CALLBACKS_AT_ONE_TIME = 200_000
_UNWINDING_ROUNDS = 5


class Stuck(RuntimeError):
    """The run cannot reach its end: it spins, or waits for something that nobody will do."""


class Process:
    def __init__(self, name: str) -> None:
        self.name = name
        self.frozen = False
        self.killed = False
        self.set_aside: list[_Callback] = []


_PROCESS: ContextVar[Process | None] = ContextVar("process", default=None)


def current_process() -> Process | None:
    return _PROCESS.get()


class _Callback:
    """Stands in for both asyncio.Handle and asyncio.TimerHandle."""

    __slots__ = ("arguments", "context", "due", "function")

    def __init__(self, function: Callable[..., object], arguments: Any, context: Context | None, due: float) -> None:
        self.function: Callable[..., object] | None = function
        self.arguments = arguments
        self.context = copy_context() if context is None else context
        self.due = due

    def cancel(self) -> None:
        self.function = None

    def cancelled(self) -> bool:
        return self.function is None

    def when(self) -> float:
        return self.due


class _Task(asyncio.Task[Any]):
    """Hashed by creation order, because asyncio keeps tasks in sets and addresses differ from run to run."""

    def __init__(self, number: int, coroutine: Any, **options: Any) -> None:
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._number


class _Loop:
    """The part of asyncio.AbstractEventLoop that tasks, futures and timeouts use."""

    def __init__(self) -> None:
        self._time = 0.0
        self._ready: deque[_Callback] = deque()
        self._timers: list[tuple[float, int, _Callback]] = []
        self._serial = 0
        # Held so that the garbage collector never unwinds a killed process at a moment of its own choosing.
        self._tasks: dict[int, _Task] = {}

    def time(self) -> float:
        return self._time

    def call_soon(self, function: Callable[..., object], *arguments: Any, context: Context | None = None) -> _Callback:
        callback = _Callback(function, arguments, context, self._time)
        self._ready.append(callback)
        return callback

    def call_at(
        self, when: float, function: Callable[..., object], *arguments: Any, context: Context | None = None
    ) -> _Callback:
        callback = _Callback(function, arguments, context, when)
        self._serial += 1
        heapq.heappush(self._timers, (when, self._serial, callback))
        return callback

    def call_later(
        self, delay: float, function: Callable[..., object], *arguments: Any, context: Context | None = None
    ) -> _Callback:
        # Not by way of `call_at`: every sleep comes here.
        callback = _Callback(function, arguments, context, self._time + delay)
        self._serial += 1
        heapq.heappush(self._timers, (callback.due, self._serial, callback))
        return callback

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)  # type: ignore[arg-type]

    def create_task(self, coroutine: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:
        self._serial += 1
        task = self._tasks[self._serial] = _Task(self._serial, coroutine, loop=self, **options)
        return task

    # Returns False. Every future asks, and a built-in answers fastest.
    get_debug = bool

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Only the garbage collector calls this, about tasks whose fate the run has already judged."""


class VirtualLoop(_Loop):
    def __init__(self) -> None:
        super().__init__()
        self._processes: list[Process] = []

    def spawn(self, process: Process, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine`, and every task and timer that it starts, as `process`."""
        self._processes.append(process)
        context = Context()
        context.run(_PROCESS.set, process)
        return self.create_task(coroutine, context=context)

    def freeze(self, process: Process) -> None:
        process.frozen = True

    def thaw(self, process: Process) -> None:
        if not process.killed:
            process.frozen = False
            self._ready.extend(process.set_aside)
            process.set_aside.clear()

    def kill(self, process: Process) -> None:
        process.frozen = process.killed = True

    def run(self, coroutine: Coroutine[Any, Any, None], until: Callable[[], bool] = lambda: False) -> None:
        """Run until `coroutine` ends or `until` holds. An exception in a plain callback ends the run too."""
        asyncio._set_running_loop(self)  # type: ignore[arg-type]
        try:
            main = self.create_task(coroutine, context=Context())
            self._run_ready()
            while not main.done() and not until():
                self._advance()
                self._run_ready()
            if main.done():
                main.result()
        finally:
            self._unwind()
            asyncio._set_running_loop(None)

    def _run_ready(self) -> None:
        ready = self._ready
        for _ in range(_MOST_CALLBACKS_AT_ONE_TIME):
            if not ready:
                return
            callback = ready.popleft()
            if callback.function is None:
                continue
            process = callback.context.get(_PROCESS)
            if process is not None and process.frozen:
                process.set_aside.append(callback)
            else:
                callback.context.run(callback.function, *callback.arguments)
        raise Stuck(f"{process.name if process else 'the cluster'} spins without letting time pass")

    def _advance(self) -> None:
        timers = self._timers
        while timers:
            when, _, callback = heapq.heappop(timers)
            if callback.function is not None:
                if when > self._time:
                    self._time = when
                self._ready.append(callback)
                return
        raise Stuck("everything waits, and no timer is set")

    def _unwind(self) -> None:
        """Cancel every task now, so that none runs its clean-up during a later run. Time does not pass."""
        for process in self._processes:
            process.killed = False
            self.thaw(process)
        for _ in range(_UNWINDING_ROUNDS):
            self._tasks = {number: task for number, task in self._tasks.items() if not task.done()}
            for task in self._tasks.values():
                task.cancel()
            with contextlib.suppress(Stuck):
                self._run_ready()
        self._timers.clear()

"""Trying a call again, with pauses that grow.

Pauses have no jitter and pass on the running event loop, and attempts are counted, never timed. So the simulation can
run this in virtual time, and a seed repeats.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import tenacity
from tenacity import TryAgain

__all__ = ["Errors", "Retry", "TryAgain"]

T = TypeVar("T")

Errors = tuple[type[Exception], ...]


@dataclass(frozen=True, slots=True)
class Retry:
    """A policy. It holds no state, so any number of tasks may share one."""

    # What is worth another attempt. A call can also ask for one by raising TryAgain.
    on: Errors = ()
    # In seconds.
    first_pause: float = 0.2
    longest_pause: float = 5
    growth: float = 2
    # None is for as long as it takes.
    attempts: int | None = None
    # Whether a failure uses up one of the attempts.
    counts: Callable[[Any], bool] = lambda error: True

    async def run(self, call: Callable[[], Awaitable[T]], on_failure: Callable[[Exception], None] | None = None) -> T:
        """Raises the last failure once the attempts are used up. `on_failure` hears of each, and may raise to stop."""
        # Binds and appends come through here, and setting tenacity up costs more than they do.
        try:
            return await call()
        except Exception as error:
            if not isinstance(error, (TryAgain, *self.on)):
                raise
            first_failure = error
        return await self._run_again(call, first_failure, on_failure)

    async def _run_again(
        self, call: Callable[[], Awaitable[T]], first_failure: Exception, on_failure: Callable[[Exception], None] | None
    ) -> T:
        pending, used = [first_failure], 0

        async def attempt() -> T:
            if pending:
                raise pending.pop()
            return await call()

        def exhausted(state: Any) -> bool:
            nonlocal used
            error = state.outcome.exception()
            if on_failure:
                on_failure(error)
            used += self.counts(error)
            return used == self.attempts

        retrying = tenacity.AsyncRetrying(
            sleep=asyncio.sleep,
            retry=tenacity.retry_if_exception_type(self.on),
            wait=tenacity.wait_exponential(self.first_pause, self.longest_pause, self.growth),
            stop=exhausted,
            reraise=True,
        )
        return await retrying(attempt)

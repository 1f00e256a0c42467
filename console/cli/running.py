"""Running asynchronous work from a command: until it ends, one part of it fails, or a signal comes.

SIGINT, SIGTERM and SIGHUP cancel the work, so that its `finally` and `async with` blocks clean up. A second signal,
or clean-up that takes too long, ends the process at once; nothing is lost that way, as after any crash.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

import uvloop

from deadreckon.console.cli.signals import stop_signals
from deadreckon.console.logs import configure_logs
from deadreckon.console.settings import read_settings
from deadreckon.streams import watchdog

log = logging.getLogger(__name__)

T = TypeVar("T")

CLEAN_UP_SECONDS = 25


def run(*roles: Coroutine[Any, Any, object]) -> None:
    """For long-lived roles: being told to stop is their normal end. The first to end or fail ends the others."""
    configure_logs()
    stall_seconds = read_settings().stall_seconds
    uvloop.run(_until_signalled(together(*roles), stall_seconds))


def finish(work: Coroutine[Any, Any, T]) -> T:
    """For a command that has a result. Ctrl-C raises KeyboardInterrupt, after clean-up."""
    configure_logs()
    return uvloop.run(work)


async def together(*roles: Awaitable[object]) -> None:
    """Wait for the first role to end, cancel the others and wait for them too, then raise the first failure."""
    tasks = [asyncio.ensure_future(role) for role in roles]
    first: set[asyncio.Future[object]] = set()
    try:
        first.update((await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0])
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            if task not in first and not task.cancelled() and (error := task.exception()):
                log.error("a role failed while stopping", exc_info=error)
    for ended in first:
        ended.result()


async def _until_signalled(work: Coroutine[Any, Any, None], stall_seconds: float) -> None:
    loop = asyncio.get_running_loop()
    task = asyncio.create_task(work)
    signalled = False

    def give_up(number: int) -> None:
        log.warning("stopping without finishing the clean-up")
        os._exit(128 + number)

    def stop(number: int) -> None:
        nonlocal signalled
        if signalled:
            give_up(number)
        signalled = True
        task.cancel()
        loop.call_later(CLEAN_UP_SECONDS, give_up, number)

    for number in stop_signals():
        loop.add_signal_handler(number, stop, number)
    with watchdog.running(stall_seconds):
        await asyncio.wait([task])
    if not (signalled and task.cancelled()):
        task.result()

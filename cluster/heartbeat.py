"""A role's heartbeats: one every ten seconds, and one at once when it recovers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from deadreckon.cluster import metrics
from deadreckon.cluster.client.api import wall_clock
from deadreckon.schemas.base import Json, format_time
from deadreckon.schemas.heartbeats import HEARTBEAT_SECONDS, LONGEST_PROBLEM, RoleName

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1


async def keep_beating(
    role: RoleName,
    send: Callable[[Sequence[Json]], Awaitable[None]],
    problem: Callable[[], str],
    *,
    is_on_duty: Callable[[], bool] = lambda: True,
    now: Callable[[], int] = wall_clock,
    node: str = "",
) -> None:
    """Until cancelled. `problem` says what keeps the role from its work, if anything. A standby sends nothing."""
    loop = asyncio.get_running_loop()
    metrics.HEALTHY.labels(role).set_function(lambda: not problem())
    # A role that is only starting has no problem to report.
    due, was_healthy, logged = loop.time() + HEARTBEAT_SECONDS, False, False
    while True:
        found = problem()
        if is_on_duty() and (loop.time() >= due or not (found or was_healthy)):
            if found and not logged:
                log.warning("the %s cannot do its work: %s", role, found)
            elif logged and not found:
                log.info("the %s is at work", role)
            due, was_healthy, logged = loop.time() + HEARTBEAT_SECONDS, not found, bool(found)
            data = {"sent": format_time(now()), "problem": found[:LONGEST_PROBLEM], "node": node}
            await send([{"type": f"{role}.heartbeat", "data": {key: value for key, value in data.items() if value}}])
            metrics.HEARTBEATS_SENT.labels(role).inc()
        await asyncio.sleep(_LOOK_SECONDS)

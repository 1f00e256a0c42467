"""The server's health pings, checked as Agones does: once a period, with failures counted until the next ping."""

import asyncio
import logging
import time

from deadreckon.cluster.sdk.room import LocalRoom, ServerState
from deadreckon.schemas.room_settings import HealthCheck

log = logging.getLogger(__name__)


class HealthMonitor:
    """The sidecar cannot see when the server's container starts, so it waits for a sign of that.

    A recovered match is no such sign: Agones' gRPC clients do not reopen the health stream that a restart broke.
    """

    def __init__(self, check: HealthCheck, room: LocalRoom) -> None:
        self._check = check
        self._room = room
        self._started = asyncio.Event()
        self._pinged_at = 0.0
        self._failures = 0
        room.listeners.append(self._room_changed)

    def _room_changed(self) -> None:
        if self._room.state == ServerState.READY:
            self.start()

    def start(self) -> None:
        if not self._started.is_set():
            self.ping()

    def ping(self) -> None:
        self._pinged_at, self._failures = time.monotonic(), 0
        self._started.set()

    async def run(self) -> None:
        check = self._check
        if check.disabled:
            return
        await self._started.wait()
        await asyncio.sleep(check.initial_delay_seconds)
        while True:
            self._failures += time.monotonic() - self._pinged_at > check.period_seconds
            if self._failures >= check.failure_threshold:
                break
            await asyncio.sleep(check.period_seconds)
        if self._room.state != ServerState.SHUTDOWN:
            log.error("no health ping for %.0f s; ending the room", time.monotonic() - self._pinged_at)
            self._room.enter(ServerState.UNHEALTHY)

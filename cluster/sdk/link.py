"""The sidecar's link to the control plane: it follows the room's status, and sends its reports.

A report is the room's whole state, and one is in flight at a time. After an outage only the newest is sent: a `ready`
that was overtaken meanwhile would offer a room that has a match.
"""

import asyncio
import contextlib
import logging
import random
import time

import aiohttp
import orjson

from deadreckon.cluster.sdk.environment import SidecarEnvironment
from deadreckon.cluster.sdk.room import LocalRoom, now
from deadreckon.schemas.base import Json

log = logging.getLogger(__name__)

_LONGEST_HEARTBEAT_SECONDS = 30.0
# Between two reports that differ only in their contents.
_PACE_SECONDS = 0.2
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 3.0
# The API answers a report within 5 s and a watch within 20 s, and then sends a line every 10 s.
_REPORT_TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=25)
_LONGEST_LINE_BYTES = 2**22


class LinkRefused(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


_FAILURES = (LinkRefused, aiohttp.ClientError, OSError, TimeoutError, ValueError)


class _Backoff:
    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._problem = ""
        self._seconds = _FIRST_PAUSE_SECONDS

    def succeeded(self) -> None:
        if self._problem:
            log.info("can %s again", self._activity)
        self._problem, self._seconds = "", _FIRST_PAUSE_SECONDS

    async def failed(self, error: Exception) -> None:
        # Other errors of aiohttp's quote the address, which holds the credential.
        is_plain = isinstance(error, LinkRefused | aiohttp.ClientConnectorError)
        if (problem := str(error) if is_plain else type(error).__name__) != self._problem:
            log.warning("cannot %s (%s); answering the server locally, and trying on", self._activity, problem)
        # At random, so that thousands of rooms do not come back together.
        await asyncio.sleep(self._seconds * random.uniform(0.5, 1))
        self._problem, self._seconds = problem, min(2 * self._seconds, _LONGEST_PAUSE_SECONDS)


class ControlPlaneLink:
    def __init__(self, session: aiohttp.ClientSession, environment: SidecarEnvironment, room: LocalRoom) -> None:
        self._session = session
        self._url = environment.room_url
        self._room = room
        silence = environment.setup.silence_seconds
        self._heartbeat_seconds = (
            min(silence / 4, _LONGEST_HEARTBEAT_SECONDS) if silence else _LONGEST_HEARTBEAT_SECONDS
        )
        self._changed = asyncio.Event()
        self._sent: Json | None = None
        self._sent_at = 0.0
        self._accepted_seen = 0
        self._sequence = 0
        room.listeners.append(self._changed.set)

    @property
    def is_flushed(self) -> bool:
        return self._room.report() == self._sent

    async def follow(self) -> None:
        backoff = _Backoff("watch the room")
        while True:
            try:
                await self._read_statuses(backoff)
                raise LinkRefused("the stream ended")
            except _FAILURES as error:
                await backoff.failed(error)

    async def _read_statuses(self, backoff: _Backoff) -> None:
        async with self._session.get(f"{self._url}/watch", timeout=_WATCH_TIMEOUT) as response:
            await _check(response)
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                if len(unfinished) > _LONGEST_LINE_BYTES:
                    raise LinkRefused("a status is too long")
                for status in map(orjson.loads, filter(None, lines)):
                    if status["state"] == "missing":
                        raise LinkRefused("the control plane does not know this room")
                    backoff.succeeded()
                    self._room.hear(status)

    async def keep_reporting(self) -> None:
        backoff = _Backoff("report")
        while True:
            report = await self._next_report()
            try:
                await self._send(report)
            except _FAILURES as error:
                # It may have been stored, so the next must be sent even if it equals the one before.
                self._sent = None
                await backoff.failed(error)
            else:
                backoff.succeeded()
                self._sent, self._sent_at = report, time.monotonic()

    async def _next_report(self) -> Json:
        while True:
            self._changed.clear()
            report, sent, seconds = self._room.report(), self._sent, None
            if report:
                if not sent or (report["status"], report["seen"]) != (sent["status"], sent["seen"]):
                    return report
                interval = self._heartbeat_seconds if report == sent else _PACE_SECONDS
                if (seconds := self._sent_at + interval - time.monotonic()) <= 0:
                    return report
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()

    async def _send(self, report: Json) -> None:
        try:
            await self._put(report)
            self._accepted_seen = report["seen"]
        except LinkRefused as refusal:
            if refusal.status not in (400, 413):
                raise
            log.error("the room's contents were refused (%s); reporting only its state", refusal)
            await self._put({"status": report["status"], "seen": self._accepted_seen})

    async def _put(self, report: Json) -> None:
        # From the clock, so that it also rises across a restart.
        self._sequence = max(self._sequence + 1, now())
        body = orjson.dumps(report | {"sequence": self._sequence})
        async with self._session.put(f"{self._url}/report", data=body, timeout=_REPORT_TIMEOUT) as response:
            await _check(response)
            await response.read()


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        answer = (await response.content.read(300)).decode(errors="replace")
        raise LinkRefused(f"HTTP {response.status}: {answer}", response.status)

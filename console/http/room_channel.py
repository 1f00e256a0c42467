"""A room's two-way channel, which the SDK sidecar uses: its whole report, and a stream of its status."""

import asyncio
import contextlib
import resource
from collections.abc import Iterator

import orjson
from aiohttp import web

from deadreckon.console.http.bodies import HttpError, json_response, read_json
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import (
    FAILURES,
    ROOM_SCOPE,
    SCOPE,
    SUCCESS,
    name_in,
    room_in,
    scoped,
    write_endpoint,
)
from deadreckon.console.http.watches import RoomWatch
from deadreckon.schemas.base import BadInput, quoted, validate
from deadreckon.schemas.room_events import RoomReported

REPORT = "/scheduler/{fleet}/rooms/{room}/report"
WATCH = "/scheduler/{fleet}/rooms/{room}/watch"

MAX_WATCHES = 20_000
MAX_WATCHES_OF_A_ROOM = 4
# An empty line keeps proxies from closing a quiet stream, and shows each end that the other has gone.
KEEP_ALIVE_SECONDS = 10.0
_SEND_SECONDS = 30
_REPORT_FIELDS = frozenset(field.alias for field in RoomReported.model_fields.values())


class RoomChannel:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster
        self._most_watches = _watches_allowed()
        self._watch_count = 0
        # By cluster and room, oldest first.
        self._streams: dict[tuple[str, ...], list[RoomWatch]] = {}

    async def report(self, request: web.Request) -> web.Response:
        body, room = await read_json(request), room_in(request)
        if not isinstance(body, dict):
            raise BadInput("", "the body should be an object")
        for field, value in body.items():
            if field not in _REPORT_FIELDS:
                raise BadInput("", f"{quoted(field)} is not a known field")
            if value != room.get(field, value):
                raise BadInput(field, f"is {quoted(value)} in the body but {quoted(room[field])} in the URL")
        report = validate(RoomReported, body | room).to_json()
        await self._gateway.write(name_in(request, "cluster", self._cluster), {"type": "room.reported", "data": report})
        return json_response(SUCCESS)

    async def watch(self, request: web.Request) -> web.StreamResponse:
        cluster, room = name_in(request, "cluster", self._cluster), room_in(request)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"})
        with self._counted():
            async with self._gateway.watch_room(cluster, **room) as watch:
                with self._displacing((cluster, *room.values()), watch):
                    await _stream(request, response, watch)
        return response

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        if self._watch_count >= self._most_watches:
            raise HttpError(429, f"{self._most_watches} watches are open already, which is this server's limit")
        self._watch_count += 1
        try:
            yield
        finally:
            self._watch_count -= 1

    @contextlib.contextmanager
    def _displacing(self, room: tuple[str, ...], watch: RoomWatch) -> Iterator[None]:
        """The oldest gives way, since it may be that of a sidecar which has died."""
        streams = self._streams.setdefault(room, [])
        streams.append(watch)
        for old in streams[:-MAX_WATCHES_OF_A_ROOM]:
            old.close()
        try:
            yield
        finally:
            streams.remove(watch)
            if not streams:
                del self._streams[room]


async def _stream(request: web.Request, response: web.StreamResponse, watch: RoomWatch) -> None:
    with contextlib.suppress(ConnectionError, TimeoutError):
        await response.prepare(request)
        while not watch.is_closed:
            status = watch.take()
            if status and status.shadow:
                return
            async with asyncio.timeout(_SEND_SECONDS):
                await response.write((orjson.dumps(status.data) if status else b"") + b"\n")
            await watch.wait(KEEP_ALIVE_SECONDS)
    response.force_close()


def _watches_allowed() -> int:
    """Half of the file descriptors are left for Kafka, the tables and other requests."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_WATCHES if hard == resource.RLIM_INFINITY else min(2 * MAX_WATCHES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            return soft // 2
    return wanted // 2


_REPORT = write_endpoint(
    "PUT", REPORT, RoomChannel, RoomChannel.report, "Report a room's status and contents: the data of `room.reported`."
)
_WATCH = write_endpoint(
    "GET",
    WATCH,
    RoomChannel,
    RoomChannel.watch,
    "Follow a room's status.",
    success="Lines of JSON, each the data of a `room.status`, starting with the present one. Skip empty lines.",
    answer=None,
    failures=FAILURES | {429: "Too many watches are open.", 504: "No worker gave the room's status in time."},
)
ENDPOINTS = [*scoped(_REPORT, SCOPE, ROOM_SCOPE), *scoped(_WATCH, SCOPE, ROOM_SCOPE)]

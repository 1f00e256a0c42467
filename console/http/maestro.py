"""Maestro's room protocol: the calls that a game server makes."""

import logging
from typing import Literal

from aiohttp import web
from pydantic import AliasChoices, ConfigDict, Field

from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.warning_log import WarningLog
from deadreckon.console.http.bodies import Accepted, HttpError, json_response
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
from deadreckon.schemas.base import BadInput, Int64, Json, Name, Schema, field_path, validate
from deadreckon.schemas.fleet_commands import PlayerPort
from deadreckon.schemas.maestro import CallMetadata, MaestroReport, PlayerEventName
from deadreckon.schemas.room_contents import ClosedSchema
from deadreckon.schemas.room_events import RoomAnnounced

log = logging.getLogger(__name__)

ROOM = "/scheduler/{fleet}/rooms/{room}"
PING = f"{ROOM}/ping"

_MOST_NAMED = 5
_BINDING_SECONDS = 5


class Ping(Schema):
    """A fault in any other field than `status` and `timestamp` costs only that field, and the answer names it."""

    model_config = ConfigDict(extra="allow")

    status: Literal["pending", "ready", "occupied", "terminating", "terminated"]
    timestamp: Int64 | None = Field(None, description="Orders one room's reports. A string of digits will do.")
    metadata: object = Field(None, description="An object, for the fleet's forwarders.")
    running_matches: object = Field(
        None, validation_alias=AliasChoices("runningMatches", "running_matches"), description="A whole number."
    )


class RoomEventBody(ClosedSchema):
    event: Name
    timestamp: Int64 | None = None
    metadata: CallMetadata | None = None


class PlayerEventBody(RoomEventBody):
    event: PlayerEventName
    metadata: CallMetadata = Field(description="Has `playerId`, a string.")


class Noted(Accepted):
    message: str = Field("", description="What was left out, if anything.")


class RoomAddressBody(Schema):
    host: str
    ports: list[PlayerPort]
    ipv6_label: Literal[""] = Field(description="Empty, as Maestro's is.")


class MaestroRooms:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster
        self._warnings = WarningLog(log, wall_clock)

    async def ping(self, request: web.Request, ping: Ping) -> web.Response:
        return await self._report(request, ping, "ping")

    async def status(self, request: web.Request, ping: Ping) -> web.Response:
        return await self._report(request, ping, "status")

    async def _report(self, request: web.Request, ping: Ping, call: str) -> web.Response:
        room = room_in(request)
        details, faults = _details_of(ping)
        # The client says `pending` until its server first gives a status.
        status = "starting" if ping.status == "pending" else ping.status
        report: Json = {**room, "status": status, "maestro": {"call": call, **details}}
        # In Maestro's protobuf, a timestamp that is left out is 0.
        if ping.timestamp:
            report["sequence"] = ping.timestamp
        await self._write(request, "room.reported", report)
        if not faults:
            return json_response(SUCCESS)
        message = f"the status is stored, but the rest is not whole: {'; '.join(faults[:_MOST_NAMED])}"
        # The client shows no body of a call that succeeds.
        self._warnings.warn(room["fleet"], f"a {call} of room {room['namespace']}/{room['room']}: {message}")
        return json_response({**SUCCESS, "message": message})

    async def room_event(self, request: web.Request, body: RoomEventBody) -> web.Response:
        return await self._announce(request, body.to_json())

    async def player_event(self, request: web.Request, body: PlayerEventBody) -> web.Response:
        player = body.metadata.get("playerId")
        if not isinstance(player, str) or not 0 < len(player) <= 256:
            raise BadInput("metadata.playerId", "should be a string of 1 to 256 characters")
        return await self._announce(request, {**body.to_json(), "player": player})

    async def _announce(self, request: web.Request, data: Json) -> web.Response:
        await self._write(request, "room.announced", validate(RoomAnnounced, room_in(request) | data).to_json())
        return json_response({**SUCCESS, "message": ""})

    async def address(self, request: web.Request) -> web.Response:
        async with self._gateway.watch_room(name_in(request, "cluster", self._cluster), **room_in(request)) as watch:
            command = watch.take()
            assert command
            if command.data["state"] != "missing" and not command.data["host"]:
                # A server asks once, as it starts, which can be before we see its pod bound.
                await watch.wait(_BINDING_SECONDS)
            status = (watch.take() or command).data
        if status["state"] == "missing":
            raise HttpError(404, "this cluster, namespace and fleet have no such room")
        if not status["host"]:
            raise HttpError(503, "the room is not yet known to be on a node")
        return json_response({"host": status["host"], "ports": status["ports"], "ipv6Label": ""})

    async def _write(self, request: web.Request, event_type: str, data: Json) -> None:
        await self._gateway.write(name_in(request, "cluster", self._cluster), {"type": event_type, "data": data})


def _details_of(ping: Ping) -> tuple[Json, list[str]]:
    """Those that are valid, and the faults. To refuse a whole report would leave a match unprotected."""
    details: Json = {}
    faults = [f"{field_path((name,))}: is not a known field" for name in ping.model_extra or ()]
    for name, value in (("metadata", ping.metadata), ("runningMatches", ping.running_matches)):
        try:
            if value:
                details[name] = validate(MaestroReport, {name: value}).to_json()[name]
        except BadInput as error:
            faults.append(str(error))
    return details, faults


_CALLS = [
    write_endpoint("PUT", PING, MaestroRooms, MaestroRooms.ping, "Repeat a room's status.", body=Ping, answer=Noted),
    write_endpoint(
        "PUT", f"{ROOM}/status", MaestroRooms, MaestroRooms.status, "Change a room's status.", body=Ping, answer=Noted
    ),
    write_endpoint(
        "POST",
        f"{ROOM}/roomevent",
        MaestroRooms,
        MaestroRooms.room_event,
        "Tell the fleet's forwarders of an event in a room.",
        body=RoomEventBody,
        answer=Noted,
    ),
    write_endpoint(
        "POST",
        f"{ROOM}/playerevent",
        MaestroRooms,
        MaestroRooms.player_event,
        "Say that a player has joined or left.",
        body=PlayerEventBody,
        answer=Noted,
    ),
    write_endpoint(
        "GET",
        f"{ROOM}/address",
        MaestroRooms,
        MaestroRooms.address,
        "Where players reach a room.",
        success="Its host and ports.",
        answer=RoomAddressBody,
        failures=FAILURES | {404: "There is no such room.", 504: "No worker answered in time."},
    ),
]
ENDPOINTS = [endpoint for call in _CALLS for endpoint in scoped(call, SCOPE, ROOM_SCOPE)]

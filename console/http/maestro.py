"""Maestro's room protocol: the calls that a game server makes."""

from aiohttp import web

from deadreckon.console.http.bodies import HttpError, Ping, json_response
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import ROOM_SCOPE, SCOPE, SUCCESS, name_in, room_in, scoped, write_endpoint
from deadreckon.schemas.base import Json

PING = "/scheduler/{fleet}/rooms/{room}/ping"

_UNSUPPORTED = "/scheduler/{fleet}/rooms/{room}/{call:roomevent|playerevent|status|address}"


class MaestroRooms:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster

    async def ping(self, request: web.Request, ping: Ping) -> web.Response:
        report: Json = {**room_in(request), "status": ping.status}
        # In Maestro's protobuf, a timestamp that is left out is 0.
        if ping.timestamp:
            report["sequence"] = ping.timestamp
        await self._gateway.write(name_in(request, "cluster", self._cluster), {"type": "room.reported", "data": report})
        return json_response(SUCCESS)

    async def unsupported(self, request: web.Request) -> web.Response:
        call = request.match_info["call"]
        raise HttpError(501, f"Maestro's `{call}` call is not supported; only ping and allocate are")


_PING = write_endpoint("PUT", PING, MaestroRooms, MaestroRooms.ping, "Report a room's status.", body=Ping)
ENDPOINTS = [
    *scoped(_PING, SCOPE, ROOM_SCOPE),
    *scoped(Endpoint("*", _UNSUPPORTED, MaestroRooms, MaestroRooms.unsupported, summary=None), SCOPE, ROOM_SCOPE),
]

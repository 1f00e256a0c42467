"""The routes that write: check verdicts, and Maestro's room protocol."""

import re
import uuid

from aiohttp import web

from deadreckon.console.http.bodies import HttpError, Ping, json_response, read_body
from deadreckon.console.http.gateway import Gateway
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.concerns.permits import CheckReported

CHECKS = "/checks"
PING = "/scheduler/{fleet}/rooms/{room}/ping"
ALLOCATE = "/scheduler/{fleet}/rooms/allocate"
# A Maestro client knows only a base address, so the cluster, the namespace and a room's credential go in front.
SCOPE = "/clusters/{cluster}/namespaces/{namespace}"
ROOM_SCOPE = SCOPE + "/as/{credential}"

_UNSUPPORTED = "/scheduler/{fleet}/rooms/{room}/{call:roomevent|playerevent|status|address}"
_UNAVAILABLE = {
    "NoReadyRoom": (409, "no room is ready; ask again later, with a new Idempotency-Key"),
    "NoSuchFleet": (404, "this cluster and namespace have no such fleet"),
    "NotActing": (503, "the cluster is paused, in shadow mode, or not yet listed"),
}
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,255}")
_SUCCESS: Json = {"success": True}


class Writes:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.post(scope + ALLOCATE, self.allocate) for scope in ("", SCOPE)),
            *(web.put(scope + PING, self.ping) for scope in ("", SCOPE, ROOM_SCOPE)),
            *(web.post(scope + CHECKS, self.check) for scope in ("", SCOPE)),
            *(web.route("*", scope + _UNSUPPORTED, _unsupported) for scope in ("", SCOPE, ROOM_SCOPE)),
        ]

    async def check(self, request: web.Request) -> web.Response:
        report = await read_body(request, CheckReported)
        namespace = _name(request, "namespace", report.namespace)
        if "namespace" in report.model_fields_set and namespace != report.namespace:
            raise BadInput("namespace", f"is {quoted(report.namespace)} in the body but {quoted(namespace)} in the URL")
        event = {"type": "check.reported", "data": {**report.to_json(), "namespace": namespace}}
        await self._gateway.write(_name(request, "cluster", self._cluster), event)
        return json_response(_SUCCESS)

    async def ping(self, request: web.Request) -> web.Response:
        ping = await read_body(request, Ping)
        report: Json = {
            "namespace": _name(request, "namespace", "default"),
            "fleet": _name(request, "fleet"),
            "room": _name(request, "room"),
            "status": ping.status,
        }
        # In Maestro's protobuf, a timestamp that is left out is 0.
        if ping.timestamp:
            report["sequence"] = ping.timestamp
        await self._gateway.write(_name(request, "cluster", self._cluster), {"type": "room.reported", "data": report})
        return json_response(_SUCCESS)

    async def allocate(self, request: web.Request) -> web.Response:
        key = request.headers.get("Idempotency-Key")
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            raise BadInput("Idempotency-Key", "should be 1 to 255 printable ASCII characters")
        cluster, namespace = _name(request, "cluster", self._cluster), _name(request, "namespace", "default")
        answer = await self._gateway.allocate(cluster, namespace, _name(request, "fleet"), key or uuid.uuid4().hex)
        data = answer.data
        if answer.shadow:
            raise HttpError(503, "the cluster is in shadow mode, where no room is given out")
        if answer.type == "room.unavailable":
            status, meaning = _UNAVAILABLE.get(data["code"], (503, data["reason"]))
            raise HttpError(status, f"{data['code']}: {meaning}")
        return json_response(
            {"success": True, "roomId": data["room"], "host": data["host"], "ports": data["ports"], "message": ""}
        )


def _name(request: web.Request, part: str, default: str = "") -> str:
    """The path comes first, so a query cannot lead a room's credential out of its scope."""
    name = request.match_info.get(part) or request.query.get(part, default)
    if not name.isprintable() or not 0 < len(name) <= 253:
        raise BadInput(part, "should be 1 to 253 printable characters")
    return name


async def _unsupported(request: web.Request) -> web.Response:
    raise HttpError(501, f"Maestro's `{request.match_info['call']}` call is not supported; only ping and allocate are")

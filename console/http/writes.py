"""The routes that write: check verdicts, and Maestro's room protocol."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aiohttp import web

from deadreckon.console.http.bodies import Accepted, Allocated, HttpError, Ping, json_response
from deadreckon.console.http.endpoint import Endpoint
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

    async def check(self, request: web.Request, report: CheckReported) -> web.Response:
        namespace = _name(request, "namespace", report.namespace)
        if "namespace" in report.model_fields_set and namespace != report.namespace:
            raise BadInput("namespace", f"is {quoted(report.namespace)} in the body but {quoted(namespace)} in the URL")
        event = {"type": "check.reported", "data": {**report.to_json(), "namespace": namespace}}
        await self._gateway.write(_name(request, "cluster", self._cluster), event)
        return json_response(_SUCCESS)

    async def ping(self, request: web.Request, ping: Ping) -> web.Response:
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

    async def unsupported(self, request: web.Request) -> web.Response:
        call = request.match_info["call"]
        raise HttpError(501, f"Maestro's `{call}` call is not supported; only ping and allocate are")


def _name(request: web.Request, part: str, default: str = "") -> str:
    """The path comes first, so a query cannot lead a room's credential out of its scope."""
    name = request.match_info.get(part) or request.query.get(part, default)
    if not name.isprintable() or not 0 < len(name) <= 253:
        raise BadInput(part, "should be 1 to 253 printable characters")
    return name


_FAILURES = {
    400: "The request is invalid; the message names the field.",
    401: "The bearer token, or the room's credential, is missing or wrong.",
    403: "From a page of another origin, for a foreign Host, or beyond loopback with no token set.",
    413: "The body is too large.",
    429: "Too many writes are waiting.",
    503: "Kafka has not acknowledged the write.",
}
_ALLOCATION_FAILURES = _FAILURES | {
    404: "There is no such fleet.",
    409: "No room is ready. Ask again later, with a new Idempotency-Key.",
    503: "Kafka has not acknowledged the request, or the cluster is not acting.",
    504: "No worker decided in time. Ask again with the same Idempotency-Key.",
}
_MEANINGS = {
    "cluster": "Default: the server's own.",
    "namespace": "Default: `default`.",
    "fleet": "The fleet's name, which Maestro calls the scheduler.",
    "room": "The name of the room's pod.",
    "credential": "The room's own, as found in the address that it was given.",
    "Idempotency-Key": "The same key gets the same answer.",
}


def _scoped(endpoint: Endpoint, *scopes: str) -> Iterator[Endpoint]:
    """With the cluster and the namespace in the query, and then with each scope in front of the path."""
    yield replace(endpoint, parameters=(("cluster", "query"), ("namespace", "query"), *endpoint.parameters))
    for scope in scopes:
        yield replace(endpoint, path=scope + endpoint.path)


_write = partial(
    Endpoint, meanings=_MEANINGS, success="Kafka has acknowledged it.", answer=Accepted, failures=_FAILURES
)
_ALLOCATE = _write(
    "POST",
    ALLOCATE,
    Writes,
    Writes.allocate,
    "Allocate a ready room.",
    parameters=(("Idempotency-Key", "header"),),
    answer=Allocated,
    failures=_ALLOCATION_FAILURES,
)
ENDPOINTS = [
    *_scoped(_write("POST", CHECKS, Writes, Writes.check, "Report a check's verdict.", body=CheckReported), SCOPE),
    *_scoped(_ALLOCATE, SCOPE),
    *_scoped(_write("PUT", PING, Writes, Writes.ping, "Report a room's status.", body=Ping), SCOPE, ROOM_SCOPE),
    *_scoped(Endpoint("*", _UNSUPPORTED, Writes, Writes.unsupported, summary=None), SCOPE, ROOM_SCOPE),
]

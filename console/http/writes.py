"""The route that allocates a room."""

import re
import uuid

from aiohttp import web

from deadreckon.console.http.bodies import Allocated, HttpError, json_response
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import FAILURES, SCOPE, name_in, scoped, write_endpoint
from deadreckon.schemas.base import BadInput

ALLOCATE = "/scheduler/{fleet}/rooms/allocate"

_UNAVAILABLE = {
    "NoReadyRoom": (409, "no room is ready; ask again later, with a new Idempotency-Key"),
    "NoSuchFleet": (404, "this cluster and namespace have no such fleet"),
    "NotActing": (503, "the cluster is paused, in shadow mode, or not yet listed"),
}
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,255}")


class Writes:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster

    async def allocate(self, request: web.Request) -> web.Response:
        key = request.headers.get("Idempotency-Key")
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            raise BadInput("Idempotency-Key", "should be 1 to 255 printable ASCII characters")
        cluster, namespace = name_in(request, "cluster", self._cluster), name_in(request, "namespace", "default")
        answer = await self._gateway.allocate(cluster, namespace, name_in(request, "fleet"), key or uuid.uuid4().hex)
        data = answer.data
        if answer.shadow:
            raise HttpError(503, "the cluster is in shadow mode, where no room is given out")
        if answer.type == "room.unavailable":
            status, meaning = _UNAVAILABLE.get(data["code"], (503, data["reason"]))
            raise HttpError(status, f"{data['code']}: {meaning}")
        return json_response(
            {"success": True, "roomId": data["room"], "host": data["host"], "ports": data["ports"], "message": ""}
        )


_ALLOCATION_FAILURES = FAILURES | {
    404: "There is no such fleet.",
    409: "No room is ready. Ask again later, with a new Idempotency-Key.",
    503: "Kafka has not acknowledged the request, or the cluster is not acting.",
    504: "No worker decided in time. Ask again with the same Idempotency-Key.",
}
_ALLOCATE = write_endpoint(
    "POST",
    ALLOCATE,
    Writes,
    Writes.allocate,
    "Allocate a ready room.",
    parameters=(("Idempotency-Key", "header"),),
    answer=Allocated,
    failures=_ALLOCATION_FAILURES,
)
ENDPOINTS = list(scoped(_ALLOCATE, SCOPE))

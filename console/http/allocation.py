"""The routes that allocate: our own, and the REST call of Agones' allocator."""

import re
import uuid

from aiohttp import web

from deadreckon.console.http import agones_allocation as agones
from deadreckon.console.http.bodies import Allocated, AllocationBody, HttpError, json_response, read_body
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.scopes import FAILURES, SCOPE, name_in, scoped, write_endpoint
from deadreckon.schemas.base import BadInput, Json, quoted, validate
from deadreckon.schemas.room_contents import ANY_FLEET

ALLOCATE = "/scheduler/{fleet}/rooms/allocate"

_UNAVAILABLE = {
    "NoReadyRoom": (409, "no room is ready"),
    "NoSuchFleet": (404, "this cluster and namespace have no such fleet"),
    "NotActing": (503, "the cluster is paused, in shadow mode, or not yet listed"),
}
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,255}")
_OF_THE_ROOM = ("fleet", "node", "backfill", "labels", "annotations", "counters", "lists")


class Allocations:
    def __init__(self, gateway: Gateway, cluster: str) -> None:
        self._gateway = gateway
        self._cluster = cluster

    async def allocate(self, request: web.Request, body: AllocationBody | None) -> web.Response:
        wanted = body.to_json() if body else {}
        wanted["fleet"] = _agreed("fleet", wanted.get("fleet"), name_in(request, "fleet"), "the URL")
        room = await self._room_for(request, wanted)
        address = {"success": True, "roomId": room["room"], "host": room["host"], "ports": room["ports"], "message": ""}
        # A caller of an older release sends no body, and gets what it always got.
        return json_response(address | {field: room[field] for field in _OF_THE_ROOM if body and field in room})

    async def allocate_as_agones(self, request: web.Request) -> web.Response:
        try:
            body = await read_body(request, agones.AgonesAllocation)
            wanted = validate(AllocationBody, {"fleet": ANY_FLEET, **agones.request_of(body)})
            room = await self._room_for(request, wanted.to_json())
        except BadInput as error:
            return agones.failure(400, str(error))
        except HttpError as error:
            return agones.failure(error.status, str(error))
        return json_response(agones.response_of(room))

    async def _room_for(self, request: web.Request, wanted: Json) -> Json:
        key = request.headers.get("Idempotency-Key")
        if key is not None and not _IDEMPOTENCY_KEY.fullmatch(key):
            raise BadInput("Idempotency-Key", "should be 1 to 255 printable ASCII characters")
        namespace = name_in(request, "namespace", wanted.get("namespace", "default"))
        wanted["namespace"] = _agreed("namespace", wanted.get("namespace"), namespace, "the URL")
        key = key or wanted.get("request") or uuid.uuid4().hex
        wanted["request"] = _agreed("request", wanted.get("request"), key, "the header Idempotency-Key")
        answer = await self._gateway.allocate(name_in(request, "cluster", self._cluster), wanted)
        data = answer.data
        if answer.shadow:
            raise HttpError(503, "the cluster is in shadow mode, where no room is given out")
        if answer.type == "room.unavailable":
            status, meaning = _UNAVAILABLE.get(data["code"], (503, data["reason"]))
            advice = "; ask again later, with a new Idempotency-Key" if status == 409 else ""
            raise HttpError(status, f"{data['code']}: {data.get('message', meaning)}{advice}")
        return data


def _agreed(field: str, in_body: str | None, elsewhere: str, place: str) -> str:
    if in_body not in (None, elsewhere):
        raise BadInput(field, f"is {quoted(in_body)} in the body but {quoted(elsewhere)} in {place}")
    return elsewhere


_FAILURES = FAILURES | {
    503: "Kafka has not acknowledged the request, or the cluster is not acting.",
    504: "No worker decided in time. Ask again with the same Idempotency-Key.",
}
_NO_ROOM = "No room suits the request. Ask again later, with a new Idempotency-Key."
_ALLOCATE = write_endpoint(
    "POST",
    ALLOCATE,
    Allocations,
    Allocations.allocate,
    "Allocate a room, or seats in one.",
    parameters=(("Idempotency-Key", "header"),),
    body=AllocationBody,
    body_use="optional",
    answer=Allocated,
    failures=_FAILURES | {404: "There is no such fleet.", 409: _NO_ROOM},
)
_AS_AGONES = write_endpoint(
    "POST",
    agones.AGONES_ALLOCATE,
    Allocations,
    Allocations.allocate_as_agones,
    "Allocate as Agones' allocator service does.",
    parameters=(("Idempotency-Key", "header"),),
    body=agones.AgonesAllocation,
    body_use="read by handler",
    answer=agones.AgonesAllocated,
    failure=agones.AgonesFailure,
    failures=_FAILURES | {409: FAILURES[429], 429: _NO_ROOM},
)
ENDPOINTS = [*scoped(_ALLOCATE, SCOPE), *scoped(_AS_AGONES, SCOPE)]

"""What the HTTP API reads and answers. The OpenAPI document is made from these models."""

import asyncio
from typing import Literal, TypeVar

import orjson
from aiohttp import web
from pydantic import Field

from deadreckon.schemas.base import BadInput, Json, Name, Schema, validate
from deadreckon.schemas.fleet_commands import PlayerPort
from deadreckon.schemas.kinds.metadata import Time
from deadreckon.schemas.room_contents import ClosedSchema, RoomCounter, RoomList
from deadreckon.schemas.room_events import RoomCriteria
from deadreckon.streams.records import parse_json

S = TypeVar("S", bound=Schema)

MAX_BODY_BYTES = 256 * 2**10
_BODY_SECONDS = 10


class Accepted(Schema):
    success: Literal[True]


class AllocationBody(RoomCriteria, ClosedSchema):
    """A `room.requested`. What the URL or a header gives may be left out, and must otherwise agree."""

    namespace: Name | None = None
    fleet: Name | None = None
    request: Name | None = Field(None, description="In place of the header Idempotency-Key.")
    expires: Time | None = Field(None, description="To wait less than the server does.")


class Allocated(Accepted):
    """The optional fields come in answer to a request with a body."""

    room_id: str
    host: str
    ports: list[PlayerPort]
    message: str
    fleet: str | None = None
    node: str | None = None
    backfill: bool | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    counters: dict[str, RoomCounter] | None = None
    lists: dict[str, RoomList] | None = None


class Failed(Schema):
    success: Literal[False]
    message: str


class HttpError(Exception):
    """Ends a request with this status and a `Failed` body."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self) -> web.Response:
        response = json_response(
            {"success": False, "message": str(self).encode(errors="replace").decode()}, self.status
        )
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        return response


def json_response(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


async def read_body(request: web.Request, schema: type[S]) -> S:
    return validate(schema, await read_json(request))


async def read_optional_body(request: web.Request, schema: type[S]) -> S | None:
    body = await _read_bytes(request) if request.body_exists else b""
    # Some clients send null where they have no body.
    return None if body.strip() in (b"", b"null") else validate(schema, parse_json(body))


async def read_json(request: web.Request) -> object:
    """Whatever its Content-Type says: Maestro's own examples send JSON as a form."""
    if not (body := await _read_bytes(request)):
        raise BadInput("", "the body is empty; send a JSON object")
    return parse_json(body)


async def _read_bytes(request: web.Request) -> bytes:
    try:
        # A small body comes with its head, and then there is no wait to limit.
        if request.content.is_eof():
            return await request.read()
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise HttpError(413, f"the body is above the limit of {MAX_BODY_BYTES} bytes") from None
    except TimeoutError:
        raise HttpError(408, f"the body did not arrive within {_BODY_SECONDS} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise HttpError(400, "the body is cut short or badly encoded") from None

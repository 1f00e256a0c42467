"""What the HTTP API reads and answers. The OpenAPI document is made from these models."""

import asyncio
from typing import Literal, TypeVar

import orjson
from aiohttp import web

from deadreckon.schemas.base import BadInput, Json, Schema, validate
from deadreckon.schemas.concerns.fleets import PlayerPort
from deadreckon.streams.records import parse_json

S = TypeVar("S", bound=Schema)

MAX_BODY_BYTES = 256 * 2**10
_BODY_SECONDS = 10


class Accepted(Schema):
    success: Literal[True]


class Allocated(Accepted):
    room_id: str
    host: str
    ports: list[PlayerPort]
    message: str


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


async def read_json(request: web.Request) -> object:
    """Whatever its Content-Type says: Maestro's own examples send JSON as a form."""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise HttpError(413, f"the body is above the limit of {MAX_BODY_BYTES} bytes") from None
    except TimeoutError:
        raise HttpError(408, f"the body did not arrive within {_BODY_SECONDS} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise HttpError(400, "the body is cut short or badly encoded") from None
    if not body:
        raise BadInput("", "the body is empty; send a JSON object")
    return parse_json(body)

"""The route table. The server and the OpenAPI document are both made from it."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from deadreckon.console.http import allocation, checks, health, maestro, room_channel, state
from deadreckon.console.http.bodies import json_response
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.page import routes as page
from deadreckon.schemas.base import Json


@dataclass(frozen=True)
class Description:
    document: Callable[[], Json]

    async def describe(self, _: web.Request) -> web.Response:
        return json_response(self.document())


ROUTES = (
    *checks.ENDPOINTS,
    *allocation.ENDPOINTS,
    *maestro.ENDPOINTS,
    *room_channel.ENDPOINTS,
    *state.ENDPOINTS,
    *health.ENDPOINTS,
    Endpoint("GET", "/openapi.json", Description, Description.describe, "This document.", success="This document."),
    *page.ENDPOINTS,
)

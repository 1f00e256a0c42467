"""The HTTP API. It answers its probes at once, and connects to Kafka when the first write comes."""

import contextlib
from collections.abc import Callable, Iterable

from aiohttp import web

from deadreckon.console.http.bodies import json_response
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.listening import serve_routes
from deadreckon.console.http.openapi import openapi
from deadreckon.console.http.writes import Writes
from deadreckon.streams.connection import Connection


async def serve(
    listen: str,
    connection: Connection,
    cluster: str,
    *,
    routes: Iterable[web.AbstractRouteDef] = (),
    ready: Callable[[], bool] = lambda: True,
    on_listening: Callable[[str], object] | None = None,
) -> None:
    """Serve until cancelled. `cluster` is for requests that name none; `routes` are added behind the same guard."""
    async with contextlib.aclosing(Gateway(connection)) as gateway:
        ours = [*Writes(gateway, cluster).routes(), web.get("/openapi.json", _describe)]
        await serve_routes(listen, [*ours, *routes], ready=ready, on_listening=on_listening)


async def _describe(_: web.Request) -> web.Response:
    return json_response(openapi())

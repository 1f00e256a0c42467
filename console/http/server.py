"""The HTTP API. It answers its probes at once, and connects to Kafka when the first write comes."""

import contextlib
from collections.abc import Callable, Iterable

from deadreckon.console.http.allocation import Allocations
from deadreckon.console.http.checks import CheckWrites
from deadreckon.console.http.endpoint import bind
from deadreckon.console.http.gateway import Gateway
from deadreckon.console.http.listening import serve_routes
from deadreckon.console.http.maestro import MaestroRooms
from deadreckon.console.http.openapi import openapi
from deadreckon.console.http.room_channel import RoomChannel
from deadreckon.console.http.routes import ROUTES, Description
from deadreckon.streams.connection import Connection


async def serve(
    listen: str,
    connection: Connection,
    cluster: str,
    *,
    services: Iterable[object] = (),
    ready: Callable[[], bool] = lambda: True,
    on_listening: Callable[[str], object] | None = None,
) -> None:
    """Serve until cancelled. `cluster` is for requests that name none; `services` answer the other routes."""
    async with contextlib.aclosing(Gateway(connection)) as gateway:
        writers = (Allocations(gateway, cluster), MaestroRooms(gateway, cluster), RoomChannel(gateway, cluster))
        routes = bind(ROUTES, *writers, CheckWrites(gateway, cluster), Description(openapi), *services)
        await serve_routes(listen, routes, ready=ready, on_listening=on_listening)

"""A row of the route table, and how it is served."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from aiohttp import web

from deadreckon.console.http.bodies import Failed, read_body, read_optional_body
from deadreckon.schemas.base import Schema, validate


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    # Called with the server's instance of `service`, the request, and then the checked `query` and `body`, if any.
    service: type
    handler: Callable[..., Awaitable[web.StreamResponse]]
    # None leaves it out of the OpenAPI document.
    summary: str | None
    query: type[Schema] | None = None
    body: type[Schema] | None = None
    # An optional body that is absent comes as None. A handler that reads its own can word its own refusals.
    body_use: Literal["required", "optional", "read by handler"] = "required"
    # What the handler reads by itself, as (name, "query" or "header").
    parameters: tuple[tuple[str, str], ...] = ()
    # Meanings of the path's parts, and of `parameters`.
    meanings: Mapping[str, str] = field(default_factory=dict)
    # What a 200 means, and its body if that has a schema.
    success: str = "JSON."
    answer: type[Schema] | None = None
    # Each has a body of the schema `failure`.
    failures: Mapping[int, str] = field(default_factory=dict)
    failure: type[Schema] = Failed


def bind(endpoints: Iterable[Endpoint], *services: object) -> list[web.RouteDef]:
    """Those of the endpoints that one of these services answers."""
    return [
        web.route(endpoint.method, endpoint.path, partial(_handle, endpoint, service))
        for endpoint in endpoints
        for service in services
        if isinstance(service, endpoint.service)
    ]


async def _handle(endpoint: Endpoint, service: object, request: web.Request) -> web.StreamResponse:
    checked: list[Schema | None] = [validate(endpoint.query, dict(request.query))] if endpoint.query else []
    if endpoint.body and endpoint.body_use != "read by handler":
        read = read_optional_body if endpoint.body_use == "optional" else read_body
        checked.append(await read(request, endpoint.body))
    return await endpoint.handler(service, request, *checked)

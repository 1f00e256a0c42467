"""What the routes that write have in common: how a request names its cluster and namespace, and how it can fail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aiohttp import web

from deadreckon.console.http.bodies import Accepted
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.schemas.base import BadInput, Json

# A Maestro client knows only a base address, so the cluster, the namespace and a room's credential go in front.
SCOPE = "/clusters/{cluster}/namespaces/{namespace}"
ROOM_SCOPE = SCOPE + "/as/{credential}"

SUCCESS: Json = {"success": True}
FAILURES = {
    400: "The request is invalid; the message names the field.",
    401: "The bearer token, or the room's credential, is missing or wrong.",
    403: "From a page of another origin, for a foreign Host, or beyond loopback with no token set.",
    413: "The body is too large.",
    429: "Too many writes are waiting.",
    503: "Kafka has not acknowledged the write.",
}
MEANINGS = {
    "cluster": "Default: the server's own.",
    "namespace": "Default: `default`.",
    "fleet": "The fleet's name, which Maestro calls the scheduler.",
    "room": "The name of the room's pod.",
    "credential": "The room's own, as found in the address that it was given.",
    "Idempotency-Key": "The same key gets the same answer.",
}

write_endpoint = partial(
    Endpoint, meanings=MEANINGS, success="Kafka has acknowledged it.", answer=Accepted, failures=FAILURES
)


def name_in(request: web.Request, part: str, default: str = "") -> str:
    """The path comes first, so a query cannot lead a room's credential out of its scope."""
    name = request.match_info.get(part) or request.query.get(part, default)
    if not name.isprintable() or not 0 < len(name) <= 253:
        raise BadInput(part, "should be 1 to 253 printable characters")
    return name


def room_in(request: web.Request) -> dict[str, str]:
    """As the events about a room name it."""
    return {
        "namespace": name_in(request, "namespace", "default"),
        "fleet": name_in(request, "fleet"),
        "room": name_in(request, "room"),
    }


def scoped(endpoint: Endpoint, *scopes: str) -> Iterator[Endpoint]:
    """With the cluster and the namespace in the query, and then with each scope in front of the path."""
    yield replace(endpoint, parameters=(("cluster", "query"), ("namespace", "query"), *endpoint.parameters))
    for scope in scopes:
        yield replace(endpoint, path=scope + endpoint.path)

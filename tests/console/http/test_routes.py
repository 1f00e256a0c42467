from deadreckon.console.http.openapi import openapi
from deadreckon.console.http.routes import ROUTES

SCOPE = "/clusters/{cluster}/namespaces/{namespace}"
ROOMS = "/scheduler/{fleet}/rooms"
RELEASED = {
    *(("post", scope + path) for scope in ("", SCOPE) for path in ("/checks", f"{ROOMS}/allocate")),
    *(("put", scope + ROOMS + "/{room}/ping") for scope in ("", SCOPE, SCOPE + "/as/{credential}")),
    *(("get", path) for path in ("/", "/healthz", "/readyz", "/metrics", "/openapi.json")),
    *(("get", f"/page/{name}") for name in ("clusters", "state", "why", "search", "savings")),
}


def test_the_document_describes_every_released_route_and_omits_only_files():
    described = {(method, path) for path, item in openapi()["paths"].items() for method in item}
    assert described >= RELEASED
    omitted = [route.path for route in ROUTES if (route.method.lower(), route.path) not in described]
    assert [path for path in omitted if not path.startswith("/static/")] == []


def test_no_route_is_in_the_table_twice():
    assert len({(route.method, route.path) for route in ROUTES}) == len(ROUTES)

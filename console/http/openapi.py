"""The OpenAPI document, made from the routes' paths and the models of their bodies."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

from pydantic.json_schema import models_json_schema

from deadreckon.console.http import writes
from deadreckon.console.http.bodies import Accepted, Allocated, Failed, Ping
from deadreckon.console.page.questions import page_paths
from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.concerns.permits import CheckReported

_FAILURES = {
    400: "The request is invalid; the message names the field.",
    401: "The bearer token, or the room's credential, is missing or wrong.",
    403: "From a page of another origin, for a foreign Host, or beyond loopback with no token set.",
    413: "The body is too large.",
    429: "Too many writes are waiting.",
    503: "Kafka has not acknowledged the write.",
}
_ALLOCATION_FAILURES = {
    404: "There is no such fleet.",
    409: "No room is ready. Ask again later, with a new Idempotency-Key.",
    503: "Kafka has not acknowledged the request, or the cluster is not acting.",
    504: "No worker decided in time. Ask again with the same Idempotency-Key.",
}
_PARAMETERS = {
    "cluster": "Default: the server's own.",
    "namespace": "Default: `default`.",
    "fleet": "The fleet's name, which Maestro calls the scheduler.",
    "room": "The name of the room's pod.",
    "credential": "The room's own, as found in the address that it was given.",
    "Idempotency-Key": "The same key gets the same answer.",
}
_READS = {
    "/healthz": "The process runs.",
    "/readyz": "The process is ready; 503 if it is not.",
    "/metrics": "Prometheus metrics.",
    "/openapi.json": "This document.",
}


@cache
def openapi() -> Json:
    models = [(model, "validation") for model in (CheckReported, Ping, Accepted, Allocated, Failed)]
    _, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    paths: Json = {}
    for scope in ("", writes.SCOPE):
        paths |= _write("post", scope, writes.CHECKS, "Report a check's verdict.", CheckReported, Accepted)
        paths |= _write("post", scope, writes.ALLOCATE, "Allocate a ready room.", None, Allocated, _ALLOCATION_FAILURES)
        paths[scope + writes.ALLOCATE]["post"]["parameters"].append(_parameter("Idempotency-Key", "header"))
    for scope in ("", writes.SCOPE, writes.ROOM_SCOPE):
        paths |= _write("put", scope, writes.PING, "Report a room's status.", Ping, Accepted)
    for path, summary in _READS.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "deadreckon", "version": version("deadreckon")},
        "paths": paths | page_paths(),
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _write(
    method: str,
    scope: str,
    path: str,
    summary: str,
    body: type[Schema] | None,
    answer: type[Schema],
    failures: Mapping[int, str] | None = None,
) -> Json:
    parameters = [_parameter(name, "path") for name in re.findall(r"{(\w+)}", scope + path)]
    if not scope:
        parameters += [_parameter("cluster", "query"), _parameter("namespace", "query")]
    responses = {"200": {"description": "Kafka has acknowledged it.", **_content(answer)}}
    for status, meaning in sorted({**_FAILURES, **(failures or {})}.items()):
        responses[str(status)] = {"description": meaning, **_content(Failed)}
    operation = {"summary": summary, "parameters": parameters, "responses": responses, "security": [{"token": []}, {}]}
    return {scope + path: {method: operation | ({"requestBody": {"required": True, **_content(body)}} if body else {})}}


def _parameter(name: str, place: str) -> Json:
    described = {"name": name, "in": place, "description": _PARAMETERS[name]}
    return {**described, "required": place == "path", "schema": {"type": "string"}}


def _content(model: type[Schema]) -> Json:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}}

"""The OpenAPI document, made from the route table."""

import re
from functools import cache
from importlib.metadata import version

from pydantic.json_schema import models_json_schema

from deadreckon.console.http.access import is_always_open
from deadreckon.console.http.endpoint import Endpoint
from deadreckon.console.http.routes import ROUTES
from deadreckon.schemas.base import Json, Schema


@cache
def openapi() -> Json:
    described = [endpoint for endpoint in ROUTES if endpoint.summary]
    models = dict.fromkeys(model for each in described for model in (each.body, each.answer, each.failure) if model)
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    paths: Json = {}
    for endpoint in described:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint)
    return {
        "openapi": "3.1.0",
        "info": {"title": "deadreckon", "version": version("deadreckon")},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(endpoint: Endpoint) -> Json:
    responses = {"200": {"description": endpoint.success, **(_content(endpoint.answer) if endpoint.answer else {})}}
    for status, meaning in sorted(endpoint.failures.items()):
        responses[str(status)] = {"description": meaning, **_content(endpoint.failure)}
    operation: Json = {"summary": endpoint.summary, "parameters": _parameters(endpoint), "responses": responses}
    if not is_always_open(endpoint.path):
        operation["security"] = [{"token": []}, {}]
    if endpoint.body:
        operation["requestBody"] = {"required": endpoint.body_use != "optional", **_content(endpoint.body)}
    return operation


def _parameters(endpoint: Endpoint) -> list[Json]:
    in_path = [(name, "path") for name in re.findall(r"{(\w+)}", endpoint.path)]
    parameters = [
        _parameter(name, place, place == "path", {"type": "string"}) | {"description": endpoint.meanings[name]}
        for name, place in (*in_path, *endpoint.parameters)
    ]
    if endpoint.query:
        query = endpoint.query.model_json_schema()
        required = query.get("required", ())
        parameters += [_parameter(name, "query", name in required, each) for name, each in query["properties"].items()]
    return parameters


def _parameter(name: str, place: str, required: bool, schema: Json) -> Json:
    return {"name": name, "in": place, "required": required, "schema": schema}


def _content(model: type[Schema]) -> Json:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}}

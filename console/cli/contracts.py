"""JSON Schema of events, commands, the policy and rows, and AsyncAPI for the topics, all made from the models."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import COMMAND_TYPES
from deadreckon.schemas.events import EVENTS, INPUT_TOPICS, LISTED_KINDS, topic_of
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.stored.entry import Fact
from deadreckon.schemas.stored.rows import ROWS
from deadreckon.schemas.stored.versions import FORMAT, OLDEST_FORMAT

_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_DEFS = "#/$defs/{model}"
_TEXT = {"type": "string"}
_TIME = {"type": "string", "format": "date-time"}
_CLUSTER = {"type": "string", "minLength": 1, "maxLength": 253, "description": "Also the record's key."}
_FORMATS = {"type": "integer", "minimum": OLDEST_FORMAT, "maximum": FORMAT}
_COMPLETE = ["specversion", "id", "source", "type", "time", "cluster", "data"]


def events_schema() -> Json:
    events, _, definitions = _messages(_DEFS, commands=False)
    return {**_DRAFT, "title": "A deadreckon event", "oneOf": list(events.values()), "$defs": definitions}


def commands_schema() -> Json:
    _, commands, definitions = _messages(_DEFS, events=False)
    return {**_DRAFT, "title": "A deadreckon command", "oneOf": list(commands.values()), "$defs": definitions}


def policy_schema() -> Json:
    return {**_DRAFT, **Policy.model_json_schema()}


def rows_schema() -> Json:
    rows, definitions = _references(ROWS, _DEFS)
    properties = {"format": _FORMATS, "row": {"anyOf": list(rows.values())}}
    return {**_DRAFT, "title": "A stored table row", **_object(properties, ["format", "row"]), "$defs": definitions}


def asyncapi(prefix: str) -> Json:
    events, commands, definitions = _messages("#/components/schemas/{model}")
    fact, fact_definitions = _references({"fact": Fact}, "#/components/schemas/{model}")
    entry = {
        "format": _FORMATS,
        "logic": {"type": "integer"},
        "cluster": _CLUSTER,
        "time": _TIME,
        "behind": {"type": "boolean"},
        "live": {"type": "boolean"},
        "events": {"type": "array", "items": fact["fact"]},
    }
    stored = {
        "journal": {**_object(entry, list(entry)), "description": "An entry: the events of one step, in order."},
        "snapshots": {"description": "Compressed chunks of rows, then a closing record. For deadreckon's own use."},
        "dead-letters": {"description": "A refused record, with its origin and cause in `deadreckon.*` headers."},
    }
    carried = {topic: [name for name in events if topic in _topics_of(name)] for topic in INPUT_TOPICS}
    carried |= {"commands": list(commands)} | {topic: [topic] for topic in stored}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "deadreckon", "version": version("deadreckon")},
        "defaultContentType": "application/json",
        "channels": {
            topic: {"address": prefix + topic, "messages": {n: {"$ref": f"#/components/messages/{n}"} for n in names}}
            for topic, names in carried.items()
        },
        "operations": {
            topic: {
                "action": "receive" if topic in INPUT_TOPICS else "send",
                "channel": {"$ref": f"#/channels/{topic}"},
            }
            for topic in carried
        },
        "components": {
            "messages": {
                name: {"name": name, "summary": payload["description"], "payload": payload}
                for name, payload in (events | commands | stored).items()
            },
            "schemas": definitions | fact_definitions,
        },
    }


def _topics_of(name: str) -> set[str]:
    """A list's markers travel with its kind."""
    return {topic_of({"type": name, "data": {"kind": kind}}) for kind in LISTED_KINDS}


def _messages(template: str, *, events: bool = True, commands: bool = True) -> tuple[Json, Json, Json]:
    """The schema of each event and of each command, by type, and the definitions that they refer to."""
    event_models = {name: each.schema for name, each in EVENTS.items() if events}
    command_models = COMMAND_TYPES if commands else {}
    data, definitions = _references(event_models | command_models, template)
    event_schemas = {
        name: _envelope([name], EVENTS[name].summary, data[name], ["type", "data"] if model.model_fields else ["type"])
        for name, model in event_models.items()
    }
    command_schemas = {
        name: _envelope([name, f"shadow.{name}"], COMMAND_TYPES[name].__doc__ or "", data[name], _COMPLETE)
        for name in command_models
    }
    return event_schemas, command_schemas, definitions


def _envelope(types: list[str], summary: str, data: Json, required: list[str]) -> Json:
    attributes = {"specversion": {"const": "1.0"}, "id": _TEXT, "source": _TEXT, "time": _TIME, "cluster": _CLUSTER}
    properties = {"type": {"enum": types}, **attributes, "data": data}
    return {"title": types[0], "description": summary, **_object(properties, required)}


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _references(models: Mapping[str, Any], template: str) -> tuple[Json, Json]:
    adapters = [(name, "validation", TypeAdapter(model)) for name, model in models.items()]
    references, definitions = TypeAdapter.json_schemas(adapters, ref_template=template)  # type: ignore[arg-type]
    return {name: references[name, "validation"] for name in models}, definitions["$defs"]

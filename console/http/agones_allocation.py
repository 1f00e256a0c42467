"""The request and the answers of Agones' allocator, in protobuf's JSON, and what they are in our terms."""

from itertools import starmap
from typing import Annotated, Literal, Self

from aiohttp import web
from pydantic import BeforeValidator, Field, field_validator, model_validator

from deadreckon.console.http.bodies import json_response
from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.label_syntax import annotation_problem, label_problem
from deadreckon.schemas.names import LAST_ALLOCATED
from deadreckon.schemas.room_contents import (
    MOST_COUNTERS,
    MOST_PRIORITIES,
    MOST_REQUIREMENTS,
    MOST_SELECTORS,
    Amount,
    ClosedSchema,
    CounterFilter,
    Key,
    ListCapacity,
    ListFilter,
    ListValues,
    RoomMetadata,
    ShortText,
)

AGONES_ALLOCATE = "/gameserverallocation"
FLEET_LABEL = "agones.dev/fleet"

# Our status: theirs, and gRPC's code for it. Agones does not tell an unknown fleet from a full one.
_FAILURES = {401: (401, 16), 403: (403, 7), 404: (429, 8), 409: (429, 8), 429: (409, 10), 503: (503, 14), 504: (504, 4)}
_INVALID_ARGUMENT = 3


def _numbered(*names: str) -> BeforeValidator:
    """Protobuf's JSON gives an enum by its name or its number."""
    return BeforeValidator(lambda value: names[value] if type(value) is int and 0 <= value < len(names) else value)


class _ZeroIsUnset(ClosedSchema):
    @model_validator(mode="before")
    @classmethod
    def _without_zeros(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        zeros = {name: ("",) if name == "containsValue" else (0, "0") for name in known}
        return {name: value for name, value in data.items() if value not in zeros.get(name, ())}


class AgonesCounterSelector(_ZeroIsUnset, CounterFilter):
    """A bound of 0 is no bound."""


class AgonesListSelector(_ZeroIsUnset, ListFilter):
    """A bound of 0 is no bound."""


class AgonesPlayerSelector(ClosedSchema):
    min_available: Amount = 0
    max_available: Amount = 0

    @model_validator(mode="after")
    def _unused(self) -> Self:
        if self.min_available or self.max_available:
            raise ValueError("player tracking is not supported; keep the players in a list, and select by `lists`")
        return self


class AgonesSelector(ClosedSchema):
    match_labels: dict[Key, ShortText] = Field({}, max_length=MOST_REQUIREMENTS)
    game_server_state: Annotated[Literal["READY", "ALLOCATED"], _numbered("READY", "ALLOCATED")] = "READY"
    players: AgonesPlayerSelector | None = None
    counters: dict[Key, AgonesCounterSelector] = Field({}, max_length=MOST_COUNTERS)
    lists: dict[Key, AgonesListSelector] = Field({}, max_length=MOST_COUNTERS)

    @field_validator("match_labels")
    @classmethod
    def _names_a_fleet(cls, labels: dict[str, str]) -> dict[str, str]:
        if labels.get(FLEET_LABEL) in ("", "*"):
            raise ValueError(f"{FLEET_LABEL} should be a fleet's name")
        return labels


class AgonesPriority(ClosedSchema):
    type: Annotated[Literal["Counter", "List"], _numbered("Counter", "List")] = "Counter"
    key: Key
    order: Annotated[Literal["Ascending", "Descending"], _numbered("Ascending", "Descending")] = "Ascending"


class AgonesCounterAction(ClosedSchema):
    action: Literal["Increment", "Decrement"] | None = None
    amount: Amount | None = None
    capacity: Amount | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.action is None) != (self.amount is None):
            raise ValueError("give action and amount together")
        return self


class AgonesListAction(ClosedSchema):
    add_values: ListValues = ()
    delete_values: ListValues = ()
    capacity: ListCapacity | None = None


class AgonesPolicySelector(ClosedSchema):
    match_labels: dict[str, str] = Field(default_factory=dict)


class AgonesMultiCluster(ClosedSchema):
    enabled: bool = False
    policy_selector: AgonesPolicySelector | None = None

    @field_validator("enabled")
    @classmethod
    def _off(cls, enabled: bool) -> bool:
        if enabled:
            raise ValueError("multi-cluster allocation is not supported; name the cluster in the URL")
        return enabled


class AgonesMetadata(RoomMetadata):
    @model_validator(mode="after")
    def _as_kubernetes_allows(self) -> Self:
        labels = self.labels or {}
        if FLEET_LABEL in labels:
            raise ValueError(f"the label {FLEET_LABEL} cannot be set; a room stays in its fleet")
        problems = (*starmap(label_problem, labels.items()), *map(annotation_problem, self.annotations or ()))
        if problem := next(filter(None, problems), None):
            raise ValueError(problem)
        return self


class AgonesAllocation(ClosedSchema):
    namespace: str = Field("", max_length=253)
    multi_cluster_setting: AgonesMultiCluster | None = None
    game_server_selectors: tuple[AgonesSelector, ...] = Field((), max_length=MOST_SELECTORS)
    preferred_game_server_selectors: tuple[AgonesSelector, ...] = Field((), max_length=MOST_SELECTORS - 1)
    required_game_server_selector: AgonesSelector | None = None
    scheduling: Annotated[Literal["Packed", "Distributed"], _numbered("Packed", "Distributed")] = "Packed"
    metadata: AgonesMetadata | None = None
    meta_patch: AgonesMetadata | None = None
    priorities: tuple[AgonesPriority, ...] = Field((), max_length=MOST_PRIORITIES)
    counters: dict[Key, AgonesCounterAction] = Field({}, max_length=MOST_COUNTERS)
    lists: dict[Key, AgonesListAction] = Field({}, max_length=MOST_COUNTERS)


class AgonesAllocated(Schema):
    game_server_name: str
    ports: list[Json]
    address: str
    addresses: list[Json] = Field(description="Always empty.")
    node_name: str
    source: Literal["local"]
    metadata: RoomMetadata
    counters: Json
    lists: Json


class AgonesFailure(Schema):
    code: int = Field(description="gRPC's.")
    message: str
    details: list[Json]


def request_of(body: AgonesAllocation) -> Json:
    """Fields of a `room.requested`. As in Agones, a deprecated field yields to the one that replaced it."""
    selectors = body.game_server_selectors or (
        *body.preferred_game_server_selectors,
        body.required_game_server_selector or AgonesSelector.model_validate({}),
    )
    metadata = body.metadata or body.meta_patch
    request = {
        "namespace": body.namespace,
        "selectors": [_selector_of(selector) for selector in selectors],
        "scheduling": "pack" if body.scheduling == "Packed" else "spread",
        "metadata": metadata and metadata.to_json(),
        "priorities": [{"type": p.type.lower(), "key": p.key, "order": p.order.lower()} for p in body.priorities],
        "counters": {
            name: {"add": (each.amount or 0) * (-1 if each.action == "Decrement" else 1), "capacity": each.capacity}
            for name, each in body.counters.items()
        },
        "lists": {
            name: {"add": each.add_values, "remove": each.delete_values, "capacity": each.capacity}
            for name, each in body.lists.items()
        },
    }
    return _given(request)


def _selector_of(selector: AgonesSelector) -> Json:
    labels = dict(selector.match_labels)
    fields = {
        "fleet": labels.pop(FLEET_LABEL, None),
        "matchLabels": labels,
        "state": "ready" if selector.game_server_state == "READY" else "occupied",
        "counters": {name: each.to_json() for name, each in selector.counters.items()},
        "lists": {name: each.to_json() for name, each in selector.lists.items()},
    }
    return _given(fields)


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def response_of(room: Json) -> Json:
    """From a `room.allocate`. Protobuf's JSON has 64-bit numbers as text."""
    return {
        "gameServerName": room["room"],
        "ports": [{"name": port["name"], "port": port["port"]} for port in room["ports"]],
        "address": room["host"],
        "addresses": [],
        "nodeName": room.get("node", ""),
        "source": "local",
        "metadata": {
            "labels": room.get("labels", {}) | {FLEET_LABEL: room["fleet"]},
            # The sidecar has yet to set this one, so it is of the allocation before.
            "annotations": {key: value for key, value in room.get("annotations", {}).items() if key != LAST_ALLOCATED},
        },
        "counters": {
            name: {"count": str(each["count"]), "capacity": str(each["capacity"])}
            for name, each in room.get("counters", {}).items()
        },
        "lists": {name: each | {"capacity": str(each["capacity"])} for name, each in room.get("lists", {}).items()},
    }


def failure(our_status: int, message: str) -> web.Response:
    status, code = _FAILURES.get(our_status, (our_status, _INVALID_ARGUMENT))
    if our_status in (404, 409):
        message = f"there is no available GameServer to allocate: {message}"
    body = {"code": code, "message": message.encode(errors="replace").decode(), "details": []}
    response = json_response(body, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

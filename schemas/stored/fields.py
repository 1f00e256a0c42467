"""Fields of facts and of events that came with a logic.

A worker drops a field that it does not know when it restores a row, and would then decide otherwise than its peers. So
a cluster's journal has such a field only once the cluster has that logic, and whatever reads it needs no gate.
"""

from functools import cache
from typing import Annotated, Any, NamedTuple, NotRequired, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from deadreckon.schemas.base import Json

# The keys that lead to a field, through nested facts.
Path = tuple[str, ...]


class Since(NamedTuple):
    """For a fact's field: `NotRequired[Annotated[bool, Since(3)]]`."""

    logic: int
    # For an event's field that is older: the values that came with the logic.
    values: tuple[str, ...] = ()


def _is(hint: object, form: object) -> bool:
    return get_origin(hint) is form


@cache
def fields_of(fact: type) -> dict[Path, int]:
    """Each with the logic that it came with."""
    found: dict[Path, int] = {}
    for name, hint in get_type_hints(fact, include_extras=True).items():
        hint = get_args(hint)[0] if _is(hint, NotRequired) else hint
        inner, *marks = get_args(hint) if _is(hint, Annotated) else (hint,)
        found[name,] = since = max((mark.logic for mark in marks if isinstance(mark, Since)), default=1)
        if is_typeddict(inner):
            found |= {(name, *path): max(since, logic) for path, logic in fields_of(inner).items()}
    return found


@cache
def fields_after(fact: type, logic: int) -> tuple[Path, ...]:
    return tuple(path for path, since in fields_of(fact).items() if since > logic)


@cache
def event_fields_after(schema: type[BaseModel], logic: int) -> dict[Path, Since]:
    """For an event's field: `Annotated[str | None, Since(5)] = None`. Those in an item of a list are not found."""
    found: dict[Path, Since] = {}
    for name, field in schema.model_fields.items():
        key, parts = field.alias or name, (field.annotation, *get_args(field.annotation))
        marks = (*field.metadata, *(mark for part in parts if _is(part, Annotated) for mark in get_args(part)))
        for mark in marks:
            if isinstance(mark, Since) and mark.logic > logic:
                found[key,] = mark
        for inner in parts if get_origin(field.annotation) not in (tuple, list, dict) else ():
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                found |= {(key, *path): since for path, since in event_fields_after(inner, logic).items()}
    return found


def first_field_after(schema: type[BaseModel], logic: int, data: Json) -> tuple[Path, Since] | None:
    """Of those that the event has."""
    for path, since in event_fields_after(schema, logic).items():
        value: Any = data
        for name in path:
            value = None if value is None else value.get(name)
        if value is not None and (not since.values or value in since.values):
            return path, since
    return None


def without(data: Json, paths: tuple[Path, ...]) -> Json:
    """Copies what it changes, because replicas share their nested values."""
    for name, *rest in paths:
        if name in data and rest:
            data = {**data, name: without(data[name], (tuple(rest),))}
        elif name in data:
            data = {key: value for key, value in data.items() if key != name}
    return data

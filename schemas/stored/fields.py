"""Fields of facts that came with a logic.

A worker drops a field that it does not know when it restores a row, and would then decide otherwise than its peers. So
a cluster's journal has such a field only once the cluster has that logic, and whatever reads it needs no gate.
"""

from functools import cache
from typing import Annotated, NamedTuple, NotRequired, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from deadreckon.schemas.base import Json

# The keys that lead to a field, through nested facts.
Path = tuple[str, ...]


class Since(NamedTuple):
    """For a fact's field: `NotRequired[Annotated[bool, Since(3)]]`."""

    logic: int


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


def without(data: Json, paths: tuple[Path, ...]) -> Json:
    """Copies what it changes, because replicas share their nested values."""
    for name, *rest in paths:
        if name in data and rest:
            data = {**data, name: without(data[name], (tuple(rest),))}
        elif name in data:
            data = {key: value for key, value in data.items() if key != name}
    return data

"""What can be read of an object that cannot be read whole."""

from typing import Any

from pydantic import BaseModel, ValidationError

from deadreckon.schemas.base import Json, field_path, first_problem, without_nulls

# Without these, it would be taken for another object or an older report.
IDENTITY = ("name", "namespace", "uid", "resourceVersion")
# A round drops the parents that the one before left without a required field, and no model is this deep.
_MOST_ROUNDS = 16
_MOST_NAMED = 5


def readable_part(model: type[BaseModel], raw: Json) -> Json:
    """A copy without the fields that cannot be read, which `unreadable` names. BadInput if it has no identity."""
    rest: Any = without_nulls(raw)
    named: list[str] = []
    for _ in range(_MOST_ROUNDS):
        try:
            model.model_validate(rest)
            break
        except ValidationError as error:
            locations = [problem["loc"] for problem in error.errors(include_url=False)]
            paths = {_as_far_as_present(rest, location) for location in locations}
            if () in paths or any(("metadata", key) in locations for key in IDENTITY):
                raise first_problem(error) from None
        named = named or [field_path(location) for location in locations[:_MOST_NAMED]]
        # From the back, so that dropping an item shifts no index that is still needed.
        for path in sorted(paths, key=lambda path: [(isinstance(part, str), part) for part in path], reverse=True):
            parent = rest
            for part in path[:-1]:
                parent = parent[part]
            del parent[path[-1]]
    return {**rest, "unreadable": named}


def _as_far_as_present(value: Any, location: tuple[int | str, ...]) -> tuple[int | str, ...]:
    """A location goes on past the data for a missing field, and for each member of a union."""
    for depth, part in enumerate(location):
        if not (part in value if isinstance(value, dict) else isinstance(value, list) and isinstance(part, int)):
            return location[:depth]
        value = value[part]
    return location

"""The three kinds of patch that the API server takes. Each returns a new object."""

from typing import Any

import orjson

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.store import merged

# Lists that a strategic merge patch merges item by item, and the field that names an item.
_MERGE_KEYS = {"conditions": "type", "schedulingGates": "name", "ownerReferences": "uid", "addresses": "type"}


class BadPatch(ValueError):
    pass


def patched(target: Json, patch: Any, content_type: str) -> Json:
    if content_type == "application/json-patch+json" and isinstance(patch, list):
        return _json_patch(target, patch)
    if content_type == "application/merge-patch+json" and isinstance(patch, dict):
        return merged(target, patch)
    if content_type == "application/strategic-merge-patch+json" and isinstance(patch, dict):
        return _strategic(target, patch)
    raise BadPatch(f"the body is not a patch of type {content_type}")


def _strategic(target: Json, patch: Json) -> Json:
    result = dict(target)
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        elif isinstance(value, dict):
            result[field] = _strategic(result.get(field) or {}, value)
        elif isinstance(value, list) and (key := _MERGE_KEYS.get(field)):
            items = {item[key]: item for item in result.get(field, ())}
            for item in value:
                if item.get("$patch") == "delete":
                    items.pop(item[key], None)
                else:
                    items[item[key]] = _strategic(items.get(item[key], {}), item)
            result[field] = list(items.values())
        else:
            result[field] = value
    return result


def _json_patch(target: Json, operations: list[Json]) -> Json:
    result: Json = orjson.loads(orjson.dumps(target))
    for operation in operations:
        try:
            _apply(result, operation)
        except (IndexError, KeyError, TypeError, ValueError):
            raise BadPatch(f"{operation.get('op')} of {operation.get('path')} failed") from None
    return result


def _apply(parent: Any, operation: Json) -> None:
    *above, last = (part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
    for part in above:
        parent = parent[int(part) if isinstance(parent, list) else part]
    in_list = isinstance(parent, list)
    place = (len(parent) if last == "-" else int(last)) if in_list else last
    match operation["op"]:
        case "test" if (parent[place] if in_list else parent.get(place)) == operation["value"]:
            pass
        case "remove":
            del parent[place]
        case "add" if in_list:
            parent.insert(place, operation["value"])
        case "add":
            parent[place] = operation["value"]
        case "replace" if in_list or place in parent:
            parent[place] = operation["value"]
        case _:
            raise ValueError

"""The three kinds of patch that the API server takes. Each returns a new object."""

from typing import Any

import jsonpatch
import orjson
from jsonpointer import JsonPointerException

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
    # jsonpatch's own copy would keep parts that are shared, and so change both.
    result: Json = orjson.loads(orjson.dumps(target))
    try:
        result = jsonpatch.apply_patch(result, operations, in_place=True)
    except (jsonpatch.JsonPatchException, JsonPointerException, TypeError) as error:
        raise BadPatch(f"the patch failed: {error}") from None
    return result

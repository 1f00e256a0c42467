"""From a Kubernetes object to its fact for the journal, or to a trimmed copy that is safe to publish."""

from typing import Any

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, compact, validate
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.likeness import keep, likeness_of
from deadreckon.schemas.limits import Limit, size_of
from deadreckon.schemas.python_client import in_api_spelling
from deadreckon.schemas.salvage import IDENTITY, readable_part

_LONGEST_TEXT = 512
# The fields that say where a pod is, and what it takes there.
_CHARGED = ("nodeName", "phase", "containers", "initContainers", "resources", "overhead", "hostNetwork")

# Where a pod has those of its own fields that are not metadata.
_PARTS = {"nodeName": "spec", "startTime": "status"}
_trimmed_pods: dict[bytes, bytes] = {}


def trim(kind: str, raw: Json) -> Json:
    """Only what we read, still shaped like the object: no env values, commands or unrelated annotations."""
    raw = in_api_spelling(raw)
    if kind != "Pod" or (likeness := likeness_of(raw)) is None:
        return _trimmed(kind, raw)
    key, own = likeness
    if (pattern := _trimmed_pods.get(key)) is None:
        first = _trimmed(kind, raw)
        # A pod with checks has this, and it is made from fields that its likeness lacks.
        if names.TEMPLATE_HASH not in first["metadata"].get("annotations", ()):
            keep(_trimmed_pods, key, compact(orjson.dumps(first)))
        return first
    pod: Json = orjson.loads(pattern)
    for field, value in own.items():
        pod[_PARTS.get(field, "metadata")][field] = value
    return pod


def _trimmed(kind: str, raw: Json) -> Json:
    parsed = validate(KINDS[kind].model, raw)
    trimmed = parsed.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    annotations = trimmed["metadata"].pop("annotations", {})
    if read := {key: text for key, text in annotations.items() if key in names.READ_ANNOTATIONS}:
        trimmed["metadata"]["annotations"] = read
    KINDS[kind].trim_further(trimmed, parsed, raw)
    return {"kind": kind, **trimmed}


def stand_in(kind: str, raw: Json, cause: str = "") -> Json:
    """A trimmed copy of an object that cannot be read whole. Leaving it out would hide it from the model."""
    readable = readable_part(KINDS[kind].model, in_api_spelling(raw))
    if cause:
        readable["unreadable"] = [cause]
    safe = KINDS[kind].stand_in(readable)
    identity = {key: value for key, value in readable["metadata"].items() if key in IDENTITY}
    return trim(kind, {**safe, "metadata": {**safe.get("metadata", {}), **identity}})


def shrunk(kind: str, trimmed: Json, most_bytes: int) -> Json:
    """A stand-in for a trimmed copy that is too large to publish: without its long texts, then its largest fields."""
    rest = _without_long_texts(trimmed)
    parts = [rest[name] for name in ("metadata", "spec", "status") if name in rest]
    fields = [(part, key) for part in parts for key in part if key not in (*IDENTITY, *_CHARGED)]
    for part, key in sorted(fields, key=lambda field: -size_of(field[0][field[1]])):
        if size_of(rest) > most_bytes:
            del part[key]
    return stand_in(kind, rest, str(Limit(most_bytes, "bytes")))


def _without_long_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_long_texts(item) for key, item in value.items() if not (_is_long(key) or _is_long(item))}
    if isinstance(value, list):
        return [_without_long_texts(item) for item in value if not _is_long(item)]
    return value


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) > _LONGEST_TEXT


def fact_of(kind: str, raw: Json) -> Json:
    fact: Json = dict(KINDS[kind].to_fact(validate(KINDS[kind].model, raw), raw))
    if isinstance(raw.get("list"), str):
        fact["list"] = raw["list"]
    return fact

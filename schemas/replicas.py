"""Replicas differ in a few fields, so the rest of a pod is validated once, and its fact serves as their pattern.

This changes speed, never a result: whatever is unusual or wrong takes the plain way. The facts of replicas share their
nested values, so nobody may change those in place.
"""

import orjson
from pydantic import ConfigDict, TypeAdapter

from deadreckon.schemas.base import Identifier, Json, Name, compact, parse_time
from deadreckon.schemas.kinds.metadata import ResourceVersion, Time
from deadreckon.schemas.objects import fact_of

_MOST_PATTERNS = 4096
_LONGEST_KEY = 4096

# name, uid, resourceVersion, nodeName, startTime
_OWN_FIELDS = TypeAdapter(
    tuple[Name, Name, ResourceVersion, Identifier, Time | None], config=ConfigDict(defer_build=True)
)
_patterns: dict[bytes, Json] = {}


def pod_fact(raw: Json) -> Json:
    """Equal to `fact_of("Pod", raw)`, errors included."""
    try:
        key, own = _split(raw)
    except (KeyError, TypeError, ValueError):
        return fact_of("Pod", raw)
    if pattern := _patterns.get(key):
        return pattern | own
    fact = fact_of("Pod", raw)
    # JSON writes YAML's `.nan` as null too. Checks and claims can be named after the pod.
    is_own = "checks" in fact or "claims" in fact["shape"] or "deviceClaims" in fact["shape"]
    if len(key) <= _LONGEST_KEY and b"null" not in key and not is_own:
        if len(_patterns) >= _MOST_PATTERNS:
            _patterns.clear()
        _patterns[compact(key)] = dict(fact)
    return fact


def _split(raw: Json) -> tuple[bytes, Json]:
    """What the pod has in common with its replicas, and the fields of its fact that are its own."""
    metadata, spec, status = {**raw["metadata"]}, {**raw["spec"]}, {**raw.get("status", {})}
    name, uid, version, node, started = _OWN_FIELDS.validate_python(
        (
            metadata.pop("name"),
            metadata.pop("uid"),
            metadata.pop("resourceVersion"),
            spec.pop("nodeName", ""),
            status.pop("startTime", None),
        )
    )
    own = {"name": name, "uid": uid, "version": int(version)}
    if started:
        own["startedAt"] = parse_time(started)
    if node:
        own["node"] = node
    if "creationTimestamp" in metadata:
        if not isinstance(created := metadata.pop("creationTimestamp"), str):
            raise TypeError(created)
        own["created"] = parse_time(created)
    common = (
        metadata,
        spec,
        status,
        raw.get("list", 0),
        raw.get("unreadable", 0),
        bool(node),
        bool(started),
        "created" in own,
    )
    return orjson.dumps(common, option=orjson.OPT_PASSTHROUGH_DATETIME), own

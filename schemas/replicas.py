"""Replicas differ in a few fields, so the rest of a pod is validated once, and its fact serves as their pattern.

The facts of replicas share their nested values, so nobody may change those in place.
"""

from deadreckon.schemas.base import Json
from deadreckon.schemas.likeness import keep, likeness_of, time_of
from deadreckon.schemas.objects import fact_of

_patterns: dict[bytes, Json] = {}


def pod_fact(raw: Json) -> Json:
    """Equal to `fact_of("Pod", raw)`, errors included."""
    if (likeness := likeness_of(raw)) is None:
        return fact_of("Pod", raw)
    key, own = likeness
    if (pattern := _patterns.get(key)) is None:
        fact = fact_of("Pod", raw)
        # Checks and claims can be named after the pod.
        if not ("checks" in fact or "claims" in fact["shape"] or "deviceClaims" in fact["shape"]):
            keep(_patterns, key, dict(fact))
        return fact
    fact = pattern.copy()
    fact["name"], fact["uid"], fact["version"] = own["name"], own["uid"], int(own["resourceVersion"])
    if "labels" in own and own["labels"] != fact["labels"]:
        fact["labels"] = dict(sorted(own["labels"].items()))
    if "nodeName" in own:
        fact["node"] = own["nodeName"]
    if "creationTimestamp" in own:
        fact["created"] = time_of(own["creationTimestamp"])
    if "startTime" in own:
        fact["startedAt"] = time_of(own["startTime"])
    return fact

"""From the policy of an Agones FleetAutoscaler to a Fleet's `autoscaling`."""

import re

from deadreckon.console.importing.fields import REQUIRED, Fields
from deadreckon.schemas.base import Json, quoted, validate
from deadreckon.schemas.fleets import MAX_ROOMS
from deadreckon.schemas.room_settings import InitialCounter, InitialList

_BY_SCALING = "a program of yours can set the Fleet's replicas through its scale subresource"
_INSTEAD = {"Webhook": _BY_SCALING, "Wasm": _BY_SCALING, "Schedule": "a CronJob can patch the Fleet's autoscaling"}
_SECTIONS = ("buffer", "counter", "list", "webhook", "wasm", "schedule", "chain")


def autoscaling_of(given: Fields, spec: Json) -> Json | None:
    """`given` is the autoscaler's spec, and `spec` its Fleet's. None if nothing of it can be carried over."""
    if "sync" in given:
        given.take("sync", Json)
        given.note("sync", "left out: a fleet scales up at once, and down after the policy's rooms.cooldownSeconds")
    scaling = _of_policy(given.child("policy", REQUIRED), spec)
    if scaling is None:
        given.lost(None, f"the Fleet does not autoscale, and stays at replicas: {spec['replicas']}")
    return scaling


def _of_policy(policy: Fields, spec: Json) -> Json | None:
    kind, scaling = policy.take("type", str, REQUIRED), None
    if kind == "Buffer":
        buffer = policy.child("buffer", REQUIRED)
        least, most = buffer.take("minReplicas", int, 0), buffer.take("maxReplicas", int, REQUIRED)
        scaling = {**buffer.checked("bufferSize", _buffer_size, REQUIRED), "min": least, "max": min(most, MAX_ROOMS)}
    elif kind in ("Counter", "List"):
        scaling = _of_seats(policy.child(kind.lower(), REQUIRED), kind.lower(), spec)
    elif kind == "Chain":
        for entry in policy.children("chain"):
            entry.take("id", str)
            if scaling:
                entry.lose_rest("an earlier policy of the chain always applies")
            else:
                scaling = _of_policy(entry, spec)
    elif kind in _INSTEAD:
        policy.take(kind.lower(), Json)
        policy.lost(kind.lower(), f"there is no {kind} policy; {_INSTEAD[kind]}")
    else:
        policy.lost("type", f"import knows no policy {quoted(kind)}")
    for section in _SECTIONS:
        policy.lose(section, f"the policy's type is {quoted(kind)}")
    return scaling


def _buffer_size(text: str) -> Json:
    if not (found := re.fullmatch(r"([0-9]{1,18})|([0-9]{1,2})%", text.strip())):
        raise ValueError(f"{quoted(text)} is neither a whole number nor a percentage below 100%")
    return {"buffer": int(found[1])} if found[1] else {"readyTarget": int(found[2]) / 100}


def _of_seats(given: Fields, kind: str, spec: Json) -> Json | None:
    key, size = given.take("key", str, REQUIRED), given.checked("bufferSize", _buffer_size, REQUIRED)
    least, most = given.take("minCapacity", int, 0), given.take("maxCapacity", int, REQUIRED)
    if (declared := spec.get(f"{kind}s", {}).get(key)) is None:
        given.lost("key", f"the Fleet has no {kind} {quoted(key)}")
        return None
    initial = validate(InitialCounter, declared) if kind == "counter" else validate(InitialList, declared)
    taken = initial.count if isinstance(initial, InitialCounter) else len(initial.values)
    if taken >= initial.capacity:
        given.lost("key", f"a new room has nothing free in {quoted(key)}, so no number of rooms gives a buffer")
        return None
    # Agones keeps one room of such a fleet, whatever its bounds.
    fewest = min(max(-(-least // initial.capacity), 1), MAX_ROOMS)
    bounds = {"min": fewest, "max": min(max(most // initial.capacity, fewest), MAX_ROOMS)}
    given.note(
        None, f"at {initial.capacity} a room, its capacities are min {bounds['min']} and max {bounds['max']} rooms"
    )
    return {kind: key, **size, **bounds}

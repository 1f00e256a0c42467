"""The limits on the kinds of dynamic resource allocation. `unreadable` keeps a stand-in from being used."""

from collections.abc import Callable, Iterator

from deadreckon.schemas import limits
from deadreckon.schemas.base import Json
from deadreckon.schemas.limits import Limit, size_of

Amounts = Iterator[tuple[Limit, int]]


def device_amounts(device: Json) -> Amounts:
    """The bound on a selector's cost rests on these."""
    traits = [*device["attributes"].items(), *device["capacity"].items()]
    yield limits.DEVICE_TRAITS, len(traits)
    texts = [part for name, _ in traits for part in name.rpartition("/")]
    texts += [value[1:] for _, value in traits if isinstance(value, str)]
    yield limits.DEVICE_TEXT, max(map(len, texts), default=0)


def _slice_amounts(found: Json) -> Amounts:
    yield limits.SLICE_DEVICES, len(found["devices"])
    yield limits.DEVICE_TEXT, len(found["driver"])
    yield limits.REQUIREMENTS, sum(map(len, found.get("nodeTerms", ())))
    yield limits.OBJECT_BYTES, size_of(found)
    for device in found["devices"]:
        yield from device_amounts(device)


def _slice(found: Json, limit: Limit) -> Json:
    return {**found, "devices": [], "unreadable": [str(limit)]} | ({"nodeTerms": []} if "nodeTerms" in found else {})


def _class_amounts(found: Json) -> Amounts:
    yield limits.DEVICE_SELECTORS, len(found["selectors"])
    yield limits.OBJECT_BYTES, size_of(found)


def _class(found: Json, limit: Limit) -> Json:
    return {**found, "selectors": [], "config": [], "unreadable": [str(limit)]}


def _claim_amounts(found: Json) -> Amounts:
    alternatives = [each for request in found["spec"]["requests"] for each in request]
    yield limits.DEVICE_REQUESTS, len(alternatives) + len(found["spec"]["constraints"])
    yield limits.DEVICE_SELECTORS, max((len(each["selectors"]) for each in alternatives), default=0)
    yield limits.OBJECT_BYTES, size_of(found)


def _claim(found: Json, limit: Limit) -> Json:
    """It keeps its devices. The API server allows 32."""
    small = {**found, "spec": {"requests": [], "constraints": [], "config": []}, "unreadable": [str(limit)]}
    if "finalizers" in found:
        small |= {"finalizers": [], "reservedFor": []}
    if "allocation" in found:
        small["allocation"] = {"devices": found["allocation"]["devices"][: limits.POD_DEVICES.most]}
    return small


DEVICE_HANDLING: dict[str, tuple[Callable[[Json], Amounts], Callable[[Json, Limit], Json], str]] = {
    "DeviceClass": (_class_amounts, _class, "deadreckon allocates nothing of it"),
    "ResourceSlice": (_slice_amounts, _slice, "deadreckon gives out no device of its pool"),
    "ResourceClaim": (_claim_amounts, _claim, "deadreckon counts its devices, and places no pod that uses it"),
    "ResourceClaimTemplate": (_claim_amounts, _claim, "deadreckon moves no pod that uses it"),
}

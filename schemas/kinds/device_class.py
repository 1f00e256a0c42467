"""DeviceClasses."""

from typing import NotRequired, cast

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.device_selectors import RESOURCE_API, DeviceSelector, OpaqueConfig, expressions_of
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of


class DeviceClassConfig(Schema):
    opaque: OpaqueConfig


class DeviceClassSpec(Schema):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceClassConfig, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(KubeObject):
    spec: DeviceClassSpec = DeviceClassSpec.model_construct()
    # Not a field of Kubernetes: see `readable_part`.
    unreadable: tuple[str, ...] = ()


class DeviceClassFact(ObjectFact):
    selectors: list[str]
    # Each `opaque`, as JSON.
    config: list[str]
    extendedResource: NotRequired[str]
    unreadable: NotRequired[list[str]]


def _fact(found: DeviceClass, _: Json) -> DeviceClassFact:
    stated = {
        **identity_of(found.metadata),
        "selectors": expressions_of(found.spec.selectors),
        "config": [each.opaque.as_text() for each in found.spec.config],
    }
    fact = cast(DeviceClassFact, stated)
    if found.spec.extended_resource_name:
        fact["extendedResource"] = found.spec.extended_resource_name
    if found.unreadable:
        fact["unreadable"] = list(found.unreadable)
    return fact


DEVICE_CLASS = Kind(
    name="DeviceClass",
    word="deviceclass",
    api_versions=RESOURCE_API,
    plural="deviceclasses",
    model=DeviceClass,
    fact=DeviceClassFact,
    to_fact=_fact,
    since_logic=6,
    is_optional=True,
    stand_in=lambda readable: readable,
)

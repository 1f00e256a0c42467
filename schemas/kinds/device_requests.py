"""What a ResourceClaim, or a template of one, asks for."""

from collections.abc import Iterator
from typing import NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from deadreckon.schemas.base import Int64, Name, Schema
from deadreckon.schemas.kinds.device_selectors import DeviceSelector, OpaqueConfig, expressions_of
from deadreckon.schemas.kinds.pod_spec import Present

# In place of a count.
ALL = 0


class ExactRequest(Schema):
    device_class_name: Name
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Int64 = Field(0, ge=0)
    admin_access: bool = False
    tolerations: tuple[Present, ...] = ()
    capacity: Present | None = None


class SubRequest(ExactRequest):
    name: Name


class DeviceRequest(Schema):
    name: Name
    exactly: ExactRequest | None = None
    first_available: tuple[SubRequest, ...] = ()

    def alternatives(self) -> list[tuple[str, ExactRequest]]:
        if self.exactly:
            return [(self.name, self.exactly)]
        return [(f"{self.name}/{each.name}", each) for each in self.first_available]


class DeviceConstraint(Schema):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaimConfig(Schema):
    requests: tuple[str, ...] = ()
    opaque: OpaqueConfig


class DeviceClaim(Schema):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceClaimConfig, ...] = ()


class ResourceClaimSpec(Schema):
    devices: DeviceClaim = DeviceClaim.model_construct()


class AlternativeFact(TypedDict):
    # REQUEST, or REQUEST/SUBREQUEST.
    name: str
    deviceClass: str
    selectors: list[str]
    count: int
    admin: NotRequired[bool]


class RequestsFact(TypedDict):
    # Of each request, the alternatives in their order.
    requests: list[list[AlternativeFact]]
    # The attribute, and the requests whose devices must agree on it; all if it names none.
    constraints: list[tuple[str, list[str]]]
    # The requests that it is for, and its `opaque` as JSON.
    config: list[tuple[list[str], str]]
    unsupported: NotRequired[list[str]]


def requests_fact(spec: ResourceClaimSpec) -> RequestsFact:
    claim = spec.devices
    fact: RequestsFact = {
        "requests": [[_alternative(*each) for each in request.alternatives()] for request in claim.requests],
        "constraints": [(each.match_attribute, list(each.requests)) for each in claim.constraints],
        "config": [(list(each.requests), each.opaque.as_text()) for each in claim.config],
    }
    if unsupported := sorted(set(_unsupported(claim))):
        fact["unsupported"] = unsupported
    return fact


def _alternative(name: str, request: ExactRequest) -> AlternativeFact:
    fact: AlternativeFact = {
        "name": name,
        "deviceClass": request.device_class_name,
        "selectors": expressions_of(request.selectors),
        "count": ALL if request.allocation_mode == "All" else request.count or 1,
    }
    if request.admin_access:
        fact["admin"] = True
    return fact


def _unsupported(claim: DeviceClaim) -> Iterator[str]:
    for request in claim.requests:
        if not request.alternatives():
            yield "a request with neither `exactly` nor `firstAvailable`"
        for _, each in request.alternatives():
            if each.allocation_mode not in ("ExactCount", "All", ""):
                yield f"allocationMode {each.allocation_mode[:64]}"
            if each.tolerations:
                yield "tolerations of device taints"
            if each.capacity:
                yield "capacity requests"
    for constraint in claim.constraints:
        if constraint.distinct_attribute:
            yield "distinctAttribute"
        elif not constraint.match_attribute:
            yield "a constraint without matchAttribute"

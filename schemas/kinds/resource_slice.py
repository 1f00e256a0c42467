"""ResourceSlices: the devices that a driver offers, and the nodes that reach them."""

from collections.abc import Iterator
from typing import Any, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from deadreckon.schemas.base import Identifier, Int64, Json, Name, Schema
from deadreckon.schemas.kinds.device_selectors import RESOURCE_API
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.pod_spec import Present
from deadreckon.schemas.kinds.selectors import NodeSelector, Selector, node_terms
from deadreckon.schemas.quantity import Quantity

# Starts the value of an attribute of that type, or a capacity, in a fact. Integers and booleans are as they are.
TEXT, VERSION, QUANTITY = "s", "v", "q"


class DeviceAttribute(Schema):
    integer: Int64 | None = Field(None, alias="int")
    boolean: bool | None = Field(None, alias="bool")
    string: str | None = None
    version: str | None = None

    def stored(self) -> str | int | None:
        if self.string is not None:
            return TEXT + self.string
        if self.version is not None:
            return VERSION + self.version
        return self.boolean if self.integer is None else self.integer


class DeviceCapacity(Schema):
    value: Quantity


class DeviceTraits(Schema):
    attributes: dict[str, DeviceAttribute] = Field(default_factory=dict)
    capacity: dict[str, DeviceCapacity] = Field(default_factory=dict)

    def stored_attributes(self) -> Json:
        return {name: value for name, each in sorted(self.attributes.items()) if (value := each.stored()) is not None}

    def stored_capacity(self) -> dict[str, str]:
        return {name: QUANTITY + each.value for name, each in sorted(self.capacity.items())}


class SliceDevice(DeviceTraits):
    name: Name
    consumes_counters: tuple[Present, ...] = ()
    taints: tuple[Present, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    allow_multiple_allocations: bool = False


class SlicePool(Schema):
    name: Identifier = ""
    generation: Int64 = 0
    resource_slice_count: Int64 = 1


class ResourceSliceSpec(Schema):
    driver: Identifier = ""
    pool: SlicePool = SlicePool.model_construct()
    node_name: Identifier = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[SliceDevice, ...] = ()


class ResourceSlice(KubeObject):
    spec: ResourceSliceSpec = ResourceSliceSpec.model_construct()
    # Not a field of Kubernetes: see `readable_part`.
    unreadable: tuple[str, ...] = ()


class DeviceFact(TypedDict):
    name: str
    attributes: dict[str, Any]
    capacity: dict[str, str]
    # The field for which it is given to nobody.
    unsupported: NotRequired[str]


class ResourceSliceFact(ObjectFact):
    driver: str
    pool: str
    generation: int
    sliceCount: int
    # With neither of these, every node reaches it.
    node: NotRequired[str]
    nodeTerms: NotRequired[list[Selector]]
    devices: list[DeviceFact]
    unreadable: NotRequired[list[str]]


_ALPHA = ("consumes_counters", "taints", "binding_conditions", "binds_to_node", "allow_multiple_allocations")


def _unsupported(spec: ResourceSliceSpec, device: SliceDevice) -> Iterator[str]:
    if spec.per_device_node_selection:
        yield "perDeviceNodeSelection"
    yield from (str(SliceDevice.model_fields[field].alias) for field in _ALPHA if getattr(device, field))
    if any(each.stored() is None for each in device.attributes.values()):
        yield "an attribute that is no int, bool, string or version"


def _device(spec: ResourceSliceSpec, device: SliceDevice) -> DeviceFact:
    fact: DeviceFact = {
        "name": device.name,
        "attributes": device.stored_attributes(),
        "capacity": device.stored_capacity(),
    }
    if unsupported := next(_unsupported(spec, device), None):
        fact["unsupported"] = unsupported
    return fact


def _fact(found: ResourceSlice, _: Json) -> ResourceSliceFact:
    spec = found.spec
    stated = {
        **identity_of(found.metadata),
        "driver": spec.driver,
        "pool": spec.pool.name,
        "generation": spec.pool.generation,
        "sliceCount": spec.pool.resource_slice_count,
        "devices": [_device(spec, device) for device in spec.devices],
    }
    fact = cast(ResourceSliceFact, stated)
    if spec.node_name:
        fact["node"] = spec.node_name
    elif not (spec.all_nodes or spec.per_device_node_selection):
        fact["nodeTerms"] = node_terms(spec.node_selector) if spec.node_selector else []
    if found.unreadable:
        fact["unreadable"] = list(found.unreadable)
    return fact


RESOURCE_SLICE = Kind(
    name="ResourceSlice",
    word="resourceslice",
    api_versions=RESOURCE_API,
    plural="resourceslices",
    model=ResourceSlice,
    fact=ResourceSliceFact,
    to_fact=_fact,
    since_logic=6,
    is_optional=True,
    # `unreadable` keeps its whole pool from being used.
    stand_in=lambda readable: readable,
)

"""The devices that a pool's nodes will publish, so that one can be bought for a pod with resource claims."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field, model_validator

from deadreckon.schemas import limits
from deadreckon.schemas.base import Json, validate
from deadreckon.schemas.declarations import PolicySection
from deadreckon.schemas.kinds.oversized_devices import device_amounts
from deadreckon.schemas.kinds.resource_slice import DeviceAttribute, DeviceCapacity, DeviceTraits
from deadreckon.schemas.pools.syntax import LabelName
from deadreckon.schemas.stored.keys import canonical


class PoolDevices(PolicySection):
    driver: str = Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=63)
    count: int = Field(ge=1, le=limits.SLICE_DEVICES.most, description="On each node.")
    types: tuple[LabelName, ...] | None = Field(None, min_length=1, description="Those that have them; else all.")
    attributes: dict[str, DeviceAttribute] | None = Field(None, description="Of each, as in a ResourceSlice.")
    capacity: dict[str, DeviceCapacity] | None = Field(None, description="Of each, as in a ResourceSlice.")

    @model_validator(mode="after")
    def _is_as_in_a_slice(self) -> Self:
        for name, attribute in (self.attributes or {}).items():
            if len(attribute.to_json()) != 1:
                raise ValueError(f"the attribute {name} needs exactly one of int, bool, string and version")
        if limit := limits.first_passed(device_amounts(_group(self.to_json()))):
            raise ValueError(f"has {limit}")
        return self


def _group(declared: Json) -> Json:
    traits = validate(DeviceTraits, declared)
    attributes, capacity = traits.stored_attributes(), traits.stored_capacity()
    return {"driver": declared["driver"], "count": declared["count"], "attributes": attributes, "capacity": capacity}


def devices_of_type(declared: Iterable[Json], name: str) -> str:
    """For a node's `expectedDevices`. Empty if it has none."""
    groups = [_group(each) for each in declared if name in each.get("types", (name,))]
    return canonical(groups).decode() if groups else ""

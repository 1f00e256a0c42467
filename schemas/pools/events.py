"""What providers report of machines."""

from typing import Self

from pydantic import Field, model_validator

from deadreckon.schemas.base import Int64, Name, Schema
from deadreckon.schemas.kinds.metadata import ResourceVersion, Time
from deadreckon.schemas.pools.declaration import CapacityType, PoolName

MOST_MACHINES = 10_000


class PoolRefused(PoolName):
    generation: Int64 | None = None
    resource_version: ResourceVersion | None = None
    catalogue_version: ResourceVersion | None = None
    message: str = Field(max_length=1024)


class NodeCreated(Schema):
    launch: Name
    machine: Name | None = Field(None, description="The provider's name for it.")


class NodeDelayed(Schema):
    launch: Name
    message: str = Field(max_length=1024, description="What went wrong.")


class NodeFailed(Schema):
    launch: Name
    code: Name = Field(description="`NoCapacity`, `Abandoned`, or the provider's own.")
    message: str | None = Field(None, max_length=1024)


class NodeInterrupted(Schema):
    node: Name | None = None
    launch: Name | None = Field(None, description="If the node's name is not known.")
    deadline: Time | None = Field(None, description="When the machine will be taken away.")

    @model_validator(mode="after")
    def _names_a_machine(self) -> Self:
        if not (self.node or self.launch):
            raise ValueError("needs a node or a launch")
        return self


class ListedMachine(Schema):
    launch: Name
    machine: Name | None = None
    type: Name | None = None
    zone: Name | None = None
    capacity_type: CapacityType | None = None


class MachinesListed(Schema):
    pool: Name
    asked: Time = Field(description="As in the `machines.list` that this answers.")
    machines: tuple[ListedMachine, ...] = Field(max_length=MOST_MACHINES)

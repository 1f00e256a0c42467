"""A pool's declaration: what may be bought, at what price, and within what limits."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deadreckon.schemas.base import Identifier, Int64, Name, Schema
from deadreckon.schemas.declarations import Period, PolicySection
from deadreckon.schemas.kinds.metadata import ResourceVersion
from deadreckon.schemas.pools.disruption import PoolBudget, PoolDisruption
from deadreckon.schemas.quantity import Quantity

CapacityType = Literal["on-demand", "spot", "reserved"]
# For an hour, in one currency for all pools.
Price = Annotated[float, Field(ge=0, le=100_000)]
_MILLIONTHS = 1_000_000


def in_millionths(price: float) -> int:
    """The model counts money in whole millionths, so that sums do not depend on their order."""
    return round(price * _MILLIONTHS)


def as_price(millionths: int) -> float:
    return millionths / _MILLIONTHS


class PoolTaint(PolicySection):
    key: Name
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeType(PolicySection):
    name: Name
    price: Price
    allocatable: dict[str, Quantity] = Field(description="Before DaemonSets. `pods` is 110 unless stated.")
    labels: dict[str, str] | None = None
    zones: tuple[Name, ...] | None = Field(None, description="Where it is sold; else in all of the pool's.")
    capacity_type: CapacityType = "on-demand"
    max_nodes: int | None = Field(None, ge=0, description="The most nodes of it, over all of its zones.")


class PoolLimits(PolicySection):
    """Any other key is a resource, such as `cpu`, with the most that the pool's nodes may have allocatable."""

    model_config = PolicySection.model_config | {"extra": "allow"}
    __pydantic_extra__: dict[str, Quantity] = Field(init=False)

    nodes: int | None = Field(None, ge=0)
    price: Price | None = Field(None, description="The most that its nodes may cost an hour.")


class Headroom(PolicySection):
    count: int = Field(ge=0, le=10_000, description="Keep free space for this many pods.")
    requests: dict[str, Quantity] = Field(description="Of each.")


class ClusterApiSource(PolicySection):
    """The pool's MachineDeployments are those of this Cluster that have the label `deadreckon.io/pool`."""

    namespace: str = Field(pattern=r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", max_length=63, description="Of the Cluster.")
    cluster: str = Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=63, description="The Cluster's name.")
    version: Literal["v1beta2", "v1beta1"] = Field("v1beta2", description="Before Cluster API 1.11, v1beta1.")


class PoolProvider(PolicySection):
    parameters: dict[str, str] | None = Field(None, description="Handed to the hook. A change to them is drift.")
    cluster_api: ClusterApiSource | None = Field(None, description="Scale MachineDeployments, and run no hook.")

    @model_validator(mode="after")
    def _has_one_provider(self) -> Self:
        if self.cluster_api and self.parameters:
            raise ValueError("parameters are for the hook, and cannot be combined with clusterApi")
        return self


class PoolName(Schema):
    name: Name
    uid: Identifier | None = Field(None, description="Of the NodePool object.")


class PoolDeclared(PoolName, PolicySection):
    generation: Int64 | None = None
    resource_version: ResourceVersion | None = None
    zones: tuple[Name, ...] = Field((), description="Without any, its nodes have no zone.")
    types: tuple[NodeType, ...] = Field(min_length=1)
    labels: dict[str, str] | None = None
    taints: tuple[PoolTaint, ...] | None = None
    startup_taints: tuple[PoolTaint, ...] | None = Field(None, description="Something else removes them after boot.")
    limits: PoolLimits | None = None
    provider: PoolProvider | None = None
    headroom: Headroom | None = None
    buys_for: tuple[Name, ...] | None = Field(None, description="Other schedulers, for whose pods it buys too.")
    dry_run: bool = Field(False, description="Say what it would buy, as `node.propose`, and buy nothing.")
    budgets: tuple[PoolBudget, ...] | None = Field(
        None, max_length=50, description="How many of its nodes may be disrupted at once. Where none applies, 10%."
    )
    disruption: PoolDisruption | None = None
    expire_after_seconds: Period | None = Field(None, description="Replace a node that is this old.")

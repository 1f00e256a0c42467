"""A pool's declaration: what may be bought, at what price, and within what limits."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from deadreckon.schemas.base import Identifier, Int64, Name, Schema
from deadreckon.schemas.declarations import Period, PolicySection
from deadreckon.schemas.kinds.metadata import ResourceVersion
from deadreckon.schemas.pools.consistency import mistakes_in
from deadreckon.schemas.pools.devices import PoolDevices
from deadreckon.schemas.pools.disruption import PoolBudget, PoolDisruption
from deadreckon.schemas.pools.syntax import Amounts, LabelKey, LabelName, Labels, LabelValue, pool_name
from deadreckon.schemas.quantity import Quantity

POOL_KIND = "NodePool"

CapacityType = Literal["on-demand", "spot", "reserved"]
# For an hour, in one currency for all pools.
Price = Annotated[float, Field(ge=0, le=100_000)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Note = Annotated[str, Field(max_length=1024)]
_MILLIONTHS = 1_000_000


def in_millionths(price: float) -> int:
    """The model counts money in whole millionths, so that sums do not depend on their order."""
    return round(price * _MILLIONTHS)


def as_price(millionths: int) -> float:
    return millionths / _MILLIONTHS


class PoolTaint(PolicySection):
    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeType(PolicySection):
    name: LabelName
    price: Price = Field(description="For an hour, in one currency for all pools.")
    allocatable: Amounts = Field(description="Before DaemonSets. `pods` is 110 unless stated.")
    labels: Labels | None = None
    zones: tuple[LabelName, ...] | None = Field(
        None, max_length=64, description="Where it is sold; else in all of the pool's."
    )
    capacity_type: CapacityType = "on-demand"
    max_nodes: Count | None = Field(None, description="The most nodes of it, over all of its zones.")


class PoolLimits(PolicySection):
    """Any other key is a resource, such as `cpu`, with the most that the pool's nodes may have allocatable."""

    model_config = PolicySection.model_config | {"extra": "allow"}
    __pydantic_extra__: dict[str, Quantity] = Field(init=False)

    nodes: Count | None = None
    price: Price | None = Field(None, description="The most that its nodes may cost an hour.")


class Headroom(PolicySection):
    count: int = Field(ge=0, le=10_000, description="Keep free space for this many pods.")
    requests: Amounts = Field(description="Of each.")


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
    name: Annotated[str, AfterValidator(pool_name)]
    generation: Int64 | None = None
    resource_version: ResourceVersion | None = None
    catalogue_version: ResourceVersion | None = Field(None, description="Of the ConfigMap that its types are from.")
    notes: tuple[Note, ...] | None = Field(None, max_length=8, description="On its catalogue, for its owner.")
    zones: tuple[LabelName, ...] = Field((), max_length=64, description="Without any, its nodes have no zone.")
    types: tuple[NodeType, ...] = Field(min_length=1)
    labels: Labels | None = Field(None, description="Of all of its nodes. A type's own come first.")
    taints: tuple[PoolTaint, ...] | None = Field(None, max_length=24)
    startup_taints: tuple[PoolTaint, ...] | None = Field(
        None, max_length=24, description="Something else removes them after boot."
    )
    limits: PoolLimits | None = None
    provider: PoolProvider | None = None
    headroom: Headroom | None = None
    buys_for: tuple[Name, ...] | None = Field(
        None, max_length=16, description="Other schedulers, for whose pods it buys too."
    )
    dry_run: bool = Field(False, description="Say what it would buy, as `node.propose`, and buy nothing.")
    budgets: tuple[PoolBudget, ...] | None = Field(
        None, max_length=50, description="How many of its nodes may be disrupted at once. Where none applies, 10%."
    )
    disruption: PoolDisruption | None = None
    expire_after_seconds: Period | None = Field(None, description="Replace a node that is this old.")
    devices: tuple[PoolDevices, ...] | None = Field(
        None, max_length=64, description="What its nodes will publish in ResourceSlices."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if mistake := next(mistakes_in(self.to_json()), None):
            # Unlike a ValueError, this keeps the field's path.
            raise ValidationError.from_exception_data(
                POOL_KIND, [{"type": "value_error", "loc": mistake[0], "input": None, "ctx": {"error": mistake[1]}}]
            )
        return self

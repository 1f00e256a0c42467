"""What the `/state` routes are asked and answer, and how each answer is made from table rows."""

from typing import Literal, Self

from pydantic import ConfigDict, Field

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.concerns.launches import HostRow
from deadreckon.schemas.pools.commands import Purpose
from deadreckon.schemas.pools.declaration import as_price
from deadreckon.schemas.pools.rows import PoolRow, PurchaseRow, PurchaseStage
from deadreckon.schemas.stored.rows import ObjectRow, PodRow, Stage

_AMOUNTS = "CPU in millicores, memory in bytes."
_OF_NOW = "As of now, and not of the checkpoint. Absent while the cluster is halted or lost."


class TablesQuery(Schema):
    model_config = ConfigDict(extra="forbid")

    cluster: str | None = Field(None, min_length=1, max_length=253, description="Default: the server's own.")


class PagedQuery(TablesQuery):
    start: str = Field("", max_length=1100, description="The `next` of the page before. Default: the first page.")


class CheckpointPlace(Schema):
    offset: int = Field(description="Of the last journal entry in it.")
    time: str = Field(description="Of that entry.")


class StateAnswer(Schema):
    """Everything in one answer is of one whole checkpoint."""

    cluster: str
    revision: int
    checkpoint: CheckpointPlace
    decided_offset: int | None = Field(
        None, description="Of the last entry that the worker has decided. Absent while the cluster is halted or lost."
    )
    worker_ready: bool = Field(description="As `/readyz`. If false, the journal may have gone on without this worker.")


class SilentRole(Schema):
    role: Literal["watcher", "actuator", "launcher"]
    node: str = Field(description="Of a launcher; otherwise empty.")
    since: str | None = Field(None, description="When it was last known to be at work. Absent if it never was.")
    problem: str = Field(description="What it says keeps it from its work; empty if it says nothing.")
    message: str


class ClusterAnswer(StateAnswer):
    logic: int
    mode: Literal["live", "shadow"]
    paused: bool
    stale: bool | None = Field(None, description=f"The watcher is silent, so nothing is decided. {_OF_NOW}")
    silent: list[SilentRole] | None = Field(None, description=f"The roles whose heartbeats are missing. {_OF_NOW}")


class PagedAnswer(StateAnswer):
    next: str | None = Field(None, description="The `start` of the next page. Absent on the last.")


class NodeState(Schema):
    name: str
    ready: bool
    unschedulable: bool
    allocatable: dict[str, int] = Field(description=_AMOUNTS)
    labels: dict[str, str]
    taints: list[tuple[str, str, str]] = Field(description="Key, value and effect.")

    @classmethod
    def of(cls, row: ObjectRow) -> Self:
        return cls.model_validate(row.fact)


class PodState(Schema):
    namespace: str
    name: str
    uid: str
    phase: str
    stage: Stage | Literal["bound", "finished", "unscheduled"] = Field(
        description="`assumed` if we bound it and have not seen that yet. `unscheduled` if it is not ours to place."
    )
    node: str = Field(description="That it is on, or is counted against; empty if there is none.")
    requests: dict[str, int] = Field(description=_AMOUNTS)
    message: str = Field(description="Why it waits, if it does.")

    @classmethod
    def of(cls, row: PodRow) -> Self:
        fact, scheduling, permit = row.fact, row.scheduling, row.permit
        return cls(
            namespace=fact["namespace"],
            name=fact["name"],
            uid=fact["uid"],
            phase=fact["phase"],
            stage=_stage(row),
            node=scheduling.target if scheduling else fact.get("node", ""),
            requests=fact["shape"].get("requests", {}),
            message=(scheduling and scheduling.message) or (permit and permit.message) or "",
        )


def _stage(row: PodRow) -> Stage | Literal["bound", "finished", "unscheduled"]:
    if row.scheduling:
        return row.scheduling.stage
    if row.fact["phase"] in ("Succeeded", "Failed"):
        return "finished"
    if row.fact.get("node"):
        return "bound"
    return "gated" if row.fact.get("gates") else "unscheduled"


class HostLaunches(Schema):
    host: str
    limit: int = Field(description="Its VM slots.")
    held: int = Field(description="Slots that a pod holds.")
    waiting: int = Field(description="Pods that wait for a slot.")
    launched: int
    failed: int
    excluded: bool = Field(description="Left out of placement for its failed launches.")

    @classmethod
    def of(cls, host: str, row: HostRow) -> Self:
        return cls(
            host=host,
            limit=row.limit,
            held=len(row.holders),
            waiting=len(row.waiting),
            launched=row.launched,
            failed=row.failed,
            excluded=row.excluded,
        )


class PoolState(Schema):
    name: str
    deleted: bool = Field(description="It stays until its last machine has gone.")
    dry_run: bool = Field(description="As the pool states it. The policy and shadow mode can also make it so.")
    zones: list[str]
    types: int = Field(description="How many it has.")
    limits: Json = Field(description="As the pool states them.")

    @classmethod
    def of(cls, row: PoolRow) -> Self:
        declared = row.declared
        return cls.model_validate({"limits": {}, **declared, "deleted": row.deleted, "types": len(declared["types"])})


class NodeLaunchState(Schema):
    launch: str
    pool: str
    type: str
    zone: str
    capacity_type: str
    price: float = Field(description="For an hour.")
    stage: PurchaseStage
    purpose: Purpose
    node: str = Field(description="Empty until it has registered.")
    pods: int = Field(description="How many it keeps space for.")
    replaces: list[str] = Field(description="The nodes that it takes the place of.")

    @classmethod
    def of(cls, launch: str, row: PurchaseRow) -> Self:
        changed = {"launch": launch, "price": as_price(row.price), "pods": len(row.pods)}
        same = {name: getattr(row, name) for name in cls.model_fields.keys() - changed.keys()}
        return cls.model_validate(same | changed, by_name=True)


class NodesAnswer(PagedAnswer):
    nodes: list[NodeState]


class NodeAnswer(StateAnswer):
    node: NodeState
    bound_pods: list[PodState] = Field(description="Seen bound to it, and unfinished.")
    launches: HostLaunches | None = Field(None, description="If it is a VM host.")


class PodsAnswer(PagedAnswer):
    pods: list[PodState]


class LaunchesAnswer(PagedAnswer):
    hosts: list[HostLaunches]


class PoolsAnswer(PagedAnswer):
    pools: list[PoolState]


class NodeLaunchesAnswer(PagedAnswer):
    launches: list[NodeLaunchState]

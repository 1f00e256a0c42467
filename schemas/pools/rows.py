"""The rows of pools and purchases. Prices are in millionths."""

from dataclasses import dataclass, field
from typing import Literal

from deadreckon.schemas.base import Json
from deadreckon.schemas.declarations import RowSection
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.commands import Purpose

PurchaseStage = Literal["drafted", "proposed", "requested", "registered", "ready", "abandoning"]


@dataclass(slots=True)
class PoolRow:
    """Keyed by name. A deleted pool stays until its last machine has gone."""

    declared: Json
    deleted: bool = False
    # The last list of NodePools that had it.
    seen: int = 0
    # Why a later declaration is not in force.
    refusal: str = ""
    refused_generation: int = 0


@dataclass(slots=True)
class PoolStatusRow:
    """Keyed by the pool's name: what was last sent. Apart from the pool's row, which is large."""

    status: Json
    sent_at: int


@dataclass(slots=True)
class RunnerUp:
    """The next cheapest type that would have held the same pods."""

    pool: str
    type: str
    capacity_type: str
    price: int


@dataclass(slots=True)
class PurchaseRow:
    """Keyed by launch id."""

    pool: str
    type: str
    zone: str
    capacity_type: str
    price: int
    # The node that it should become, without its start-up taints, under a name that no Node can have.
    expected: NodeFact
    purpose: Purpose
    stage: PurchaseStage = "drafted"
    # When it reached this stage.
    since_at: int = 0
    requested_at: int = 0
    # Its Node, once that has registered.
    node: str = ""
    # The UIDs of the pods that it keeps space for.
    pods: list[str] = field(default_factory=list)
    # The DaemonSets, as namespace/name, that it keeps space for, until their pods come.
    daemons: list[str] = field(default_factory=list)
    runner_up: RunnerUp | None = None
    # The nodes that it takes the place of.
    replaces: list[str] = field(default_factory=list)
    # As its pool stated them when it was ordered, so that a repeat is the same and reaches the same provider.
    provider: Json = field(default_factory=dict)
    startup_taints: list[tuple[str, str, str]] = field(default_factory=list)
    # How often the command of this stage has been sent, and when it is due again.
    sends: int = 0
    repeat_at: int = 0
    # When it was first known to have a machine, on the journal's clock; and the provider's name for that.
    created_time: int = 0
    machine: str = ""
    # Why its provider's last call had no clear outcome.
    provider_error: str = ""
    # Since when it has had no pods.
    idle_at: int | None = None
    # It was in flight when another launch of its pool failed, so its own failure is part of that one.
    shares_failure: bool = False
    # Why it is being abandoned.
    abandon_code: str = ""
    abandon_message: str = ""


POOLS = RowSection("pool", "nodes", PoolRow)
POOL_STATUSES = RowSection("pool_status", "nodes", PoolStatusRow)
PURCHASES = RowSection("purchase", "nodes", PurchaseRow)

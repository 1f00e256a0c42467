"""The commands, rows and policy of consolidation."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from pydantic import Field

from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.preparation import HoldsRow
from deadreckon.schemas.declarations import (
    CommandData,
    ConcernSchemas,
    EventType,
    Expiring,
    Period,
    PolicySection,
    RowSection,
    Seconds,
)
from deadreckon.schemas.disruption import (
    WEEKDAYS as WEEKDAYS,
    NodeLimit,
    TimeOfDay as TimeOfDay,
    Weekday as Weekday,
    WeeklyWindow,
)
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.pools.disruption import BudgetReason
from deadreckon.schemas.pools.events import NodeInterrupted
from deadreckon.schemas.pools.replacing_rows import INTERRUPTIONS, POOL_NODES, REPLACEMENTS, SEARCH, NewNode

# A node is underused if it has pods to move.
DrainReason = Literal["empty", "underused"]
DRAIN_REASONS: tuple[DrainReason, ...] = get_args(DrainReason)
Cause = BudgetReason | Literal["interrupted"]


class OnNode(CommandData):
    node: str
    uid: str
    plan: str = Field(description="The value of the taint `deadreckon.io/disrupted`.")


class NodeDisruption(OnNode, Expiring):
    pass


class NodeCordon(NodeDisruption):
    """Add the taint `deadreckon.io/disrupted:NoSchedule`."""

    TYPE = "node.cordon"


class NodeUncordon(OnNode):
    """Remove that taint, if it has this plan's value."""

    TYPE = "node.uncordon"


class NodeRemove(NodeDisruption):
    """Run the hook and delete the empty node, or mark it drained."""

    TYPE = "node.remove"

    pool: str | None = Field(None, description="For a node of a known pool, whose provider deletes the machine.")
    launch: str | None = Field(None, description="Of a pool's node that has this label.")
    provider: Json | None = Field(None, description="As the pool states it.")


class NodePlan(CommandData):
    """A dry run found that this node could be emptied or replaced. Nothing to apply."""

    TYPE = "node.plan"

    node: str
    moves: dict[str, str] = Field(description="Where each pod, as namespace/name, would go.")
    cause: BudgetReason | None = Field(None, description="For a pool's node.")
    saving: float | None = Field(None, description="For a pool's node: an hour's price, less that of the new nodes.")
    replaces: list[str] | None = Field(None, description="For a replacement: this node, and those that go with it.")
    new_nodes: list[Json] | None = Field(
        None, description="What would be bought. `moves` calls them `new/1` and so on."
    )


@dataclass(slots=True)
class DrainRow:
    plan: str
    node_uid: str
    started_at: int
    stage: Literal["cordoning", "settling", "evicting", "removing", "drained"] = "cordoning"
    # When this stage began or its commands were last sent.
    acted_at: int = 0
    # The pods that have been told to go, and their workloads.
    leaving: list[str] = field(default_factory=list)
    workloads: list[str] = field(default_factory=list)
    # A pod of one of those workloads that has arrived on the node since.
    returned: str = ""
    progressed_at: int = 0
    # Since when it waits only for volumes to detach.
    emptied_at: int | None = None
    # For a pool's node: what its budgets count it as.
    cause: Cause | None = None


@dataclass(slots=True)
class EvictionRow:
    """A pod that was told to go, and whose workload has yet to recover."""

    fact: PodFact
    sent_at: int
    # Those that it spends.
    budgets: list[str]
    preempted: bool = False
    # Its budget's status has been seen to fall since.
    reported: bool = False
    gone_at: int | None = None
    # The UID of the next pod of its workload that reached a node.
    replacement: str = ""


@dataclass(slots=True)
class FailedDrainsRow:
    count: int
    retry_at: int
    cause: str


@dataclass(slots=True)
class MoveRow:
    """Space kept for the replacement of a pod that a drain displaces."""

    fact: PodFact
    source: str
    target: str
    claimable: bool = False


@dataclass(slots=True)
class ConsolidationRow:
    passes: int = 0
    attempted_at_revision: int = 0
    started_at: int | None = None
    started_from_revision: int = 0
    cursor: int = 0
    fruitful: bool = False
    quiet_checked_at: int = 0


@dataclass(slots=True)
class PassOrderRow:
    nodes: list[str]


@dataclass(slots=True)
class DryPlanRow:
    # pod uid: node
    moves: dict[str, str]
    found_in_pass: int
    # For a pool's node.
    cause: BudgetReason | None = None
    saving: int | None = None
    # The other nodes that a replacement takes, and what it buys.
    partners: list[str] = field(default_factory=list)
    new_nodes: list[NewNode] = field(default_factory=list)


class DisruptionWindow(WeeklyWindow):
    reasons: tuple[DrainReason, ...] = Field(DRAIN_REASONS, min_length=1, description="The nodes that it is for.")


class ConsolidationPolicy(PolicySection):
    enabled: bool = Field(True, description="Run passes at all. Only labelled nodes and pools' are candidates.")
    dry_run: bool = Field(False, description="Report plans as `node.plan` and change nothing.")
    quiet_seconds: Seconds = Field(60, description="A node is a candidate once its pods are unchanged for this long.")
    max_disrupted_percent: int = Field(10, ge=0, le=100, description="Labelled nodes disrupted at once, rounded up.")
    max_empty_nodes: NodeLimit = Field("100%", description="Of those, the empty ones: a count or a percentage.")
    max_underused_nodes: NodeLimit = Field("100%", description="And the ones with pods to move, likewise.")
    windows: tuple[DisruptionWindow, ...] = Field(
        (), max_length=50, description="If there are any, drain only within these [times](consolidation.md#when)."
    )
    interval_seconds: Period = Field(10, description="The least time between two passes.")
    recheck_seconds: Seconds = Field(15, description="Wait between seeing the cordon and checking the plan again.")
    timeout_seconds: Period = Field(600, description="Give up on a drain that makes no progress for this long.")
    replacement_seconds: Period = Field(60, description="Expect a replacement for this long after its pod has gone.")
    detach_seconds: Seconds = Field(300, description="The longest wait for an emptied node's volumes to detach.")
    backoff_seconds: Period = Field(3600, description="Wait after a drain that evicted in vain; it doubles each time.")
    max_backoff_seconds: Period = Field(604_800, description="The longest wait after a failed drain.")
    new_node_seconds: Seconds = Field(
        900, description="A node this new stays while a pod is pending or a daemon unready."
    )
    keep_preferences: bool = Field(True, description="Make no move that worsens a preferred affinity or a soft spread.")
    keep_scratch_data: bool = Field(
        False, description="Move no pod that has an emptyDir, ephemeral or hostPath volume."
    )
    move_single_replicas: bool = Field(True, description="Move a workload's only replica even if it has no budget.")
    rest_seconds: Seconds = Field(300, description="Leave a node alone after draining onto it or giving up on it.")


PROGRESS = RowSection("consolidation", "revision", ConsolidationRow)
PASS_ORDER = RowSection("pass", "revision", PassOrderRow)
DRAINS = RowSection("drain", "nodes", DrainRow)
MOVES = RowSection("move", "nodes", MoveRow)
MOVE_HOLDS = RowSection("move_holds", "nodes", HoldsRow)
EVICTIONS = RowSection("eviction", "nodes", EvictionRow)
FAILED_DRAINS = RowSection("failed_drains", "nodes", FailedDrainsRow)
DRY_PLANS = RowSection("dry", "nodes", DryPlanRow)

CONSOLIDATION = ConcernSchemas(
    events={
        "node.interrupted": EventType(NodeInterrupted, "nodes", "Its machine is about to be taken away.", since_logic=6)
    },
    commands=(NodeCordon, NodeUncordon, NodeRemove, NodePlan),
    rows=(
        PROGRESS,
        PASS_ORDER,
        DRAINS,
        MOVES,
        MOVE_HOLDS,
        EVICTIONS,
        FAILED_DRAINS,
        DRY_PLANS,
        POOL_NODES,
        SEARCH,
        REPLACEMENTS,
        INTERRUPTIONS,
    ),
    policy=ConsolidationPolicy,
)

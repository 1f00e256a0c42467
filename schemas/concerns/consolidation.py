"""The commands, rows and policy of consolidation."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from deadreckon.schemas.declarations import (
    CommandData,
    ConcernSchemas,
    Expiring,
    Period,
    PolicySection,
    RowSection,
    Seconds,
)
from deadreckon.schemas.kinds.pod import PodFact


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


class NodePlan(CommandData):
    """A dry run found that this node could be emptied. Nothing to apply."""

    TYPE = "node.plan"

    node: str
    moves: dict[str, str] = Field(description="Where each pod, as namespace/name, would go.")


@dataclass(slots=True)
class DrainRow:
    plan: str
    node_uid: str
    started_at: int
    stage: Literal["cordoning", "settling", "evicting", "removing", "drained"] = "cordoning"
    # When this stage began or its commands were last sent.
    acted_at: int = 0
    leaving: list[str] = field(default_factory=list)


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


class ConsolidationPolicy(PolicySection):
    enabled: bool = Field(True, description="Run passes at all. Only labelled nodes are ever candidates.")
    dry_run: bool = Field(False, description="Report plans as `node.plan` and change nothing.")
    quiet_seconds: Seconds = Field(60, description="A node is a candidate once its pods are unchanged for this long.")
    max_disrupted_percent: int = Field(10, ge=0, le=100, description="Labelled nodes disrupted at once, rounded up.")
    interval_seconds: Period = Field(10, description="The least time between two passes.")
    recheck_seconds: Seconds = Field(15, description="Wait between seeing the cordon and checking the plan again.")
    timeout_seconds: Period = Field(600, description="Give up on a drain that takes longer than this.")
    new_node_seconds: Seconds = Field(
        900, description="A node this new stays while a pod is pending or a daemon unready."
    )
    keep_preferences: bool = Field(True, description="Make no move that worsens a preferred affinity or a soft spread.")
    keep_scratch_data: bool = Field(False, description="Move no pod that has an emptyDir or a hostPath volume.")
    rest_seconds: Seconds = Field(300, description="Leave a node alone after draining onto it or giving up on it.")


PROGRESS = RowSection("consolidation", "revision", ConsolidationRow)
PASS_ORDER = RowSection("pass", "revision", PassOrderRow)
DRAINS = RowSection("drain", "nodes", DrainRow)
MOVES = RowSection("move", "nodes", MoveRow)
DRY_PLANS = RowSection("dry", "nodes", DryPlanRow)

CONSOLIDATION = ConcernSchemas(
    commands=(NodeCordon, NodeUncordon, NodeRemove, NodePlan),
    rows=(
        PROGRESS,
        PASS_ORDER,
        DRAINS,
        MOVES,
        DRY_PLANS,
    ),
    policy=ConsolidationPolicy,
)

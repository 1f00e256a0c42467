"""The commands and rows that keep a preemption from doing harm in vain."""

from dataclasses import dataclass, field

from pydantic import Field

from deadreckon.schemas.declarations import CommandData, ConcernSchemas, Expiring, RowSection


class OnFence(CommandData):
    node: str
    uid: str
    fence: str = Field(description="The value of the taint `deadreckon.io/preempting`.")


class NodeFence(OnFence, Expiring):
    """Add the taint `deadreckon.io/preempting:NoSchedule`, which keeps other schedulers out. Repeated until seen."""

    TYPE = "node.fence"


class NodeUnfence(OnFence):
    """Remove the taint `deadreckon.io/preempting`, if it has this value. Repeated until seen."""

    TYPE = "node.unfence"


@dataclass(slots=True)
class AttemptRow:
    """One pod's preemption on one node, from its nomination until it runs. Keyed by its UID."""

    node: str
    began_at: int
    needs_fence: bool
    # Nothing is evicted yet, because the fence is not yet seen.
    awaits_fence: bool
    # The UID of each pod that it counts on to leave: by when.
    deadlines: dict[str, int] = field(default_factory=dict)
    evicted: list[str] = field(default_factory=list)


@dataclass(slots=True)
class OverdueRow:
    """A victim that did not leave in time. Keyed by its UID."""

    node: str


@dataclass(slots=True)
class FailuresRow:
    """The preemptions of one workload that evicted pods and gained nothing."""

    count: int = 0
    failed_at: int = 0
    retry_at: int = 0
    # The UID of the latest preemptor, and what went wrong for it.
    pod: str = ""
    cause: str = ""
    # Whether a victim was seen to go. If none was, the fault may be ours, and may pass.
    cost_pods: bool = False
    nodes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class FenceRow:
    """Keyed by its node."""

    value: str
    sent_at: int


ATTEMPTS = RowSection("preemption", "pods", AttemptRow)
OVERDUE_VICTIMS = RowSection("overdue", "pods", OverdueRow)
FAILURES = RowSection("failed_preemptions", "pods", FailuresRow)
FENCES = RowSection("fence", "nodes", FenceRow)

PREEMPTION = ConcernSchemas(commands=(NodeFence, NodeUnfence), rows=(ATTEMPTS, OVERDUE_VICTIMS, FAILURES, FENCES))

"""The rows of a plan that is under way. It is made in slices, so that binds do not wait."""

from dataclasses import dataclass, field
from typing import Literal

from deadreckon.schemas.declarations import RowSection
from deadreckon.schemas.pools.packing import PackProblem

# A priority negated, a line's key and a scheduler's name. Lines are planned for in this order.
LineOrder = tuple[int, str, str]


@dataclass(slots=True)
class PodGroupPlan:
    """Pods that can take each other's place."""

    pods: list[str]
    # No rule of its own or of another pod says whom it may share a node or a zone with.
    is_plain: bool
    minds_domains: bool


@dataclass(slots=True)
class StatedProblem:
    problem: PackProblem
    # By the problem's offers: pool, type, zone and capacity type.
    offers: list[tuple[str, str, str, str]]
    groups: list[PodGroupPlan]
    # By the problem's demands.
    group_of: list[int]


@dataclass(slots=True)
class BatchRow:
    # When the first pod of the open batch was found not to fit.
    opened_at: int | None = None
    # The revision at which headroom was last looked at.
    headroom_revision: int = 0
    # line key: the code of the reason for which its first pod was told that nothing can be bought.
    told: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class RoundPodsRow:
    pods: list[str]


@dataclass(slots=True)
class RoundRow:
    """One bounded part of a batch."""

    stage: Literal["gathering", "filling", "stating", "packing", "assigning", "improvising", "ordering", "over"] = (
        "gathering"
    )
    # It takes the lines after the one, up to the other.
    after: LineOrder | None = None
    last: LineOrder | None = None
    has_more_pods: bool = False
    has_more_lines: bool = False
    # How far this stage has come: pods looked at, or the packer's slices.
    cursor: int = 0
    has_progressed: bool = False
    # Pods that need no new node once the others have theirs, each with the node that would take it.
    homes: list[tuple[str, str]] = field(default_factory=list)
    # Its drafts by launch id, each with how many more pods of each group it was packed for.
    drafts: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    # Pods that found no place where they were packed, to be tried once the others have theirs.
    put_off: list[str] = field(default_factory=list)
    told: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class HeadroomRow:
    """Keyed by pool, while nodes that were bought for its headroom have given none."""

    failures: int
    retry_at: int


BATCH = RowSection("batch", "revision", BatchRow)
ROUND = RowSection("round", "revision", RoundRow)
ROUND_PODS = RowSection("round_pods", "revision", RoundPodsRow)
ROUND_PROBLEM = RowSection("round_problem", "revision", StatedProblem)
HEADROOM = RowSection("headroom", "nodes", HeadroomRow)

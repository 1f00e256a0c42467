"""The rows of replacing a pool's nodes. Prices are in millionths."""

from dataclasses import dataclass, field
from typing import Literal

from deadreckon.schemas.declarations import RowSection
from deadreckon.schemas.pools.disruption import BudgetReason


@dataclass(slots=True)
class PoolNodeRow:
    """Keyed by node."""

    uid: str
    # Stands in for a missing creation time.
    seen_at: int
    # When its launch ended, if we saw that.
    bought_at: int | None = None
    # If it replaced others: a digest of all prices then, and how many replacements in a row followed a price change.
    prices: str = ""
    price_changes: int = 0
    # The drift that it joined with, through no change of its pool. Its successor would have the same.
    excused: str = ""
    # Since when it is drifted or expired, and when we last warned that it is still there.
    due_at: int | None = None
    warned_at: int | None = None
    # When a replacement was last searched for, and why none was found.
    searched_at: int | None = None
    verdict: str = ""
    # How many searches in a row found nothing again, with its pods unchanged.
    fruitless_repeats: int = 0


@dataclass(slots=True)
class SearchRow:
    """The search for a replacement, which tries one set of nodes at a time. It has one row."""

    # When anything last changed that could alter a verdict.
    changed_at: int = 0
    failed_in_pass: int = 0
    # The node that is in every set, while a search is under way.
    node: str = ""
    sets: list[list[str]] = field(default_factory=list)
    attempt: int = 0
    best_attempt: int | None = None
    best_surplus: int = 0
    verdict: str = ""
    pass_began_at: int = 0


@dataclass(slots=True)
class NewNode:
    pool: str
    type: str
    zone: str
    capacity_type: str
    price: int
    launch: str = ""
    node: str = ""


@dataclass(slots=True)
class ReplacementRow:
    """Keyed by the first of its old nodes."""

    cause: BudgetReason
    old_nodes: list[str]
    old_price: int
    new_nodes: list[NewNode]
    # The old nodes whose drains have yet to begin, in order, each with its UID.
    waiting: list[tuple[str, str]]
    progressed_at: int
    stage: Literal["launching", "draining"] = "launching"


@dataclass(slots=True)
class AwaitedPod:
    """A launch keeps space for the successor of this pod."""

    uid: str
    group: str
    launch: str


@dataclass(slots=True)
class InterruptionRow:
    """Keyed by node."""

    uid: str
    # When the machine should be gone.
    deadline_at: int
    is_provided_for: bool = False
    launches: list[str] = field(default_factory=list)
    awaited: list[AwaitedPod] = field(default_factory=list)


POOL_NODES = RowSection("pool_node", "nodes", PoolNodeRow)
SEARCH = RowSection("replacement_search", "revision", SearchRow)
REPLACEMENTS = RowSection("replacement", "nodes", ReplacementRow)
INTERRUPTIONS = RowSection("interruption", "nodes", InterruptionRow)

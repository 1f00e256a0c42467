"""Gangs: pods that start together or not at all."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Name
from deadreckon.schemas.declarations import CommandData, ConcernSchemas, Period, PolicySection, RowSection, Seconds

GangState = Literal[
    "empty",
    "unknown",
    "refused",
    "gathering",
    "blocked",
    "checking",
    "preempting",
    "buying",
    "starting",
    "partial",
    "running",
    "finished",
]
# What is freed for a gang that waits; its `minResources`; its places while victims leave or nodes are on their way;
# the places of members whose binds were rejected.
EarmarkPurpose = Literal["hold", "minResources", "places", "rebind"]


class GangPolicy(PolicySection):
    hold_after_seconds: Seconds = Field(60, description="The first gang to have waited this long holds what is freed.")
    hold_seconds: Seconds = Field(1800, description="The longest hold, and the gang's pause after it. 0: no holds.")
    reserve_seconds: Seconds = Field(600, description="Keep `minResources` this long for pods that are yet to come.")
    complete_seconds: Period = Field(300, description="Release a gang that is only partly bound after this long.")
    max_releases: int = Field(2, ge=0, le=100, description="Evict one gang's bound members this often at most.")
    topology_levels: tuple[Name, ...] | None = Field(
        None, max_length=8, description="Node labels, [narrowest first](gangs.md#topology)."
    )
    enqueue_volcano_groups: bool = Field(
        False, description="Admit every Volcano PodGroup, as is done when a profile is named `volcano`."
    )


class PodGroupStatus(CommandData):
    """Write the status of a Volcano or Kubernetes PodGroup."""

    TYPE = "podgroup.status"

    api_version: str
    namespace: str
    name: str
    uid: str
    state: GangState
    message: str


@dataclass(slots=True)
class GangRow:
    """A gang that has members or a PodGroup, by NAMESPACE/NAME/API."""

    # It has had a member that is ours to place.
    is_ours: bool = False
    # Of its waiting members, and what they are told.
    state: GangState = "empty"
    message: str = ""
    code: str = ""
    # Since when it has had waiting members, and since when enough of them have found no room.
    waiting_at: int | None = None
    blocked_at: int | None = None
    has_warned: bool = False
    # Of the fields that it was last warned of.
    unheeded: list[str] = field(default_factory=list)
    # It is not tried again before this; and what wakes it besides free space.
    retry_at: int = 0
    tags: list[str] = field(default_factory=list)
    explained_at: int = 0
    # When we bound its first members, and whether enough of them have been seen bound since.
    started_at: int | None = None
    is_complete: bool = False
    # The value of its required label, if it has one yet, and those of its preferred label.
    domain: list[str] = field(default_factory=list)
    near: list[str] = field(default_factory=list)
    # Whether `minResources` have been seen to, for the time before its first pod.
    has_reserved: bool = False
    partial_at: int | None = None
    # UID: the node of its rejected bind
    rejected: dict[str, str] = field(default_factory=dict)
    has_given_up: bool = False
    releases: int = 0
    # The members that are being evicted, why, and until when that is repeated.
    leaving: list[str] = field(default_factory=list)
    leaving_reason: str = ""
    leaving_until: int = 0
    evicts_at: int = 0
    # It starts nothing, holds nothing or buys nothing before these.
    starts_at: int = 0
    holds_at: int = 0
    buys_at: int = 0
    purchases: int = 0
    launches: list[str] = field(default_factory=list)
    why_not_bought: str = ""
    # The message of the last `podgroup.status`, and when that may be repeated.
    published: str = ""
    publishes_at: int = 0


@dataclass(slots=True)
class EarmarkRow:
    """The free space that a gang keeps from pods of its priority or below, by its key."""

    purpose: EarmarkPurpose
    priority: int
    ends_at: int
    # node: amounts
    nodes: dict[str, dict[str, int]]
    # On the journal's clock: a pod that ends by then may use it.
    lends_until: int = 0
    # A hold for members that a started gang lacks. It stands beside the waiting gangs' one hold, and goes before it.
    is_repair: bool = False


GANG_ROWS = RowSection("gang", "pods", GangRow)
EARMARKS = RowSection("earmark", "pods", EarmarkRow)

GANGS = ConcernSchemas(
    commands=(PodGroupStatus,), rows=(GANG_ROWS, EARMARKS), subjects=("podgroup",), policy=GangPolicy
)

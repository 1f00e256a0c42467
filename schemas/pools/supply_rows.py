"""What launches have taught of pools, offers and pods. Times are on the model's clock, unless named `time`."""

from dataclasses import dataclass, field

from deadreckon.schemas.declarations import ChunkRow, RowSection


@dataclass(slots=True)
class LaunchFailure:
    launch: str
    type: str
    zone: str
    code: str
    message: str
    time: int


@dataclass(slots=True)
class LaunchRecordRow:
    """Keyed by pool."""

    # By "joined", "soldOut", "failed", "unneeded" and "found".
    outcomes: dict[str, int] = field(default_factory=dict)
    last_failure: LaunchFailure | None = None
    # Failures since a node last joined. Launches that were in flight together count as one.
    failures: int = 0
    # The provider's words for the last of those.
    cause: str = ""
    paused_until: int = 0
    # A digest of the declaration that they happened under.
    declaration: str = ""


@dataclass(slots=True)
class OfferTroubleRow:
    """An offer that is sold out, or whose launches fail. Keyed by a digest of `offer`."""

    # Pool, type, zone and capacity type.
    offer: tuple[str, str, str, str]
    is_sold_out: bool = False
    shunned_until: int = 0
    failures: int = 0
    failed_at: int = 0
    cause: str = ""
    # How many of the pool's launches had joined before its first failure.
    joined_before: int = 0


@dataclass(slots=True)
class MeasuredTypeRow:
    """A type whose nodes are smaller than declared. Keyed by pool/type."""

    declared: dict[str, int]
    allocatable: dict[str, int]


@dataclass(slots=True)
class BuyingBackOffRow:
    """Pods that did not land on the node bought for them. Keyed by their owner, or by a digest of their shape."""

    pool: str
    node: str
    obstacle: str
    times: int
    until: int


@dataclass(slots=True)
class AuditRow:
    """Keyed by pool. The row with an empty key says, while it lasts, that history was lost a short while ago."""

    # The `asked` of the newest list that has come. Older lists are ignored.
    answered_time: int
    has_answered: bool = False
    has_listed_any: bool = False
    asked_at: int | None = None
    # The next list is not to wait for its period.
    is_urgent: bool = False
    # The requests since the last answer, and when the first of them was sent.
    unanswered: int = 0
    waiting_at: int = 0
    is_overdue: bool = False
    # History was lost, so the pool may have machines that no row knows.
    is_unsure: bool = False
    # The machines in the newest list.
    machines: int = 0
    # By launch: from how many lists in a row it has been missing.
    missing: dict[str, int] = field(default_factory=dict)
    # The codes of the warnings that the newest list called for.
    warned: list[str] = field(default_factory=list)


LAUNCH_RECORDS = RowSection("launch_record", "nodes", LaunchRecordRow)
OFFER_TROUBLES = RowSection("offer_trouble", "nodes", OfferTroubleRow)
MEASURED_TYPES = RowSection("measured_type", "nodes", MeasuredTypeRow)
BUYING_BACK_OFFS = RowSection("buying_back_off", "nodes", BuyingBackOffRow)
AUDITS = RowSection("audit", "nodes", AuditRow)
# By launch: when its purchase or its Node went, and the name of that Node if it only lost its label.
PAST_LAUNCHES = RowSection("past_launch", "nodes", ChunkRow)

SUPPLY_ROWS = (LAUNCH_RECORDS, OFFER_TROUBLES, MEASURED_TYPES, BUYING_BACK_OFFS, AUDITS)

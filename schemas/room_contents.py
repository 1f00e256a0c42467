"""What a room holds, how a request selects a room by it, and what an allocation changes in it."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from deadreckon.schemas.base import Name, Schema
from deadreckon.schemas.limits import Limit

MOST_SELECTORS = 16
MOST_REQUIREMENTS = 32
MOST_LABELS = 128
# And as many lists.
MOST_COUNTERS = 64
MOST_LIST_VALUES = 1000
MOST_PRIORITIES = 8
# As JSON.
REQUEST_BYTES = Limit(32 * 1024, "bytes")
REPORT_BYTES = Limit(128 * 1024, "bytes")
# These change decisions. A room takes no allocation while it has more than this that its server has not reported.
MOST_PENDING = 256
BACKLOG_BYTES = 64 * 1024
# For one selector: rooms that pass the index, and then turn out unable to take the changes.
MOST_TRIES = 64

# As a request's or a selector's fleet: every fleet of the namespace.
ANY_FLEET = "*"

Amount = Annotated[int, Field(ge=0, lt=2**63)]
AllocationNumber = Annotated[int, Field(ge=0, le=2**53)]
# The longest key of a Kubernetes label.
Key = Annotated[str, Field(min_length=1, max_length=317)]
ShortText = Annotated[str, Field(max_length=256)]
Labels = Annotated[dict[Key, ShortText], Field(max_length=MOST_LABELS)]
Annotations = Annotated[dict[Key, str], Field(max_length=MOST_LABELS)]
ListValues = Annotated[tuple[ShortText, ...], Field(max_length=MOST_LIST_VALUES)]
ListCapacity = Annotated[int, Field(ge=0, le=MOST_LIST_VALUES)]


class ClosedSchema(Schema):
    """Refuses a field that it does not know."""

    model_config = ConfigDict(extra="forbid")


class RoomCounter(ClosedSchema):
    count: Amount = 0
    capacity: Amount


class RoomList(ClosedSchema):
    values: ListValues = ()
    capacity: ListCapacity = MOST_LIST_VALUES


class RoomMetadata(ClosedSchema):
    labels: Labels | None = None
    annotations: Annotations | None = None


class CounterChange(ClosedSchema):
    add: int = Field(0, gt=-(2**63), lt=2**63, description="May be negative. A count stops at zero.")
    capacity: Amount | None = None


class ListChange(ClosedSchema):
    add: ListValues = ()
    remove: ListValues = ()
    capacity: ListCapacity | None = None


RoomCounters = Annotated[dict[Key, RoomCounter], Field(max_length=MOST_COUNTERS)]
RoomLists = Annotated[dict[Key, RoomList], Field(max_length=MOST_COUNTERS)]
CounterChanges = Annotated[dict[Key, CounterChange], Field(max_length=MOST_COUNTERS)]
ListChanges = Annotated[dict[Key, ListChange], Field(max_length=MOST_COUNTERS)]


class RoomChanges(ClosedSchema):
    counters: CounterChanges | None = None
    lists: ListChanges | None = None
    metadata: RoomMetadata | None = None


class PendingAllocation(RoomChanges):
    number: int


def _check_order(what: str, least: int | None, most: int | None) -> None:
    if least is not None and most is not None and least > most:
        raise ValueError(f"min{what} {least} is above max{what} {most}")


class SpaceFilter(ClosedSchema):
    min_available: Amount | None = None
    max_available: Amount | None = None

    @model_validator(mode="after")
    def _available_in_order(self) -> Self:
        _check_order("Available", self.min_available, self.max_available)
        return self


class CounterFilter(SpaceFilter):
    min_count: Amount | None = None
    max_count: Amount | None = None

    @model_validator(mode="after")
    def _count_in_order(self) -> Self:
        _check_order("Count", self.min_count, self.max_count)
        return self


class ListFilter(SpaceFilter):
    contains_value: ShortText | None = None


class LabelExpression(ClosedSchema):
    key: Key
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[ShortText, ...] = Field((), max_length=MOST_LABELS)

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} takes {'no values' if self.values else 'at least one value'}")
        return self


class RoomSelector(ClosedSchema):
    fleet: Name | None = Field(None, description="Default: the request's. `*` is every fleet of the namespace.")
    match_labels: dict[Key, ShortText] | None = Field(None, max_length=MOST_REQUIREMENTS)
    match_expressions: tuple[LabelExpression, ...] | None = Field(None, max_length=MOST_REQUIREMENTS)
    state: Literal["ready", "occupied"] = "ready"
    counters: dict[Key, CounterFilter] | None = Field(None, max_length=MOST_COUNTERS)
    lists: dict[Key, ListFilter] | None = Field(None, max_length=MOST_COUNTERS)


class RoomPriority(ClosedSchema):
    type: Literal["counter", "list"] = "counter"
    key: Key
    order: Literal["ascending", "descending"] = Field("ascending", description="Of the space that is available.")


RoomSelectors = Annotated[tuple[RoomSelector, ...], Field(max_length=MOST_SELECTORS)]
RoomPriorities = Annotated[tuple[RoomPriority, ...], Field(max_length=MOST_PRIORITIES)]

"""How an event, a command, a row section and a part of the policy are declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from deadreckon.schemas.base import BadInput, Json, Schema

R = TypeVar("R", covariant=True)
Seconds = Annotated[float, Field(ge=0, le=10**9)]
# A timer that re-arms itself needs a period above zero.
Period = Annotated[float, Field(ge=0.01, le=10**9)]


@dataclass(frozen=True)
class EventType:
    schema: type[Schema]
    topic: str
    summary: str
    # The Kubernetes kind, when `data` is such an object.
    kind: str = ""
    # Until a cluster has this logic, the event is a dead letter: a worker that is rolled back could not replay it.
    since_logic: int = 1
    # One with a field of a later logic is a dead letter too, unless this gives a type and data to tell its owner.
    refusal: Callable[[Json, BadInput], tuple[str, Json]] | None = None


class CommandData(Schema):
    """A subclass with a `TYPE` declares a command. Its docstring is what the reference says of it."""

    model_config = ConfigDict(validate_by_name=True)

    TYPE: ClassVar[str]

    reason: str


class Expiring(CommandData):
    expires: str = Field(description="Not to be applied after this time.")


class OnPod(CommandData):
    namespace: str
    name: str
    uid: str


class OnPodAndNode(OnPod):
    node: str


@dataclass(frozen=True)
class RowSection(Generic[R]):
    """The rows of one table whose keys start with `name`. Names and fields are stored, so they never change."""

    name: str
    table: Literal["nodes", "pods", "launches", "permits", "rooms", "revision"]
    row: type[R]


@dataclass(slots=True)
class ChunkRow:
    """A slice of a bounded, oldest-first memory: tombstones, or answers to room requests."""

    items: list[tuple[str, Any]] = field(default_factory=list)


class PolicySection(Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True, kw_only=True)
class ConcernSchemas:
    """What one concern receives, sends, stores and obeys."""

    events: Mapping[str, EventType] = field(default_factory=dict)
    commands: tuple[type[CommandData], ...] = ()
    rows: tuple[RowSection[object], ...] = ()
    # The kinds of thing that `why` can be asked about, besides pods and nodes. Each is named NAMESPACE/NAME.
    subjects: tuple[str, ...] = ()
    # Also a field of `Policy`.
    policy: type[PolicySection] | None = None

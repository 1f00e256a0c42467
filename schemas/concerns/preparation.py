"""What is reserved and written before a bind. Volumes, devices and gangs share it."""

from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import Field

from deadreckon.schemas.base import Json
from deadreckon.schemas.declarations import CommandData, ConcernSchemas, RowSection


class GuardedWrite(CommandData):
    """A change to one object that must land only on the version that the model saw."""

    KIND: ClassVar[str]

    namespace: str = Field(description="Empty for a kind that has none.")
    name: str
    uid: str
    version: int = Field(description="Apply only at this `resourceVersion`. Zero if the object came without one.")
    pod: str = Field(description="NAMESPACE/NAME of the pod that it is for, if any.")
    pod_uid: str


class WriteWithdraw(GuardedWrite):
    """Change the object harmlessly, so that an earlier write for this version can no longer land."""

    TYPE = "write.withdraw"

    kind: str


@dataclass(slots=True)
class HoldsRow:
    """The named things that an unbound pod's charge holds, by its UID."""

    # kind, name, purpose
    things: list[tuple[str, str, str]]


@dataclass(slots=True)
class PreparationRow:
    """A pod that has its node and is not yet to be bound, by its UID."""

    # Pods with the same one are bound in one step, or not at all.
    group: str
    began_at: int
    # For its bind.
    reason: str
    # What it waits for. Empty once it waits only for its group.
    message: str = ""
    # KIND/KEY of the objects whose change may end the wait.
    awaited: list[str] = field(default_factory=list)
    has_warned: bool = False


@dataclass(slots=True)
class WriteRow:
    """A write that may have landed or still may, by KIND/KEY of its object."""

    type: str
    data: Json
    reason: str
    sent_at: int
    # What nobody else may be given meanwhile.
    things: list[tuple[str, str, str]]


HOLDS = RowSection("holds", "pods", HoldsRow)
PREPARATIONS = RowSection("preparation", "pods", PreparationRow)
WRITES = RowSection("write", "pods", WriteRow)

PREPARATION = ConcernSchemas(commands=(WriteWithdraw,), rows=(HOLDS, PREPARATIONS, WRITES))

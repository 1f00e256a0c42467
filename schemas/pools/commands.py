"""The commands that buy nodes and look after their machines."""

from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Json
from deadreckon.schemas.declarations import CommandData, Expiring

Purpose = Literal["pods", "headroom", "replacement", "found"]


class ToProvider(CommandData):
    pool: str
    provider: Json = Field(description="As the pool states it.")


class NodeCreate(ToProvider, Expiring):
    """Start a machine, unless this launch has one. Answer with `node.created` or `node.failed`."""

    TYPE = "node.create"

    launch: str = Field(description="A repeat has the same.")
    type: str
    zone: str
    capacity_type: str
    price: float
    labels: dict[str, str] = Field(description="Its Node must have these.")
    taints: list[Json] = Field(description="Its Node must register with these, start-up taints included.")


class NodeAbandon(ToProvider):
    """Delete this launch's machine and its Node, if they exist. Answer with `node.failed`."""

    TYPE = "node.abandon"

    launch: str


class NodePropose(CommandData):
    """A dry run, or shadow mode, would have bought this node. Nothing to apply."""

    TYPE = "node.propose"

    pool: str
    launch: str
    type: str
    zone: str
    capacity_type: str
    price: float
    pods: list[str] = Field(description="Those that it is for, as namespace/name.")


class MachinesList(ToProvider):
    """List the pool's machines. Answer with `machines.listed`."""

    TYPE = "machines.list"

    asked: str = Field(description="The time of this command.")

"""What a NodePool object shows of its pool."""

from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Schema
from deadreckon.schemas.declarations import CommandData

PoolState = Literal["Ready", "DryRun", "AtLimit", "SoldOut", "BackingOff", "Refused"]


class PoolReport(Schema):
    """The part of a NodePool's status that the model decides."""

    state: PoolState
    message: str = ""
    nodes: int = 0
    launching: int = Field(0, description="Launches whose Node is not yet ready.")
    price: float = Field(0, description="Of its nodes and launches, for an hour.")
    types: int = 0
    used: dict[str, str] = Field({}, description="Allocatable, on its nodes and its launches.")
    limits: dict[str, str] = Field({}, description="Those in force.")
    sold_out: list[str] = Field([], description="As TYPE/ZONE/CAPACITY-TYPE; the first 20.")
    headroom: str = Field("", description="The pods that there is space for, of those wanted, such as 3/4.")
    warnings: list[str] = Field([], description="Such as a catalogue's columns that are not used.")


class PoolStatus(PoolReport, CommandData):
    """Write this status to the NodePool object."""

    TYPE = "pool.status"

    pool: str
    uid: str
    generation: int = Field(0, description="The last that was accepted or refused.")

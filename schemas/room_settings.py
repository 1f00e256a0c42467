"""What a fleet says of its rooms, besides their template and ports."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from deadreckon.schemas.base import Json, Name, quoted
from deadreckon.schemas.limits import size_of
from deadreckon.schemas.room_contents import MOST_COUNTERS, MOST_LIST_VALUES, Amount, ClosedSchema

MAX_FORWARDERS = 8
_MAX_METADATA_BYTES = 4096
# gRPC's default scheme may be spelled out.
_ADDRESS = re.compile(r"(?:dns:///)?(?:\[([0-9A-Fa-f:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?)):([0-9]{1,5})", re.ASCII)
_WEEK = 7 * 24 * 3600

ContainerName = Annotated[str, Field(min_length=1, max_length=63)]
_Key = Annotated[str, Field(min_length=1, max_length=63)]
_Timeout = Annotated[float, Field(gt=0, le=_WEEK)]


class InitialCounter(ClosedSchema):
    count: Amount = 0
    capacity: Amount = 1000

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.count > self.capacity:
            raise ValueError(f"count {self.count} is above capacity {self.capacity}")
        return self


class InitialList(ClosedSchema):
    values: list[Annotated[str, Field(max_length=128)]] = Field(default_factory=list, max_length=MOST_LIST_VALUES)
    capacity: int = Field(MOST_LIST_VALUES, ge=0, le=MOST_LIST_VALUES)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(self.values) > self.capacity:
            raise ValueError(f"{len(self.values)} values are more than capacity {self.capacity}")
        if len(set(self.values)) < len(self.values):
            raise ValueError("a value is listed twice")
        return self


InitialCounters = Annotated[dict[_Key, InitialCounter], Field(max_length=MOST_COUNTERS)]
InitialLists = Annotated[dict[_Key, InitialList], Field(max_length=MOST_COUNTERS)]


class HealthCheck(ClosedSchema):
    """How often the server must call the SDK's `Health`. The defaults are Agones'."""

    disabled: bool = False
    initial_delay_seconds: int = Field(5, ge=0, le=_WEEK)
    period_seconds: int = Field(5, ge=1, le=_WEEK)
    failure_threshold: int = Field(3, ge=1, le=1_000_000)


class RoomTimeouts(ClosedSchema):
    """Each but `pullSeconds` overrides the policy's `rooms` key of the same name."""

    startup_seconds: _Timeout | None = None
    pull_seconds: _Timeout | None = None
    silence_seconds: _Timeout | None = None
    hold_seconds: _Timeout | None = None


def host_and_port(address: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < int(found[3]) < 2**16:
        raise ValueError(f"{quoted(address)} is not HOST:PORT")
    return found[1] or found[2], int(found[3])


class FleetForwarder(ClosedSchema):
    """A matchmaker that hears of the fleet's rooms."""

    name: _Key
    address: str = Field(min_length=1, max_length=512)
    game: Name | None = Field(None, description="Sent with every call. The default is the fleet's name.")
    timeout_seconds: float | None = Field(None, gt=0, le=60)
    metadata: Json | None = None

    @field_validator("address")
    @classmethod
    def _reachable(cls, address: str) -> str:
        host_and_port(address)
        return address

    @model_validator(mode="after")
    def _small(self) -> Self:
        if size_of(self.metadata) > _MAX_METADATA_BYTES:
            raise ValueError(f"metadata is over {_MAX_METADATA_BYTES} bytes")
        return self


Forwarders = Annotated[list[FleetForwarder], Field(max_length=MAX_FORWARDERS)]

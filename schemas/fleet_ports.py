"""The ports that a fleet asks for."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from deadreckon.schemas.base import Schema
from deadreckon.schemas.room_contents import ClosedSchema
from deadreckon.schemas.room_settings import ContainerName

MAX_FLEET_PORTS = 32

PortNumber = Annotated[int, Field(ge=1, le=65535)]


class PortRange(Schema):
    start: PortNumber
    end: PortNumber

    @model_validator(mode="before")
    @classmethod
    def _other_spellings(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = value.split("-")
        if isinstance(value, list) and len(value) == 2:
            return {"start": value[0], "end": value[1]}
        if isinstance(value, dict) and value.keys() == {"min", "max"}:
            return {"start": value["min"], "end": value["max"]}
        return value

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start > self.end:
            raise ValueError(f"start {self.start} is above end {self.end}")
        return self


class FleetPort(ClosedSchema):
    name: str = Field(min_length=1, max_length=63)
    policy: Literal["dynamic", "passthrough", "static", "none"] = "dynamic"
    protocol: Literal["UDP", "TCP", "TCPUDP", "SCTP"] = "UDP"
    container: ContainerName | None = Field(None, description="The default is the server's.")
    container_port: PortNumber | None = None
    host_port: PortNumber | None = None
    range: PortRange | None = Field(None, description="In place of the fleet's `portRange`.")

    @model_validator(mode="after")
    def _suits_its_policy(self) -> Self:
        if (self.container_port is None) != (self.policy == "passthrough"):
            problem = "is required" if self.container_port is None else "cannot be given"
            raise ValueError(f"containerPort {problem} with the policy {self.policy}")
        if (self.host_port is None) == (self.policy == "static"):
            problem = "is required" if self.host_port is None else "cannot be given"
            raise ValueError(f"hostPort {problem} with the policy {self.policy}")
        if self.range and self.policy in ("static", "none"):
            raise ValueError(f"range cannot be given with the policy {self.policy}")
        return self


FleetPorts = Annotated[list[FleetPort], Field(max_length=MAX_FLEET_PORTS)]

"""A fleet's declaration. Whatever could break a running fleet is refused here, by field."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from deadreckon.schemas import limits
from deadreckon.schemas.base import Identifier, Int64, Json, Name, Schema, Version, quoted, validate
from deadreckon.schemas.fleet_ports import FleetPort, FleetPorts, PortNumber, PortRange
from deadreckon.schemas.kinds.metadata import ResourceVersion
from deadreckon.schemas.kinds.pod_spec import PodSpec
from deadreckon.schemas.limits import Limit, first_passed, size_of
from deadreckon.schemas.port_plans import PortPlan, check_plan, plan_ports
from deadreckon.schemas.room_settings import (
    ContainerName,
    Forwarders,
    HealthCheck,
    InitialCounters,
    InitialLists,
    RoomTimeouts,
)
from deadreckon.schemas.seats import seats_of_new_room
from deadreckon.schemas.stored.fields import Since

MAX_ROOMS = 100_000
# Of a new room's counters and lists together.
_MAX_CONTENT_BYTES = 16 * 1024

RoomCount = Annotated[int, Field(ge=0, le=MAX_ROOMS)]


def _surge(value: object) -> int | str:
    match = re.fullmatch(r"([0-9]{1,6})(%?)", str(value).strip())
    if not match:
        raise ValueError(f"{quoted(value)} is neither a whole number nor a percentage such as 25%")
    return match[0] if match[2] else int(match[1])


def _label_value(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?", text):
        raise ValueError(f"{quoted(text)} cannot be a label's value: use up to 63 letters, digits, '.', '_' and '-'")
    return text


def _fleet_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,52}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} cannot start a pod's name: use up to 54 lower-case letters, digits and '-'")
    return text


Surge = Annotated[int | str, BeforeValidator(_surge)]


class Autoscaling(Schema):
    min: RoomCount = 0
    max: RoomCount = MAX_ROOMS
    ready_target: float | None = Field(None, ge=0, lt=1, description="The share of rooms to keep ready.")
    buffer: RoomCount | None = Field(None, description="The number of rooms to keep ready.")
    counter: Annotated[Name | None, Since(5)] = Field(None, description="Count this counter's seats, and not rooms.")
    list: Annotated[Name | None, Since(5)] = Field(None, description="Count this list's seats, and not rooms.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ready_target is not None and self.buffer is not None:
            raise ValueError("give readyTarget or buffer, not both")
        if self.counter and self.list:
            raise ValueError("give counter or list, not both")
        if (self.counter or self.list) and self.ready_target is None and self.buffer is None:
            raise ValueError("a counter or a list needs readyTarget or buffer")
        if self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self


class Template(Schema):
    spec: PodSpec


class FleetName(Schema):
    namespace: Name = "default"
    name: Name
    uid: Identifier | None = Field(None, description="Of the Fleet object. A new one starts generations afresh.")


class FleetDeclared(FleetName):
    name: Annotated[str, AfterValidator(_fleet_name)]
    version: Annotated[Version, AfterValidator(_label_value)]
    template: Json = Field(description="A pod template.")
    replicas: RoomCount = 0
    generation: Int64 | None = None
    resource_version: ResourceVersion | None = None
    max_surge: Surge = "25%"
    down_surge: Surge = 1
    port_range: PortRange = PortRange.model_construct(start=7000, end=8000)
    autoscaling: Autoscaling | None = None
    container: Annotated[ContainerName | None, Since(5)] = Field(None, description="The server's; else the first.")
    sdk: Annotated[Literal["agones"] | None, Since(5)] = None
    health: Annotated[HealthCheck | None, Since(5)] = None
    counters: Annotated[InitialCounters | None, Since(5)] = None
    lists: Annotated[InitialLists | None, Since(5)] = None
    ports: Annotated[FleetPorts | None, Since(5)] = None
    timeouts: Annotated[RoomTimeouts | None, Since(5)] = None
    scheduling: Annotated[Literal["pack", "spread"] | None, Since(5)] = None
    forwarders: Annotated[Forwarders | None, Since(5)] = None
    min_ready_seconds: Annotated[int | None, Since(5)] = Field(None, ge=0, le=24 * 3600)

    @field_validator("template")
    @classmethod
    def _a_pod_template(cls, template: Json) -> Json:
        if not validate(Template, template).spec.containers:
            raise ValueError("spec.containers: a room needs at least one container")
        return template

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if "replicas" not in self.model_fields_set and self.autoscaling is None:
            raise ValueError("replicas: is required without autoscaling")
        needed = len(ports_to_assign(self.template)) if self.ports is None else 0
        if needed > self.port_range.end - self.port_range.start + 1:
            raise ValueError(f"portRange: is too small for a room's {needed} ports")
        return self

    @model_validator(mode="after")
    def _room_settings_agree(self) -> Self:
        if self.container and self.container not in [each.get("name") for each in self.template["spec"]["containers"]]:
            raise ValueError(f"container: the template has no container {quoted(self.container)}")
        spec = validate(Template, self.template).spec
        if self.ports is not None or (self.sdk and spec.host_network):
            check_plan(plan_ports(spec, self.ports, self.port_range, self.container, bool(self.sdk)), spec)
        name = self.autoscaling and (self.autoscaling.counter or self.autoscaling.list)
        if name and not seats_of_new_room(self.to_json()).free:
            raise ValueError(f"autoscaling: a new room needs {quoted(name)} in `counters` or `lists`, with a free seat")
        if self.health and not self.sdk:
            raise ValueError("health: needs `sdk`, whose sidecar does the checking")
        if size_of(self.model_dump(include={"counters", "lists"})) > _MAX_CONTENT_BYTES:
            raise ValueError(f"lists: with the counters, they are over {_MAX_CONTENT_BYTES} bytes")
        return self


def limit_passed_by(template: Json) -> Limit | None:
    """Every `room.create` carries the template and the ports. A pod's other limits are applied to each room's pod."""
    ports = sum(len(container.ports) for container in validate(Template, template).spec.containers)
    return first_passed([(limits.HOST_PORTS, ports), (limits.POD_BYTES, size_of(template))])


def port_plan_of(declared: Json) -> PortPlan:
    ports = [FleetPort.model_validate(each) for each in declared["ports"]] if "ports" in declared else None
    spec, port_range = validate(Template, declared["template"]).spec, PortRange.model_validate(declared["portRange"])
    return plan_ports(spec, ports, port_range, declared.get("container"), "sdk" in declared)


def ports_to_assign(template: Json) -> list[Json]:
    """The template's container ports that still need a host port."""
    spec = validate(Template, template).spec
    return [
        {
            "container": container.name,
            "name": port.name,
            "containerPort": port.container_port,
            "protocol": port.protocol,
        }
        for container in spec.containers
        for port in container.ports
        if not port.host_port and not spec.host_network
    ]


# A released name.
HostPort = PortNumber

"""The events, row and policy by which the model knows that its watcher, actuator and launchers are at work."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from deadreckon.schemas.base import Name, Schema, format_time, parse_time
from deadreckon.schemas.declarations import EventType, PolicySection, RowSection

RoleName = Literal["watcher", "actuator", "launcher"]

HEARTBEAT_SECONDS = 10
LONGEST_PROBLEM = 400
# A heartbeat carries this beside its `type`. Workers before 0.3.0 then skip it, as they skip any Kubernetes object of
# a kind that they do not read, where an unknown event would be a dead letter.
HEARTBEAT_KIND = "Heartbeat"


class Heartbeat(Schema):
    sent: Annotated[str, AfterValidator(lambda text: format_time(parse_time(text)))] | None = Field(
        None, description="By the sender's clock. It tells a heartbeat that waited in Kafka from a fresh one."
    )
    problem: str | None = Field(
        None,
        max_length=LONGEST_PROBLEM,
        description="Why the sender cannot do its work. With one, it counts as silent.",
    )


class LauncherHeartbeat(Heartbeat):
    node: Name


class HeartbeatsEnded(Schema):
    role: RoleName
    node: Name | None = Field(None, description="Of a launcher.")

    @model_validator(mode="after")
    def _names_a_launchers_node(self) -> Self:
        if (self.role == "launcher") != bool(self.node):
            raise ValueError("`node` is required for a launcher, and for no other role")
        return self


class HeartbeatPolicy(PolicySection):
    silence_seconds: float = Field(
        30, ge=15, le=10**9, description="A role is silent after this long without a heartbeat. Ours send one in 10 s."
    )
    require_watcher: bool = Field(
        False, description="Live, the model is stale even before a watcher's first heartbeat."
    )


@dataclass(slots=True)
class HeartbeatRow:
    """Keyed by its role, or by `launcher/NODE`. Its times are on the journal's clock, which never stands still."""

    # The role was last known to be at work.
    healthy: int
    # Of its last heartbeat, healthy or not; of several within seconds, the first.
    arrived: int
    problem: str = ""
    # A watcher that sends no heartbeats has taken over. None is expected, unless some still come after this time.
    excused_until: int = 0


HEARTBEAT_ROWS = RowSection("heartbeat", "revision", HeartbeatRow)

# The watcher's share a topic with its pods, so that none overtakes the pods that it vouches for.
HEARTBEATS = {
    "watcher.heartbeat": EventType(Heartbeat, "pods", "Every watch is listed and alive.", since_logic=4),
    "actuator.heartbeat": EventType(Heartbeat, "control", "Commands are being applied.", since_logic=4),
    "launcher.heartbeat": EventType(LauncherHeartbeat, "vms", "This host's launcher is at work.", since_logic=4),
}
HEARTBEAT_EVENTS = {
    **HEARTBEATS,
    "heartbeats.ended": EventType(HeartbeatsEnded, "control", "Expect no more heartbeats of a role.", since_logic=4),
}

"""The events, commands, rows and policy of pre-deployment checks."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Int64, Name, Schema, Version
from deadreckon.schemas.declarations import ConcernSchemas, EventType, OnPod, Period, PolicySection, RowSection

PermitCode = Literal["WaitingForChecks", "CheckFailed", "ChecksTimedOut"]


class CheckReported(Schema):
    namespace: Name = "default"
    workload: Name
    version: Version
    check: Name
    status: Literal["pending", "succeeded", "failed"]
    sequence: Int64 | None = None
    message: str | None = Field(None, max_length=1024)


class PodPermit(OnPod):
    code: PermitCode
    message: str
    workload: str
    version: str
    checks: list[str]
    gated: bool = Field(description="Held by a scheduling gate, so the PodScheduled condition is not ours to write.")


class PodWait(PodPermit):
    """Say which checks the pod waits for."""

    TYPE = "pod.wait"


class PodReject(PodPermit):
    """Say that a check failed or timed out; the pod is parked."""

    TYPE = "pod.reject"


class PodUngate(OnPod):
    """Remove the gate `deadreckon.io/checks`, and no other. Repeated until seen."""

    TYPE = "pod.ungate"


@dataclass(slots=True)
class Permit:
    """Stored in its pod's row."""

    state: Literal["waiting", "failed", "timed-out", "released"]
    deadline_at: int = 0
    message: str = ""


@dataclass(slots=True)
class Verdict:
    status: Literal["pending", "succeeded", "failed"]
    sequence: int | None = None
    message: str = ""


@dataclass(slots=True)
class VerdictsRow:
    checks: dict[str, Verdict] = field(default_factory=dict)


class PermitPolicy(PolicySection):
    timeout_seconds: Period = Field(300, description="Reject a pod that has waited this long for its checks.")
    retention_seconds: Period = Field(604_800, description="Keep the verdicts of a version with no pods this long.")


VERDICTS = RowSection("verdicts", "permits", VerdictsRow)

PERMITS = ConcernSchemas(
    events={
        "check.reported": EventType(CheckReported, "control", "The verdict of one check on one version of a workload."),
    },
    commands=(PodWait, PodReject, PodUngate),
    rows=(VERDICTS,),
    policy=PermitPolicy,
)

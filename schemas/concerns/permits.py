"""The events, commands, rows and policy of pre-deployment checks."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from deadreckon.schemas import limits
from deadreckon.schemas.base import Identifier, Int64, Json, Name, Schema, Version
from deadreckon.schemas.declarations import (
    CommandData,
    ConcernSchemas,
    EventType,
    OnPod,
    Period,
    PolicySection,
    RowSection,
)

PermitCode = Literal["WaitingForChecks", "CheckFailed", "ChecksTimedOut"]
CheckStatus = Literal["pending", "succeeded", "failed"]
VerdictOutcome = Literal["awaited", "unawaited", "outdated", "refused"]


class CheckReported(Schema):
    namespace: Name = "default"
    workload: Name
    version: Version
    check: Name
    status: CheckStatus
    sequence: Int64 | None = None
    message: str | None = Field(None, max_length=1024)


class ChecksMisplaced(Schema):
    kind: Name
    namespace: Name = "default"
    name: Name
    uid: Identifier = ""
    checks: list[Name] = Field(min_length=1, max_length=limits.CHECKS.most)
    pod: Name | None = Field(None, description="The name of a pod of it, which gets the warning too.")


class ChecksMisspelt(Schema):
    namespace: Name = "default"
    name: Name = Field(description="Of the pod.")
    uid: Identifier = ""
    key: Name = Field(description="Of one of its annotations or labels.")
    meant: Name


class CheckSubject(TypedDict):
    namespace: str
    workload: str
    version: str
    check: str


class CheckReceipt(CommandData):
    """The answer to a `check.reported`: what became of the verdict."""

    TYPE = "check.receipt"

    namespace: str
    workload: str
    version: str
    check: str
    status: CheckStatus
    sequence: int | None = None
    outcome: VerdictOutcome = Field(description="The first two are stored, and the others dropped.")
    waiting: int = Field(description="Pods of this version that name the check, and are yet to be released.")
    similar: list[CheckSubject] = Field(description="If it is unawaited: near misses that pods do wait for.")
    message: str


# What a receipt adds to its verdict, and how long a sender waits for it.
RECEIPT_FIELDS = ("outcome", "waiting", "similar", "message")
RECEIPT_SECONDS = 3.0


def receipt_key(data: Json) -> tuple[str, ...]:
    """Equal for a `check.reported` and its receipt. A request's id would be refused by a cluster below logic 5."""
    return tuple(str(data.get(field)) for field in ("namespace", "workload", "version", "check", "status", "sequence"))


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
    status: CheckStatus
    sequence: int | None = None
    message: str = ""


@dataclass(slots=True)
class VerdictsRow:
    checks: dict[str, Verdict] = field(default_factory=dict)
    # Those that its pods ran when a check last succeeded; with no pods then, those of the first to come.
    images: list[str] = field(default_factory=list)


class PermitPolicy(PolicySection):
    timeout_seconds: Period = Field(300, description="Reject a pod that has waited this long for its checks.")
    retention_seconds: Period = Field(604_800, description="Keep the verdicts of a version with no pods this long.")


VERDICTS = RowSection("verdicts", "permits", VerdictsRow)

PERMITS = ConcernSchemas(
    events={
        "check.reported": EventType(CheckReported, "control", "The verdict of one check on one version of a workload."),
        "checks.misplaced": EventType(
            ChecksMisplaced, "control", "A controller names checks that its pod template lacks.", since_logic=5
        ),
        "checks.misspelt": EventType(
            ChecksMisspelt, "control", "A pod has a key that is nearly one that names checks.", since_logic=5
        ),
    },
    commands=(PodWait, PodReject, PodUngate, CheckReceipt),
    rows=(VERDICTS,),
    policy=PermitPolicy,
)

"""What `GET /checks` and `deadreckon check list` are asked, and answer."""

from typing import Literal

from pydantic import ConfigDict, Field

from deadreckon.schemas.base import Name, Schema
from deadreckon.schemas.concerns.permits import CheckStatus

ReleaseState = Literal["waiting", "rejected", "released", "unused"]


class CheckFilter(Schema):
    model_config = ConfigDict(extra="forbid")

    namespace: Name | None = Field(None, description="Default: all.")
    workload: Name | None = None
    version: Name | None = None
    check: Name | None = Field(None, description="Only versions that have a verdict of it, or a pod that names it.")
    state: ReleaseState | None = None


class _Answer(Schema):
    model_config = ConfigDict(validate_by_name=True)


class CheckState(_Answer):
    check: str
    status: CheckStatus = Field(description="`pending` too if it was never reported.")
    sequence: int | None = None
    message: str
    waiting: int = Field(description="Pods that it holds back.")


class HeldPod(_Answer):
    name: str
    stage: str = Field(description="As in `/state/pods`.")
    message: str
    deadline: str | None = Field(None, description="When it is rejected, unless its checks succeed.")


class VersionName(_Answer):
    namespace: str
    workload: str
    version: str


class VersionChecks(VersionName):
    state: ReleaseState = Field(
        description="`rejected`: a check of its pods has failed, timed out or is malformed; with no pods, any check "
        "has failed. `unused`: it has other verdicts and no pods. `released`: all have succeeded, and no pod is held. "
        "Otherwise `waiting`."
    )
    checks: list[CheckState]
    pods: int = Field(description="Those that name checks, held or not.")
    held: int
    held_pods: list[HeldPod] = Field(description="The first 20, by name.")
    warnings: list[str] = Field(description="Where its checks do not protect what they seem to.")


class ChecksPage(_Answer):
    cluster: str
    offset: int = Field(description="Of the last journal entry that the answer includes.")
    not_acting: str | None = Field(None, description="Why no pod is released at present. Absent while they are.")
    versions: list[VersionChecks]
    similar: list[VersionName] | None = Field(
        None, description="If one version was asked for, and it has no pods: up to three near misses that have some."
    )
    next: str | None = Field(None, description="The `start` of the next page. Absent on the last.")

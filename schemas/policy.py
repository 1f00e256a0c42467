"""The policy: every duration, limit and choice that the core obeys. It arrives as an event."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Name, Schema, validate
from deadreckon.schemas.stored.versions import Logic, TooNew

Seconds = Annotated[float, Field(ge=0, le=10**9)]
# A timer that re-arms itself needs a period above zero.
Period = Annotated[float, Field(ge=0.01, le=10**9)]


class Section(Schema):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PlacementPolicy(Section):
    strategy: Literal["spread", "pack"] = Field("spread", description="Prefer the emptiest node, or the fullest.")
    scheduler_name: Name = Field(names.SCHEDULER, description="The `spec.schedulerName` of the pods that we place.")
    preemption: bool = Field(True, description="Evict lower-priority pods for one that does not fit.")
    require_lists: bool = Field(True, description="Live, wait until nodes and pods have each been listed once.")
    backoff_seconds: Period = Field(1, description="Wait after a rejected bind; it doubles each time.")
    max_backoff_seconds: Period = Field(10, description="The longest wait after a rejected bind.")


class CommandPolicy(Section):
    repeat_seconds: Period = Field(30, description="Send a command again when its effect is not seen for this long.")
    expiry_seconds: Period = Field(30, description="An actuator drops a disruptive command older than this.")


class RevisionPolicy(Section):
    max_quiet_seconds: Period = Field(300, description="Raise the revision after this long without a change.")


class LaunchPolicy(Section):
    darwin_slots: int = Field(2, ge=0, le=10_000, description="Slots of a macOS host that has no slot label.")
    failure_threshold: int = Field(3, ge=1, le=10**6, description="Failed launches in a row that exclude a host.")
    exclusion_seconds: Period = Field(30, description="The first exclusion; it doubles with each further failure.")
    max_exclusion_seconds: Period = Field(1800, description="The longest exclusion.")


class PermitPolicy(Section):
    timeout_seconds: Period = Field(300, description="Reject a pod that has waited this long for its checks.")
    retention_seconds: Period = Field(604_800, description="Keep the verdicts of a version with no pods this long.")


class RoomPolicy(Section):
    silence_seconds: Period = Field(240, description="Replace an idle room that has not reported for this long.")
    startup_seconds: Period = Field(
        120, description="Replace a room that is not ready this long after its pod started."
    )
    hold_seconds: Period = Field(300, description="Hold an allocated room this long for its `occupied` report.")
    cooldown_seconds: Seconds = Field(30, description="Autoscale down only after demand has been lower this long.")
    backoff_seconds: Period = Field(10, description="Wait before replacing rooms that fail again; it doubles.")
    max_backoff_seconds: Period = Field(300, description="The longest wait before replacing failed rooms.")


class ConsolidationPolicy(Section):
    enabled: bool = Field(True, description="Run passes at all. Only labelled nodes are ever candidates.")
    dry_run: bool = Field(False, description="Report plans as `node.plan` and change nothing.")
    quiet_seconds: Seconds = Field(60, description="A node is a candidate once its pods are unchanged for this long.")
    max_disrupted_percent: int = Field(10, ge=0, le=100, description="Labelled nodes disrupted at once, rounded up.")
    interval_seconds: Period = Field(10, description="The least time between two passes.")
    recheck_seconds: Seconds = Field(15, description="Wait between seeing the cordon and checking the plan again.")
    timeout_seconds: Period = Field(600, description="Give up on a drain that takes longer than this.")
    rest_seconds: Seconds = Field(300, description="Leave a node alone after draining onto it or giving up on it.")


class Policy(Section):
    placement: PlacementPolicy = Field(default_factory=PlacementPolicy)
    commands: CommandPolicy = Field(default_factory=CommandPolicy)
    revision: RevisionPolicy = Field(default_factory=RevisionPolicy)
    launches: LaunchPolicy = Field(default_factory=LaunchPolicy)
    permits: PermitPolicy = Field(default_factory=PermitPolicy)
    rooms: RoomPolicy = Field(default_factory=RoomPolicy)
    consolidation: ConsolidationPolicy = Field(default_factory=ConsolidationPolicy)

    def stated(self) -> Json:
        """Only what its author wrote. This is what is stored, so that a new key never reaches an older worker."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def policy_under(logic: Logic, stated: Json) -> Policy:
    """A stored policy, with that logic's defaults for what it leaves out."""
    defaults = {section: {**keys, **stated.get(section, {})} for section, keys in logic.policy_defaults.items()}
    try:
        return validate(Policy, stated | defaults)
    except BadInput as error:
        # It was valid when it was stored.
        raise TooNew("policy", f"this release cannot follow the setting {error.field}, which {error.problem}") from None

"""The policy: every duration, limit and choice that the core obeys. It arrives as an event.

What is imported `as` itself is a released name of this module.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Name, validate
from deadreckon.schemas.concerns.consolidation import ConsolidationPolicy as ConsolidationPolicy
from deadreckon.schemas.concerns.fleets import RoomPolicy as RoomPolicy
from deadreckon.schemas.concerns.gangs import GangPolicy
from deadreckon.schemas.concerns.launches import LaunchPolicy as LaunchPolicy
from deadreckon.schemas.concerns.permits import PermitPolicy as PermitPolicy
from deadreckon.schemas.concerns.provisioning import ProvisioningPolicy
from deadreckon.schemas.declarations import Period as Period, PolicySection, Seconds as Seconds
from deadreckon.schemas.heartbeats import HeartbeatPolicy
from deadreckon.schemas.scheduler_profiles import PluginUses, ProfilePolicy, Weights, refuse_repeats
from deadreckon.schemas.stored.versions import Logic, TooNew


class PlacementPolicy(PolicySection):
    strategy: Literal["spread", "pack"] = Field("spread", description="Prefer the emptiest node, or the fullest.")
    scheduler_name: Name = Field(names.SCHEDULER, description="The `spec.schedulerName` of the pods that we place.")
    preemption: bool = Field(True, description="Evict lower-priority pods for one that does not fit.")
    require_lists: bool = Field(True, description="Live, wait until nodes and pods have each been listed once.")
    backoff_seconds: Period = Field(1, description="Wait after a rejected bind; it doubles each time.")
    max_backoff_seconds: Period = Field(10, description="The longest wait after a rejected bind.")
    victim_wait_seconds: Period = Field(60, description="Wait for a victim beyond its grace period, or for a fence.")
    preemption_backoff_seconds: Period = Field(60, description="Wait after evicting in vain; it doubles each time.")
    max_failed_preemptions: int = Field(3, ge=1, le=1000, description="A workload evicts in vain this often at most.")
    daemon_wait_seconds: Seconds = Field(600, description="Keep space for a pending daemon that does not fit yet.")
    refusal_seconds: Seconds = Field(300, description="Offer a node last after its kubelet refuses one of our pods.")
    prepare_seconds: Period = Field(600, description="Wait for a placed pod's volumes and devices before a new try.")
    # None by default, so that a policy that is printed whole does not name them to an older worker.
    weights: Weights | None = Field(None, description="Of [the scores](scheduling.md#profiles).")
    plugins: PluginUses | None = Field(None, description="[Plug-in](plugins.md) filters and scores.")
    profiles: tuple[ProfilePolicy, ...] | None = Field(
        None, max_length=32, description="Further [scheduler names](scheduling.md#profiles), each with its strategy."
    )

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        refuse_repeats(self.scheduler_names)
        return self

    @property
    def scheduler_names(self) -> tuple[str, ...]:
        """All whose pods we place, `schedulerName` first."""
        if not self.profiles:
            return (self.scheduler_name,)
        return self.scheduler_name, *(each.scheduler_name for each in self.profiles)

    @property
    def has_plugins(self) -> bool:
        return bool(self.plugins) or any(each.plugins for each in self.profiles or ())

    def strategy_of(self, scheduler: str) -> Literal["spread", "pack"]:
        for each in self.profiles or ():
            if each.scheduler_name == scheduler:
                return each.strategy or self.strategy
        return self.strategy

    def profile(self, scheduler: str) -> ProfilePolicy:
        """With what it inherits filled in. Any other scheduler's pods are judged as those of `schedulerName`."""
        own = next((each for each in self.profiles or () if each.scheduler_name == scheduler), self)
        return ProfilePolicy.model_construct(
            scheduler_name=own.scheduler_name,
            strategy=self.strategy_of(scheduler),
            weights=own.weights or self.weights,
            plugins=self.plugins if own.plugins is None else own.plugins,
        )


class CommandPolicy(PolicySection):
    repeat_seconds: Period = Field(30, description="Send a command again when its effect is not seen for this long.")
    expiry_seconds: Period = Field(30, description="An actuator drops a disruptive command older than this.")


class RevisionPolicy(PolicySection):
    max_quiet_seconds: Period = Field(300, description="Raise the revision after this long without a change.")


class Policy(PolicySection):
    placement: PlacementPolicy = Field(default_factory=PlacementPolicy)
    commands: CommandPolicy = Field(default_factory=CommandPolicy)
    revision: RevisionPolicy = Field(default_factory=RevisionPolicy)
    heartbeats: HeartbeatPolicy = Field(default_factory=HeartbeatPolicy)
    launches: LaunchPolicy = Field(default_factory=LaunchPolicy)
    permits: PermitPolicy = Field(default_factory=PermitPolicy)
    rooms: RoomPolicy = Field(default_factory=RoomPolicy)
    consolidation: ConsolidationPolicy = Field(default_factory=ConsolidationPolicy)
    provisioning: ProvisioningPolicy = Field(default_factory=ProvisioningPolicy)
    gangs: GangPolicy = Field(default_factory=GangPolicy)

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


# A released name.
Section = PolicySection

"""The part of the policy that says how the pods of one scheduler name are placed, and with which plug-ins."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue, WithJsonSchema

from deadreckon.schemas.base import BadInput, Name, quoted
from deadreckon.schemas.declarations import PolicySection

PLUGIN_GROUP = "deadreckon.plugins"

# With the largest built-in weights, this keeps a node's preference within its bits of the rank.
_MOST_PLUGIN_WEIGHT = 20

Weight = Annotated[int, Field(ge=0, le=10)]
_JsonObject = Annotated[dict[str, JsonValue], WithJsonSchema({"type": "object"})]


class Weights(PolicySection):
    """Of the scores. The defaults are kube-scheduler's."""

    taints: Weight = Field(3, description="Each `PreferNoSchedule` taint that is avoided, up to three.")
    node_affinity: Weight = Field(2, description="Preferred node affinity.")
    pod_affinity: Weight = Field(2, description="Preferred pod affinity and anti-affinity.")
    topology_spread: Weight = Field(2, description="Soft topology spread.")
    image_locality: Weight = Field(1, description="Each point for [images](scheduling.md#images).")
    zone_spread: Weight = Field(1, description="Each [replica in the zone](scheduling.md#replicas-and-zones).")


class PluginUse(PolicySection):
    name: str = Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=63, description="As in its entry point.")
    version: int = Field(ge=1, le=10**6, description="Of its decisions, not of its package.")
    weight: int = Field(1, ge=1, description="Its score is multiplied by this.")
    settings: _JsonObject = Field(default_factory=dict, description="Its constructor's keyword arguments.")
    package: Name | None = Field(None, description="What to install, for whoever lacks it.")

    @property
    def entry_point(self) -> str:
        return f"{self.name}-v{self.version}"

    def __str__(self) -> str:
        return f"the plug-in {self.name} version {self.version}"


class PluginUnavailable(BadInput):
    """The policy names a plug-in that this process cannot load, or that refuses its settings."""


def refuse_repeats(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{quoted(repeated[0])} is named twice")


def _checked(plugins: tuple[PluginUse, ...]) -> tuple[PluginUse, ...]:
    refuse_repeats(each.name for each in plugins)
    if (total := sum(each.weight for each in plugins)) > _MOST_PLUGIN_WEIGHT:
        raise ValueError(f"their weights add up to {total}, and {_MOST_PLUGIN_WEIGHT} is the most")
    return plugins


PluginUses = Annotated[tuple[PluginUse, ...], AfterValidator(_checked)]


class ProfilePolicy(PolicySection):
    """What it leaves out is as in `placement`."""

    scheduler_name: Name
    strategy: Literal["spread", "pack"] | None = None
    weights: Weights | None = None
    plugins: PluginUses | None = None

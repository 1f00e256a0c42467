"""The rules of each of the policy's scheduler names: the built-in ones at its weights, then its plug-ins."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from deadreckon.core.inventory.grid import Numbers
from deadreckon.core.placement.plugins.building import PluginFinder, rules_of
from deadreckon.core.placement.rule import Rule
from deadreckon.core.placement.rule_set import RuleSet
from deadreckon.schemas.policy import PlacementPolicy
from deadreckon.schemas.scheduler_profiles import Weights
from deadreckon.schemas.stored.versions import Logic

# A rule's code, and its field of `Weights`.
_WEIGHED_BY = {
    "taints": "taints",
    "preferred-nodes": "node_affinity",
    "preferred-pods": "pod_affinity",
    "soft-spread": "topology_spread",
}


def rule_set_for(rules: Sequence[Rule[Any]], logic: Logic, placement: PlacementPolicy, find: PluginFinder) -> RuleSet:
    """That of `placement.schedulerName`, which leads to the others. Raises PluginUnavailable."""

    def of(name: str) -> RuleSet:
        profile = placement.profile(name)
        weighted = [_weighted(rule, profile.weights) for rule in rules] if profile.weights else rules
        return RuleSet(
            weighted, logic, {use.name: rules_of(use, find) for use in profile.plugins or ()}, profile.weights
        )

    default, *further = placement.scheduler_names
    found = of(default)
    if further or found.plugins:
        found.by_scheduler = {default: found, **{name: of(name) for name in further}}
        found.for_foreign_daemons = RuleSet(rules, logic)
    return found


def _weighted(rule: Any, weights: Weights) -> Any:
    if (field := _WEIGHED_BY.get(rule.code)) is None:
        return rule
    weight, built_in = getattr(weights, field), Weights.model_fields[field].default

    def score(*arguments: Any) -> Numbers | None:
        scores = rule.score(*arguments)
        # Rounded up, so that the least preference still beats none.
        return None if scores is None else -(-scores * weight // built_in)

    changed = copy(rule)
    changed.score = score
    return changed

"""From a plug-in that the policy names to its rules."""

from collections.abc import Callable
from typing import Any

import orjson

from deadreckon.core.placement.plugins.adapter import PluginFailures, PluginRule
from deadreckon.core.placement.plugins.guard import guard
from deadreckon.core.placement.plugins.plugin import Plugin
from deadreckon.core.placement.rule import LoadRule, NodeRule, Rule
from deadreckon.schemas.scheduler_profiles import PluginUnavailable, PluginUse
from deadreckon.schemas.stored.keys import canonical

# Gives a plug-in's class, or raises PluginUnavailable.
PluginFinder = Callable[[PluginUse], object]


def no_plugins(wanted: PluginUse) -> object:
    raise PluginUnavailable("", f"the policy names {wanted}, and this model was made without plug-ins")


def rules_of(use: PluginUse, find: PluginFinder) -> list[Rule[Any]]:
    """Its own rule comes first. Raises PluginUnavailable."""
    found = find(use)
    if not (isinstance(found, type) and issubclass(found, Plugin | NodeRule | LoadRule)):
        raise PluginUnavailable("", f"{use} is not a subclass of deadreckon.api.Plugin")
    if problem := _problem_with(found):
        raise PluginUnavailable("", f"{use} {problem}")
    try:
        # A copy, in the one order of keys that is the same after a restore.
        made = found(**orjson.loads(canonical(use.settings)))
    except (Exception, SystemExit) as error:
        raise PluginUnavailable("", f"{use} cannot start with its settings: {error!r}") from None
    if isinstance(made, Plugin):
        rule = PluginRule(made, use)
        return [rule, PluginFailures(rule, use)]
    guard(made, use)
    return [made]


def _problem_with(found: Any) -> str:
    if issubclass(found, Plugin):
        return (
            "defines neither reject nor score" if (found.reject, found.score) == (Plugin.reject, Plugin.score) else ""
        )
    if not isinstance(getattr(found, "code", None), str):
        return "has no `code`"
    # A pod gets these when it is first seen, so a later policy could not change them.
    if (found.tags, found.carries) != (Rule.tags, Rule.carries):
        return "defines tags or carries, which only a built-in rule can; query pods by their labels"
    return "sets is_ranked, which only a built-in rule can" if getattr(found, "is_ranked", False) else ""

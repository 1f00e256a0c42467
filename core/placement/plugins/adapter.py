"""A `Plugin` as node rules. A node for which it fails is ruled out, so a fault stops pods and never the cluster."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.plugins.plugin import Plugin, PluginNode, PluginPod
from deadreckon.core.placement.rule import PREFERENCE, NodeRule, Obstacle, Scene
from deadreckon.schemas.base import quoted
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.scheduler_profiles import PluginUse

# Commands carry these, so they leave out an error's text, which may differ between two runs.
_REJECTED = Reason("PluginRejected", "node(s) were rejected by the plug-in {plugin}", "the plug-in {plugin}")
_FAILED = Reason("PluginFailed", "node(s) made the plug-in {plugin} fail", "the plug-in {plugin} failed")

_LONGEST_TEXT = 200
_TEXTS_SHOWN = 5


class _Verdict(NamedTuple):
    score: int = 0
    # Why the node is ruled out, if it is.
    reason: Reason | None = None
    text: str = ""


def _failure(text: str) -> _Verdict:
    return _Verdict(0, _FAILED, text[:_LONGEST_TEXT])


@dataclass(frozen=True)
class _Question:
    """One pod, to be asked of each node. As a column of the grid it is asked again only of a node that changes."""

    rule: "PluginRule"
    # All that the plug-in sees of the pod.
    key: Hashable
    pod: PluginPod = field(compare=False)
    # What `applies_to` came to, if it failed.
    failure: _Verdict | None = field(compare=False)

    def __call__(self, fact: NodeFact) -> _Verdict:
        if self.failure:
            return self.failure
        plugin, method = self.rule.plugin, "reject"
        node = PluginNode(fact["name"], MappingProxyType(fact["labels"]), MappingProxyType(fact["allocatable"]))
        try:
            if (text := plugin.reject(self.pod, node)) is not None:
                if isinstance(text, str) and text:
                    return _Verdict(0, _REJECTED, text[:_LONGEST_TEXT])
                return _failure(f"reject returned {quoted(text)}, not a reason or None")
            method = "score"
            score = plugin.score(self.pod, node)
        except (Exception, SystemExit) as error:
            return _failure(f"{method} raised {error!r}")
        if type(score) is not int or not 0 <= score <= PREFERENCE:
            return _failure(f"score returned {quoted(score)}, not an int from 0 to {PREFERENCE}")
        return _Verdict(score)

    def verdicts(self, grid: Grid) -> tuple[list[_Verdict], Numbers]:
        """The distinct ones, and which of them each slot has."""
        column = grid.column(self)
        found: Any = column.id_of
        return [each or _Verdict() for each in found], column.ids


class PluginRule(NodeRule[_Question]):
    """Its rejections and its scores."""

    code = "plugin"
    reason = _REJECTED

    def __init__(self, plugin: Plugin, use: PluginUse) -> None:
        self.plugin, self._use = plugin, use
        self._reason = self.reason.about(plugin=use.name)

    @override
    def constraint(self, profile: Profile) -> _Question | None:
        requests, owner_kind = profile.shape["requests"], profile.owner[0] if profile.owner else ""
        labels, amounts = tuple(sorted(profile.labels.items())), tuple(sorted(requests.items()))
        views = MappingProxyType(dict(labels)), MappingProxyType(dict(amounts))
        pod = PluginPod(profile.namespace, *views, profile.priority, owner_kind)
        try:
            if (applies := self.plugin.applies_to(pod)) is False:
                return None
            failure = None if applies is True else _failure(f"applies_to returned {quoted(applies)}, not a bool")
        except (Exception, SystemExit) as error:
            failure = _failure(f"applies_to raised {error!r}")
        return _Question(self, (pod.namespace, labels, amounts, pod.priority, owner_kind), pod, failure)

    @override
    def reject(self, constraint: _Question, grid: Grid) -> Obstacle:
        verdicts, of_slot = constraint.verdicts(grid)
        return Obstacle(self._reason, np.array([each.reason is self.reason for each in verdicts])[of_slot])

    @override
    def score(self, constraint: _Question, grid: Grid, allowed: Mask) -> Numbers | None:
        verdicts, of_slot = constraint.verdicts(grid)
        return np.array([each.score * self._use.weight for each in verdicts], np.int64)[of_slot]

    @override
    def describe(self, constraint: _Question, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        grid = scene.ledger.grid
        verdicts, of_slot = constraint.verdicts(grid)
        yield words.listed(sorted({verdicts[of_slot[grid.slots[node]]].text for node in nodes}), most=_TEXTS_SHOWN)


class PluginFailures(PluginRule):
    """The nodes that it could not judge, apart from those that it rejects. It shares the other rule's answers."""

    code = "plugin-failure"
    reason = _FAILED

    def __init__(self, rule: PluginRule, use: PluginUse) -> None:
        super().__init__(rule.plugin, use)
        self._rule = rule

    @override
    def constraint(self, profile: Profile) -> _Question | None:
        return self._rule.constraint(profile)

    @override
    def score(self, constraint: _Question, grid: Grid, allowed: Mask) -> None:
        return None

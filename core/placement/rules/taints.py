"""Taints: NoSchedule and NoExecute forbid a pod that does not tolerate them, and PreferNoSchedule discourages it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.changes import SMALL_STEP, Change
from deadreckon.core.placement.rule import PREFERENCE, NodeRule, Obstacle, Scene
from deadreckon.schemas import names
from deadreckon.schemas.kinds.node import NodeFact

TAINTED = Reason("UntoleratedTaint", "node(s) had untolerated taint(s)", "untolerated taint(s)")
CORDON = "node.kubernetes.io/unschedulable"

_NOT_READY, _UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_WEIGHT = 3
_MOST_COUNTED = 3
_NODES_DESCRIBED = 20

Tolerations = tuple[tuple[str, ...], ...]


def tolerated(taint: Sequence[str], tolerations: Sequence[Sequence[str]]) -> bool:
    taint_key, taint_value, taint_effect = taint
    return any(
        key in ("", taint_key)
        and effect in ("", taint_effect)
        and (operator == "Exists" or (operator == "Equal" and value == taint_value))
        for key, operator, value, effect in tolerations
    )


def uncordon(change: Change) -> None:
    change.node["unschedulable"] = False
    change.node["taints"] = [taint for taint in change.node["taints"] if taint[0] != CORDON]
    change.step(f"uncordon {change.node['name']}", SMALL_STEP)


def _taints_of(node: NodeFact) -> tuple[tuple[str, ...], ...] | None:
    taints = [tuple(taint) for taint in node["taints"]]
    # The node controller taints a node that is not ready, but only a moment later.
    if not node["ready"] and all(taint[0] != _UNREACHABLE for taint in taints):
        taints.append((_NOT_READY, "", "NoSchedule"))
    return tuple(taints) or None


def _forbidding(node: NodeFact, tolerations: Tolerations) -> list[tuple[str, ...]]:
    taints = _taints_of(node) or ()
    return [taint for taint in taints if taint[2] != "PreferNoSchedule" and not tolerated(taint, tolerations)]


def _untolerated(grid: Grid, tolerations: Tolerations, *, only_discouraging: bool) -> Numbers:
    column = grid.column(_taints_of)
    counts = np.zeros(len(column.id_of), np.int64)
    taints: Any
    for taints, number in column.id_of.items():
        for taint in taints or ():
            if (taint[2] == "PreferNoSchedule") == only_discouraging and not tolerated(taint, tolerations):
                counts[number] += 1
    return counts[column.ids]


def _remove(change: Change, taint: tuple[str, ...]) -> None:
    change.node["taints"] = [each for each in change.node["taints"] if tuple(each) != taint]


class Taints(NodeRule[Tolerations]):
    code = "taints"

    def constraint(self, profile: Profile) -> Tolerations:
        return tuple(map(tuple, profile.shape.get("tolerations", ())))

    def reject(self, constraint: Tolerations, grid: Grid) -> Obstacle:
        return Obstacle(TAINTED, _untolerated(grid, constraint, only_discouraging=False) > 0)

    def score(self, constraint: Tolerations, grid: Grid, allowed: Mask) -> Numbers:
        spared = _MOST_COUNTED - np.minimum(_untolerated(grid, constraint, only_discouraging=True), _MOST_COUNTED)
        scores: Numbers = _WEIGHT * PREFERENCE * spared
        return scores

    def describe(
        self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]
    ) -> Iterator[str]:
        facts = (scene.ledger.grid.facts[node] for node in nodes[:_NODES_DESCRIBED])
        yield words.listed(sorted({words.taint(taint) for node in facts for taint in _forbidding(node, constraint)}))

    def relax_pod(self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, change: Change) -> bool:
        for key, value, effect in _forbidding(change.original, constraint):
            change.pod["shape"].setdefault("tolerations", []).append((key, "Equal", value, effect))
            change.step(f"tolerate {words.taint((key, value, effect))}")
        return change.node["ready"]

    def relax_cluster(self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, change: Change) -> bool:
        name = change.node["name"]
        for taint in _forbidding(change.original, constraint):
            _remove(change, taint)
            if taint[0] in (_NOT_READY, _UNREACHABLE):
                change.node["ready"] = True
                change.step(f"get {name} ready again")
            elif taint[0] == CORDON:
                uncordon(change)
            elif taint[0] != names.DISRUPTED:
                change.step(f"remove the taint {words.taint(taint)} from {name}")
        return True

    def equip_new_node(self, constraint: Tolerations, change: Change) -> Iterator[str]:
        change.node["ready"] = True
        for taint in _forbidding(change.original, constraint):
            _remove(change, taint)
            if taint[0] not in (CORDON, names.DISRUPTED, _NOT_READY, _UNREACHABLE):
                yield f"no taint {words.taint(taint)}"

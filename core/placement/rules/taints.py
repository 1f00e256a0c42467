"""Taints: NoSchedule and NoExecute forbid a pod that does not tolerate them, and PreferNoSchedule discourages it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import frozen
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import SMALL_STEP, Remedy
from deadreckon.core.placement.rule import PREFERENCE, NodeRule, Obstacle, Scene
from deadreckon.schemas import names
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.stored.versions import Logic

TAINTED = Reason("UntoleratedTaint", "node(s) had untolerated taint(s)", "untolerated taint(s)")
CORDON = "node.kubernetes.io/unschedulable"

_NOT_READY, _UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_WEIGHT = 3
_MOST_COUNTED = 3
_NODES_DESCRIBED = 20
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# By how their keys start: the taints of the control plane, of a node's conditions, of autoscalers, and our own.
_SET_BY_THE_SYSTEM = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "CriticalAddonsOnly",
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
    names.DISRUPTED,
    names.PREEMPTING,
)

Tolerations = tuple[tuple[str, ...], ...]


def tolerated(taint: Sequence[str], tolerations: Sequence[Sequence[str]]) -> bool:
    taint_key, taint_value, taint_effect = taint
    return any(
        key in ("", taint_key)
        and effect in ("", taint_effect)
        and (operator == "Exists" or _compares(taint_value, operator, value))
        for key, operator, value, effect in tolerations
    )


def _compares(taint_value: str, operator: str, value: str) -> bool:
    if operator not in ("Gt", "Lt"):
        return operator == "Equal" and value == taint_value
    if not all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in (taint_value, value)):
        return False
    return int(taint_value) > int(value) if operator == "Gt" else int(taint_value) < int(value)


def uncordon(remedy: Remedy) -> None:
    remedy.node["unschedulable"] = False
    remedy.node["taints"] = [taint for taint in remedy.node["taints"] if taint[0] != CORDON]
    remedy.step(f"uncordon {remedy.node['name']}", SMALL_STEP)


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


def _remove(remedy: Remedy, taint: tuple[str, ...]) -> None:
    remedy.node["taints"] = [each for each in remedy.node["taints"] if tuple(each) != taint]


def _is_meant_for(profile: Profile, taint: tuple[str, ...]) -> bool:
    """The pod asks for the resource, or selects the label, that the taint is named after."""
    key, value, _ = taint
    return key in profile.shape["requests"] or (key, "In", (value,)) in frozen(profile.shape.get("nodeSelector", ()))


class Taints(NodeRule[Tolerations]):
    code = "taints"
    counts_as = "taints"

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return logic.follows_kube_scheduler

    @override
    def constraint(self, profile: Profile) -> Tolerations:
        return tuple(map(tuple, profile.shape.get("tolerations", ())))

    @override
    def reject(self, constraint: Tolerations, grid: Grid) -> Obstacle:
        return Obstacle(TAINTED, _untolerated(grid, constraint, only_discouraging=False) > 0)

    @override
    def score(self, constraint: Tolerations, grid: Grid, allowed: Mask) -> Numbers:
        spared = _MOST_COUNTED - np.minimum(_untolerated(grid, constraint, only_discouraging=True), _MOST_COUNTED)
        scores: Numbers = _WEIGHT * PREFERENCE * spared
        return scores

    @override
    def describe(
        self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]
    ) -> Iterator[str]:
        facts = (scene.ledger.grid.facts[node] for node in nodes[:_NODES_DESCRIBED])
        yield words.listed(sorted({words.taint(taint) for node in facts for taint in _forbidding(node, constraint)}))

    @override
    def relax_pod(self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        for key, value, effect in _forbidding(remedy.original, constraint):
            if key.startswith(_SET_BY_THE_SYSTEM):
                return False
            remedy.is_last_resort |= not _is_meant_for(scene.profile, (key, value, effect))
            remedy.pod["shape"].setdefault("tolerations", []).append((key, "Equal", value, effect))
            remedy.step(f"tolerate {words.taint((key, value, effect))}")
        return remedy.node["ready"]

    @override
    def relax_cluster(self, constraint: Tolerations, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        name = remedy.node["name"]
        for taint in _forbidding(remedy.original, constraint):
            _remove(remedy, taint)
            if taint[0] in (_NOT_READY, _UNREACHABLE):
                remedy.node["ready"] = True
                remedy.step(f"get {name} ready again")
            elif taint[0] == CORDON:
                uncordon(remedy)
            elif taint[0] == names.DISRUPTED:
                remedy.is_last_resort = True
                remedy.step(f"put {name} back in service")
            elif taint[0].startswith(_SET_BY_THE_SYSTEM):
                return False
            else:
                remedy.is_last_resort = True
                remedy.step(f"remove the taint {words.taint(taint)} from {name}")
        return True

    @override
    def equip_new_node(self, constraint: Tolerations, remedy: Remedy) -> Iterator[str]:
        remedy.node["ready"] = True
        for taint in _forbidding(remedy.original, constraint):
            _remove(remedy, taint)
            if taint[0] not in (CORDON, names.DISRUPTED, _NOT_READY, _UNREACHABLE):
                yield f"no taint {words.taint(taint)}"


class TaintsWithoutComparisons(Taints):
    """Under the older logics, a toleration with Gt or Lt tolerates nothing."""

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return not logic.follows_kube_scheduler

    @override
    def constraint(self, profile: Profile) -> Tolerations:
        return tuple(each for each in super().constraint(profile) if each[1] not in ("Gt", "Lt"))

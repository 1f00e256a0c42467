"""Cordons, taints, node selectors, node affinity and volumes. Only a change to a node can alter these verdicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deadreckon.core.inventory.grid import TAINTS, UNSCHEDULABLE, Grid, Mask, Numbers
from deadreckon.core.inventory.profile import NodeRules

# What a fully met preference is worth. The weights of the kinds are kube-scheduler's.
PREFERENCE = 100
_TAINT_WEIGHT = 3
_MOST_TAINTS_COUNTED = 3
_AFFINITY_WEIGHT = 2
_CORDON = ("node.kubernetes.io/unschedulable", "", "NoSchedule")


class NodeVerdicts:
    def __init__(self, grid: Grid, rules: NodeRules) -> None:
        nowhere = np.zeros(grid.size, np.bool_)
        self.cordoned: Mask = nowhere if tolerated(_CORDON, rules.tolerations) else grid.column(UNSCHEDULABLE).ids > 0
        forbidding, discouraging = _untolerated(grid, rules)
        self.tainted: Mask = forbidding > 0
        self.selected = grid.matching(rules.selector)
        if rules.affinity is not None:
            self.selected &= grid.matching_any(rules.affinity)
        self.volumes_reachable = grid.present.copy()
        for terms in rules.volumes:
            self.volumes_reachable &= grid.matching_any(terms)
        self.allowed: Mask = self.selected & self.volumes_reachable & ~self.cordoned & ~self.tainted

        liked = np.zeros(grid.size, np.int64)
        for weight, selector in rules.preferred:
            liked += weight * grid.matching(selector)
        most_liked = int(liked.max(where=self.allowed, initial=1))
        spared = _MOST_TAINTS_COUNTED - np.minimum(discouraging, _MOST_TAINTS_COUNTED)
        self.preference: Numbers = self.allowed * (
            _AFFINITY_WEIGHT * PREFERENCE * liked // most_liked + _TAINT_WEIGHT * PREFERENCE * spared
        )


def tolerated(taint: Sequence[str], tolerations: Sequence[Sequence[str]]) -> bool:
    taint_key, taint_value, taint_effect = taint
    return any(
        key in ("", taint_key)
        and effect in ("", taint_effect)
        and (operator == "Exists" or (operator == "Equal" and value == taint_value))
        for key, operator, value, effect in tolerations
    )


def _untolerated(grid: Grid, rules: NodeRules) -> tuple[Numbers, Numbers]:
    """Per node, the taints that forbid the pod and those that only discourage it."""
    column = grid.column(TAINTS)
    forbidding, discouraging = np.zeros((2, len(column.id_of)), np.int64)
    taints: Any
    for taints, number in column.id_of.items():
        for taint in taints or ():
            if not tolerated(taint, rules.tolerations):
                (discouraging if taint[2] == "PreferNoSchedule" else forbidding)[number] += 1
    return forbidding[column.ids], discouraging[column.ids]

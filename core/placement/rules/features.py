"""Some fields of a pod work only where the kubelet declares a feature, in the node's `status.declaredFeatures`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import NodeRule, Obstacle, Scene
from deadreckon.schemas.kinds.node import NodeFact

FEATURE_MISSING = Reason(
    "FeatureNotDeclared", "node(s) didn't match Pod's required features", "does not match Pod's required features"
)

Features = tuple[str, ...]


def _features_of(node: NodeFact) -> Features | None:
    return tuple(node.get("features", ())) or None


class DeclaredFeatures(NodeRule[Features]):
    code = "features"

    @override
    def constraint(self, profile: Profile) -> Features | None:
        return tuple(profile.shape.get("features", ())) or None

    @override
    def reject(self, constraint: Features, grid: Grid) -> Obstacle:
        column = grid.column(_features_of)
        lacking = np.ones(len(column.id_of), np.bool_)
        declared: Any
        for declared, number in column.id_of.items():
            lacking[number] = not set(constraint).issubset(declared or ())
        return Obstacle(FEATURE_MISSING, lacking[column.ids])

    @override
    def describe(self, constraint: Features, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        yield f"it needs a kubelet that declares {words.listed(constraint)}"

    @override
    def equip_new_node(self, constraint: Features, remedy: Remedy) -> list[str]:
        declared = remedy.node.setdefault("features", [])
        lacked = [feature for feature in constraint if feature not in declared]
        declared += lacked
        return [f"the feature {feature}" for feature in lacked]

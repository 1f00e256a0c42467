"""A pod's preferred node affinity. The allowed node that meets most of it gets the whole preference."""

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Selector, frozen
from deadreckon.core.placement.rule import PREFERENCE, NodeRule, Scene

_WEIGHT = 2

Preferences = tuple[tuple[int, Selector], ...]


class PreferredNodeAffinity(NodeRule[Preferences]):
    code = "preferred-nodes"

    @override
    def constraint(self, profile: Profile) -> Preferences | None:
        preferred = profile.shape.get("preferredNodes")
        return tuple((weight, frozen(selector)) for weight, selector in preferred) if preferred else None

    @override
    def score(self, constraint: Preferences, grid: Grid, allowed: Mask) -> Numbers:
        liked = np.zeros(grid.size, np.int64)
        for weight, selector in constraint:
            liked += weight * grid.matching(selector)
        return _WEIGHT * PREFERENCE * liked // int(liked.max(where=allowed, initial=1))

    @override
    def baseline(self, constraint: Preferences, scene: Scene, slot: int) -> list[Selector]:
        return [selector for _, selector in constraint if scene.ledger.grid.matching(selector)[slot]]

    @override
    def no_worse(self, constraint: Preferences, scene: Scene, baseline: list[Selector]) -> Mask:
        return scene.ledger.grid.matching(tuple(wanted for selector in baseline for wanted in selector))

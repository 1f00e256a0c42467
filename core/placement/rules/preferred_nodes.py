"""A pod's preferred node affinity. The allowed node that meets most of it gets the whole preference."""

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Selector, frozen
from deadreckon.core.placement.rule import PREFERENCE, NodeRule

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

"""A VM host that has the pod's image is preferred: pulling one takes tens of gigabytes."""

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.placement.rule import PREFERENCE, NodeRule
from deadreckon.schemas.kinds.node import tagged
from deadreckon.schemas.stored.versions import Logic


class CachedImage(NodeRule[str]):
    code = "cached-image"

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return logic.blames_hosts_fairly

    @override
    def constraint(self, profile: Profile) -> str | None:
        return tagged(profile.image) if profile.image else None

    @override
    def bears_on(self, constraint: str, grid: Grid) -> bool:
        return constraint in grid.image_holders

    @override
    def score(self, constraint: str, grid: Grid, allowed: Mask) -> Numbers:
        points = np.zeros(grid.size, np.int64)
        points[[grid.slots[name] for name in grid.image_holders[constraint]]] = PREFERENCE
        return points

"""A node that a concern has closed, for a drain or after failed launches, takes no pods."""

from collections.abc import Iterable

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene


class Closed(LoadRule[tuple[()]]):
    code = "closed"
    is_ranked = True

    @override
    def constraint(self, profile: Profile) -> tuple[()]:
        return ()

    @override
    def reject(self, constraint: tuple[()], scene: Scene) -> Iterable[Obstacle]:
        grid = scene.ledger.grid
        closed: dict[Reason, Mask] = {}
        for node, reasons in scene.ledger.closed.items():
            for reason in reasons if node in grid.slots else ():
                if reason not in closed:
                    closed[reason] = np.zeros(grid.size, np.bool_)
                closed[reason][grid.slots[node]] = True
        return [Obstacle(reason, closed[reason]) for reason in sorted(closed, key=str)]

    @override
    def relax_cluster(self, constraint: tuple[()], obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.reopened = True
        remedy.step(f"put {remedy.node['name']} back in service")
        return True

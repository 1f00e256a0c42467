"""A cordoned node takes only pods that tolerate that."""

from collections.abc import Hashable, Iterable, Sequence

from typing_extensions import override

from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import NodeRule, Obstacle, Scene
from deadreckon.core.placement.rules.taints import CORDON, tolerated, uncordon
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.oversized import is_refused_node

CORDONED = Reason("NodeCordoned", "node(s) were unschedulable", "unschedulable")


def _cordon_of(node: NodeFact) -> Hashable:
    return node["unschedulable"] or None


class Cordon(NodeRule[tuple[()]]):
    code = "cordon"

    @override
    def constraint(self, profile: Profile) -> tuple[()] | None:
        tolerations = profile.shape.get("tolerations")
        return None if tolerations and tolerated((CORDON, "", "NoSchedule"), tolerations) else ()

    @override
    def reject(self, constraint: tuple[()], grid: Grid) -> Obstacle:
        return Obstacle(CORDONED, grid.column(_cordon_of).ids > 0)

    @override
    def describe(self, constraint: tuple[()], obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterable[str]:
        refused = [name for name in nodes if is_refused_node(scene.ledger.grid.facts[name])]
        return [f"{name} is refused, as past a limit or unreadable; mend the node" for name in refused[:1]]

    @override
    def relax_cluster(self, constraint: tuple[()], obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        uncordon(remedy)
        return True

    @override
    def equip_new_node(self, constraint: tuple[()], remedy: Remedy) -> Iterable[str]:
        remedy.node["unschedulable"] = False
        return ()

"""Free space that is kept for a gang. The placer enforces it, and only while there is any."""

from collections.abc import Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene
from deadreckon.schemas.stored.versions import Logic

_KEPT = Reason("KeptForGang", "node(s) had their free space kept for a pod group", "kept for a pod group")


class Earmarked(LoadRule[tuple[()]]):
    code = "earmarked"
    is_ranked = True

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return logic.places_gangs

    @override
    def constraint(self, profile: Profile) -> tuple[()]:
        return ()

    @override
    def reject(self, constraint: tuple[()], scene: Scene) -> Iterator[Obstacle]:
        if (nodes := scene.ledger.earmarked_against(scene.profile)) is not None:
            yield Obstacle(_KEPT, nodes, resource="pods")

    @override
    def describe(self, constraint: tuple[()], obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        earmarks = scene.ledger.earmarks
        gangs = (gang for gang in earmarks.against(scene.profile) if not earmarks[gang].nodes.keys().isdisjoint(nodes))
        yield f"it is kept for {words.listed(sorted(gang.rpartition('/')[0] for gang in gangs))}"

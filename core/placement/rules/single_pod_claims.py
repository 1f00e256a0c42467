"""A ReadWriteOncePod claim serves one pod at a time, even on one node."""

from collections.abc import Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.charges import ChargeOwner, Thing, tag_for
from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import Obstacle, Scene
from deadreckon.core.placement.rules.volume_rule import VolumeRule
from deadreckon.core.placement.volumes.claims import claims_of
from deadreckon.schemas.kinds.claim import CLAIM

_IN_USE = Reason(
    "ClaimInUse",
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
    "a ReadWriteOncePod claim is in use",
)


def _users(key: str, scene: Scene) -> list[ChargeOwner]:
    holders = scene.ledger.holders.get(Thing(CLAIM.name, key), ())
    return sorted((owner for owner in holders if owner.uses_claims), key=lambda owner: owner.full_name)


class SinglePodClaims(VolumeRule):
    code = "single-pod-claims"

    @override
    def reject(self, constraint: bool, scene: Scene) -> Iterator[Obstacle]:
        for key, claim in claims_of(scene.profile, scene.ledger.objects):
            if claim and claim["singlePod"] and _users(key, scene):
                yield Obstacle(_IN_USE, scene.ledger.grid.present, (tag_for(CLAIM.name, key),), part=key)

    @override
    def reject_offers(self, constraint: bool, scene: Scene, offers: Grid) -> Iterator[Obstacle]:
        for obstacle in self.reject(constraint, scene):
            if any(user.standing != "reserved" for user in _users(obstacle.part, scene)):
                yield obstacle._replace(nodes=offers.present)

    @override
    def beyond_eviction(self, constraint: bool, scene: Scene) -> Iterator[Mask]:
        """Victims are taken from the preemptor's own node."""
        ledger = scene.ledger
        for obstacle in self.reject(constraint, scene):
            for user in _users(obstacle.part, scene):
                elsewhere = ledger.grid.present.copy()
                if (slot := ledger.grid.slots.get(ledger.loads[user][1])) is not None:
                    elsewhere[slot] = False
                yield elsewhere

    @override
    def describe(self, constraint: bool, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        users = [f"{user.full_name} on {scene.ledger.loads[user][1]}" for user in _users(obstacle.part, scene)]
        yield f"{obstacle.part} is used by {words.listed(users)}"

    @override
    def relax_cluster(self, constraint: bool, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.removed += _users(obstacle.part, scene)
        return True

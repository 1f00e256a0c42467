"""Each claim that waits for its first consumer needs a free volume on the node, or a provisioner that can make one."""

from collections.abc import Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import Objects, Obstacle, Scene
from deadreckon.core.placement.rules.volume_rule import VolumeRule
from deadreckon.core.placement.volumes import advice
from deadreckon.core.placement.volumes.claims import (
    CHOSEN,
    FAILED,
    ORDERED,
    as_terms,
    class_name,
    look_up,
    named_volume,
    supply_tag,
)
from deadreckon.core.placement.volumes.stock import OpenClaims, VolumeStock, has_unbound_claims
from deadreckon.core.placement.volumes.supply import NO_CAPACITY, NO_VOLUME
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import CSI_DRIVER
from deadreckon.schemas.kinds.volume import VOLUME

_NO_VOLUME = Reason("NoVolume", "node(s) didn't find available persistent volumes to bind", "no volume to bind")
_NO_CAPACITY = Reason("NoStorage", "node(s) did not have enough free storage", "not enough free storage")
_FAILED = Reason("ProvisionerFailed", "node(s) had just failed to provision its volume", "its provisioner failed")


class UnboundClaims(VolumeRule):
    """An obstacle's part is the `OpenClaims` that it is about, or else its particulars in words."""

    code = "unbound-claims"

    @override
    def reject(self, constraint: bool, scene: Scene) -> Iterator[Obstacle]:
        return self._obstacles(scene, scene.ledger.grid)

    @override
    def reject_offers(self, constraint: bool, scene: Scene, offers: Grid) -> Iterator[Obstacle]:
        for obstacle in self._obstacles(scene, offers):
            # It may fail on every node, and one more would be bought each time.
            yield obstacle._replace(nodes=offers.present) if obstacle.reason is _FAILED else obstacle

    @override
    def beyond_eviction(self, constraint: bool, scene: Scene) -> Iterator[Mask]:
        return (obstacle.nodes for obstacle in self.reject(constraint, scene))

    def _obstacles(self, scene: Scene, grid: Grid) -> Iterator[Obstacle]:
        if not has_unbound_claims(scene.profile, scene.ledger):
            return
        stock = scene.ledger.stock(VolumeStock)
        claims = stock.plan_for(scene.profile)
        for key, volume in claims.volumes.items():
            reached, tags = grid.matching_any(as_terms(volume["nodeAffinity"])), (tag_for(VOLUME.name, volume["name"]),)
            yield Obstacle(_NO_VOLUME, ~reached, tags, part=f"{key} is to get {volume['name']}, which is out of reach")
        for key, node in claims.nodes.items():
            storage_class = class_name(scene.ledger.objects[CLAIM.name][key].fact)
            allowed = grid.matching_any(stock.supply(storage_class).provisioner.topologies)
            # A node that is only planned has a slash in its name, and may yet become any of the offers.
            if grid is scene.ledger.grid or "/" not in node:
                allowed &= grid.mask_of([node])
            has_gone = "" if node in scene.ledger.grid.slots else ", which is not in the cluster"
            yield Obstacle(_NO_VOLUME, ~allowed, part=f"the volume of {key} is being provisioned for {node}{has_gone}")
        for each in claims.open:
            verdicts = stock.supply(each.storage_class).verdicts(each.wants, grid)
            tags = (supply_tag(each.storage_class),)
            yield Obstacle(_NO_VOLUME, verdicts == NO_VOLUME, tags, part=each)
            yield Obstacle(_NO_CAPACITY, verdicts == NO_CAPACITY, (*tags, tag_for(CSI_DRIVER.name)), part=each)
            for key in each.keys:
                if failed := stock.failed_nodes(key):
                    part = f"provisioning {key} failed for {words.listed(sorted(failed))}; the claim's Events say why"
                    yield Obstacle(_FAILED, grid.mask_of(failed), (tag_for(FAILED, key),), part=part)

    @override
    def take(self, constraint: bool, scene: Scene, node: str) -> Iterator[Thing]:
        if not has_unbound_claims(scene.profile, scene.ledger):
            return
        stock = scene.ledger.stock(VolumeStock)
        claims = stock.plan_for(scene.profile)
        yield from (Thing(CHOSEN, volume["name"], key) for key, volume in claims.volumes.items())
        yield from (Thing(ORDERED, key, node) for key in claims.nodes)
        for each in claims.open:
            supply = stock.supply(each.storage_class)
            for key, name in zip(each.keys, supply.matched(each.wants, supply.places_of(node)), strict=True):
                yield Thing(CHOSEN, name, key) if name else Thing(ORDERED, key, node)

    @override
    def woken_by(self, thing: Thing, objects: Objects) -> Iterator[str]:
        """What has been written is not free again, so that wakes nobody."""
        if thing.kind == CHOSEN and (volume := look_up(objects, VOLUME.name, thing.name)) and "isFree" in volume:
            yield from (supply_tag(class_name(volume)), tag_for(CLAIM.name, thing.purpose))
        claim = look_up(objects, CLAIM.name, thing.name) if thing.kind == ORDERED else None
        if claim and not (named_volume(claim) or "selectedNode" in claim):
            yield from (supply_tag(class_name(claim)), tag_for(CLAIM.name, thing.name))

    @override
    def describe(self, constraint: bool, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        if not isinstance(claims := obstacle.part, OpenClaims):
            yield claims
        elif obstacle.reason is _NO_VOLUME:
            yield advice.why_no_volume(scene.ledger, claims)
        else:
            node = next(name for name in nodes if obstacle.nodes[scene.ledger.grid.slots[name]])
            yield advice.why_no_capacity(scene.ledger, claims, node)

    @override
    def relax_cluster(self, constraint: bool, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        if not isinstance(claims := obstacle.part, OpenClaims):
            return False
        draft = advice.add_volumes if obstacle.reason is _NO_VOLUME else advice.add_capacity
        draft(scene.ledger, claims, remedy)
        return True

"""A CSI driver attaches only so many volumes to one node."""

from collections.abc import Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.inventory.grid import Grid
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import Objects, Obstacle, Scene
from deadreckon.core.placement.rules.volume_rule import VolumeRule
from deadreckon.core.placement.volumes.claims import attach_tag, claims_of, look_up
from deadreckon.core.placement.volumes.disks import AttachedDisks, CsiDisk, disk_of
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import CSI_NODE

_AT_LIMIT = Reason("AttachLimit", "node(s) exceed max volume count", "cannot attach more volumes")


def _by_driver(scene: Scene) -> dict[str, set[CsiDisk]]:
    objects, found = scene.ledger.objects, dict[str, set[CsiDisk]]()
    for key, claim in claims_of(scene.profile, objects) if objects[CSI_NODE.name] else ():
        if disk := disk_of(key, claim, objects):
            found.setdefault(disk.driver, set()).add(disk)
    return found


class AttachLimits(VolumeRule):
    code = "attach-limits"

    @override
    def reject(self, constraint: bool, scene: Scene) -> Iterator[Obstacle]:
        for driver, disks in _by_driver(scene).items():
            full = scene.ledger.stock(AttachedDisks).over_limit(driver, disks)
            yield Obstacle(_AT_LIMIT, full, (attach_tag(driver), tag_for(CSI_NODE.name)), part=(driver, len(disks)))

    @override
    def reject_offers(self, constraint: bool, scene: Scene, offers: Grid) -> Iterator[Obstacle]:
        for driver, disks in _by_driver(scene).items():
            yield Obstacle(_AT_LIMIT, scene.ledger.stock(AttachedDisks).expected_limits(driver, offers) < len(disks))

    @override
    def woken_by(self, thing: Thing, objects: Objects) -> Iterator[str]:
        if thing.kind == CLAIM.name and (disk := disk_of(thing.name, look_up(objects, *thing[:2]), objects)):
            yield attach_tag(disk.driver)

    @override
    def describe(self, constraint: bool, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        (driver, wanted), stock, slots = obstacle.part, scene.ledger.stock(AttachedDisks), scene.ledger.grid.slots
        counts, limits = stock.counts(driver), stock.limits(driver)
        full = [name for name in nodes if obstacle.nodes[slots[name]]]
        usage = [f"{name} has {counts[slots[name]]} of {limits[slots[name]]}" for name in full[:3]]
        yield f"it has {words.counted(wanted, 'volume')} of {driver}, and {words.listed(usage, len(full))}"

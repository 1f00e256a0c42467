"""Where a pod's bound volumes can be reached. Up to logic 5, any other claim refuses the pod, by name."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Selector, frozen, matches
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import NodeRule, Objects, Obstacle, Refusal, Scene
from deadreckon.core.placement.rules.unsupported import UNSUPPORTED
from deadreckon.schemas.kinds.volume import RENAMED_LABELS
from deadreckon.schemas.stored.versions import Logic

VOLUME_CONFLICT = Reason(
    "VolumeNodeConflict", "node(s) had volume node affinity conflict", "volume node affinity conflict"
)
_UNKNOWN_CLAIM = Reason("ClaimUnknown", 'persistentVolumeClaim "{claim}" is not known')
_UNBOUND = Reason("ClaimUnbound", 'persistentVolumeClaim "{claim}" is unbound, and deadreckon does not bind volumes')
_UNKNOWN_VOLUME = Reason("VolumeUnknown", 'the volume "{volume}" of persistentVolumeClaim "{claim}" is not known')

# For each volume that states any, the terms of which a node must match one.
Reach = tuple[tuple[Selector, ...], ...]


def _as_stated(terms: tuple[Selector, ...]) -> Sequence[Selector]:
    """Without the terms that stand for nodes that lack a volume's zone label."""
    lacking = {(key, "DoesNotExist", ()) for key in RENAMED_LABELS}
    return [term for term in terms if lacking.isdisjoint(term)] or terms


class Volumes(NodeRule[Reach]):
    code = "volumes"
    watches: ClassVar[tuple[str, ...]] = ("PersistentVolumeClaim", "PersistentVolume")

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return not logic.binds_volumes

    @override
    def constraint(self, profile: Profile) -> Reach | None:
        return () if "claims" in profile.shape else None

    @override
    def resolve(self, constraint: Reach, profile: Profile, objects: Objects) -> Reach | Refusal:
        reach = []
        for name in profile.shape["claims"]:
            claim = objects["PersistentVolumeClaim"].get(f"{profile.namespace}/{name}")
            if claim is None:
                return Refusal("WaitingForVolume", _UNKNOWN_CLAIM.about(claim=name))
            if not claim.fact["volume"]:
                return Refusal("WaitingForVolume", _UNBOUND.about(claim=name))
            if claim.fact["singlePod"]:
                return Refusal(
                    "UnsupportedConstraint",
                    UNSUPPORTED.about(what=f'ReadWriteOncePod (persistentVolumeClaim "{name}")'),
                )
            volume = objects["PersistentVolume"].get(claim.fact["volume"])
            if volume is None:
                return Refusal("WaitingForVolume", _UNKNOWN_VOLUME.about(volume=claim.fact["volume"], claim=name))
            if volume.fact["nodeAffinity"] is not None:
                reach.append(tuple(map(frozen, volume.fact["nodeAffinity"])))
        return tuple(reach)

    @override
    def reject(self, constraint: Reach, grid: Grid) -> Obstacle:
        reachable = grid.present.copy()
        for terms in constraint:
            reachable &= grid.matching_any(terms)
        return Obstacle(VOLUME_CONFLICT, ~reachable)

    @override
    def describe(self, constraint: Reach, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        places = " and ".join(" or ".join(map(words.selector, _as_stated(terms))) for terms in constraint)
        yield f"its volumes ({words.listed(scene.profile.shape['claims'])}) can be reached only from {places}"

    @override
    def equip_new_node(self, constraint: Reach, remedy: Remedy) -> Iterable[str]:
        """A label does not bring a volume within reach of a node that exists, so there is no `relax_cluster`."""
        wanted = (each for terms in constraint for term in terms[:1] for each in term)
        lacked = [each for each in wanted if not matches([each], remedy.node["labels"])]
        return [f"the label {label}" for label in remedy.label(lacked)]

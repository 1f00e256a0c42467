"""A pod waits while one of its claims is missing or another's to bind, and goes where the bound ones can be reached."""

from collections.abc import Iterator

from typing_extensions import override

from deadreckon.core.inventory.charges import tag_for
from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.rule import Objects, Obstacle, Refusal
from deadreckon.core.placement.rules.volumes import Reach, Volumes
from deadreckon.core.placement.volumes.claims import (
    as_terms,
    claims_of,
    class_name,
    is_bound,
    look_up,
    named_volume,
    supply_tag,
    waits_for_consumer,
)
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import STORAGE_CLASS
from deadreckon.schemas.kinds.volume import VOLUME
from deadreckon.schemas.stored.versions import Logic

_OUT_OF_REACH = Reason(
    "VolumeNodeConflict", "node(s) didn't match PersistentVolume's node affinity", "volume node affinity conflict"
)
_NOT_FOUND = Reason("ClaimUnknown", 'persistentvolumeclaim "{claim}" not found')
_NOT_CREATED = Reason(
    "ClaimUnknown", 'waiting for ephemeral volume controller to create the persistentvolumeclaim "{claim}"'
)
_LOST = Reason("ClaimLost", 'persistentvolumeclaim "{claim}" bound to non-existent persistentvolume "{volume}"')
_DELETED = Reason("ClaimDeleted", 'persistentvolumeclaim "{claim}" is being deleted')
_NOT_OWNED = Reason(
    "ClaimNotOwned", "PVC {namespace}/{claim} was not created for pod {namespace}/{pod} (pod is not owner)"
)
_IMMEDIATE = Reason("ClaimUnbound", "pod has unbound immediate PersistentVolumeClaims")
_UNKNOWN_CLASS = Reason("ClassUnknown", _IMMEDIATE.template + ' (the StorageClass "{name}" is not known)')
_NO_CLASSES = Reason(
    "ClassUnknown",
    _IMMEDIATE.template + ' (no StorageClass is known; if "{name}" exists, let deadreckon list and watch '
    "storageclasses.storage.k8s.io)",
)
_UNKNOWN_VOLUME = Reason("VolumeUnknown", 'persistentvolume "{volume}" not found')


def why_unusable(key: str, claim: Json | None, profile: Profile) -> Reason | None:
    """Bound or not."""
    name, ephemeral = key.partition("/")[2], profile.shape.get("ephemeral")
    made_for = ephemeral if ephemeral and name in ephemeral["claims"] else None
    if claim is None:
        return (_NOT_CREATED if made_for else _NOT_FOUND).about(claim=name)
    if "lost" in claim:
        return _LOST.about(claim=name, volume=named_volume(claim))
    if "terminating" in claim:
        return _DELETED.about(claim=name)
    # Without `traits` it was read before its owner was.
    if made_for and "traits" in claim:
        owner, uid = claim.get("ownerPod", ("", ""))
        if not (uid == made_for["uid"] if uid and made_for["uid"] else owner == made_for["pod"]):
            return _NOT_OWNED.about(namespace=profile.namespace, claim=name, pod=made_for["pod"])
    return None


def why_not_ours(claim: Json, objects: Objects) -> Reason | None:
    """Why a usable claim is waited for, when no node would make a difference."""
    if is_bound(claim):
        volume = named_volume(claim)
        return None if volume in objects[VOLUME.name] else _UNKNOWN_VOLUME.about(volume=volume)
    if waits_for_consumer(claim, objects):
        return None
    name, classes = class_name(claim), objects[STORAGE_CLASS.name]
    if not name or name in classes or named_volume(claim):
        return _IMMEDIATE
    return (_UNKNOWN_CLASS if classes else _NO_CLASSES).about(name=name)


class BoundVolumes(Volumes):
    # Only a change to one of its own objects wakes a pod.
    watches = ()

    @override
    def is_in_force(self, logic: Logic) -> bool:
        return logic.binds_volumes

    @override
    def wake_tags(self, profile: Profile, objects: Objects) -> Iterator[str]:
        for key, claim in claims_of(profile, objects):
            yield tag_for(CLAIM.name, key)
            if claim and named_volume(claim):
                yield tag_for(VOLUME.name, named_volume(claim))
            elif claim and class_name(claim):
                # Even where space is what it lacks, a new volume may let it preempt, or have a node bought.
                yield from (tag_for(STORAGE_CLASS.name, class_name(claim)), supply_tag(class_name(claim)))

    @override
    def resolve(self, constraint: Reach, profile: Profile, objects: Objects) -> Reach | Refusal:
        claims, reach = list(claims_of(profile, objects)), []
        for key, claim in claims:
            if reason := why_unusable(key, claim, profile):
                return Refusal("WaitingForVolume", reason)
        for _, claim in claims:
            assert claim
            if reason := why_not_ours(claim, objects):
                return Refusal("WaitingForVolume", reason)
            volume = look_up(objects, VOLUME.name, named_volume(claim))
            if volume and volume["nodeAffinity"] is not None:
                reach.append(as_terms(volume["nodeAffinity"]))
        return tuple(reach)

    @override
    def reject(self, constraint: Reach, grid: Grid) -> Obstacle:
        return super().reject(constraint, grid)._replace(reason=_OUT_OF_REACH)

"""PersistentVolumes."""

from typing import Annotated, NotRequired

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.selectors import NodeSelector, Selector, node_terms
from deadreckon.schemas.stored.fields import Since

_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


class VolumeNodeAffinity(Schema):
    required: NodeSelector | None = None


class ClaimReference(Schema):
    name: str = ""


class VolumeStatus(Schema):
    phase: str = ""


class CsiSource(Schema):
    driver: str = ""
    volume_handle: str = ""


class VolumeSpec(Schema):
    csi: CsiSource | None = None
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(KubeObject):
    spec: VolumeSpec = VolumeSpec.model_construct()
    status: VolumeStatus = VolumeStatus.model_construct()


class VolumeFact(ObjectFact):
    nodeAffinity: list[Selector] | None
    # It is bound, or was and is retained.
    holdsData: NotRequired[Annotated[bool, Since(3)]]
    # Its name among a node's `volumesAttached`.
    attachedAs: NotRequired[Annotated[str, Since(3)]]


def _fact(volume: PersistentVolume, _: Json) -> VolumeFact:
    affinity = volume.spec.node_affinity
    terms = node_terms(affinity.required) if affinity and affinity.required else None
    labels = volume.metadata.labels
    # Older volumes state their zones in a label, joined by two underscores.
    if zones := [(key, "In", tuple(labels[key].split("__"))) for key in _ZONE_LABELS if key in labels]:
        terms = [zones] if terms is None else [term + zones for term in terms]
    identity = identity_of(volume.metadata)
    fact: VolumeFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "nodeAffinity": terms,
    }
    if volume.spec.claim_ref or volume.status.phase in ("Bound", "Released"):
        fact["holdsData"] = True
    if csi := volume.spec.csi:
        fact["attachedAs"] = f"kubernetes.io/csi/{csi.driver}^{csi.volume_handle}"
    return fact


VOLUME = Kind(
    name="PersistentVolume",
    word="pv",
    plural="persistentvolumes",
    topic="nodes",
    model=PersistentVolume,
    fact=VolumeFact,
    to_fact=_fact,
    # No node can reach it.
    stand_ins=lambda _: [{"spec": {"nodeAffinity": {"required": {}}}}],
)

"""PersistentVolumes."""

from typing import Annotated, NotRequired

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.pod_spec import Present
from deadreckon.schemas.kinds.selectors import NodeSelector, Selector, node_terms
from deadreckon.schemas.stored.fields import Since

# Each old label, with the one that replaced it.
RENAMED_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_TOPOLOGY_LABELS = (*RENAMED_LABELS.values(), *RENAMED_LABELS)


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
    host_path: Present | None = None
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(KubeObject):
    spec: VolumeSpec = VolumeSpec.model_construct()
    status: VolumeStatus = VolumeStatus.model_construct()


class VolumeFact(ObjectFact):
    nodeAffinity: list[Selector] | None
    # It is bound, or was and is retained.
    holdsData: NotRequired[Annotated[bool, Since(3)]]
    # A hostPath volume with no node affinity: its data is on whichever node its pod runs.
    onHost: NotRequired[Annotated[bool, Since(3)]]
    # Its name among a node's `volumesAttached`.
    attachedAs: NotRequired[Annotated[str, Since(3)]]


def _zone_terms(labels: dict[str, str]) -> list[Selector]:
    """Older volumes state their zones in labels, joined by two underscores. Empty if this one states none."""
    terms: list[Selector] = [[]]
    for key in _TOPOLOGY_LABELS:
        zones = tuple(labels.get(key, "").split("__"))
        if all(zones):
            ways: list[Selector] = [[(key, "In", zones)]]
            if key in RENAMED_LABELS:
                ways.append([(RENAMED_LABELS[key], "In", zones), (key, "DoesNotExist", ())])
            terms = [term + way for term in terms for way in ways]
    # kube-scheduler takes a node with none of the labels for one of a cluster with a single zone.
    return [*terms, [(key, "DoesNotExist", ()) for key in _TOPOLOGY_LABELS]] if terms[0] else []


def _fact(volume: PersistentVolume, _: Json) -> VolumeFact:
    affinity = volume.spec.node_affinity
    terms = node_terms(affinity.required) if affinity and affinity.required else None
    if zones := _zone_terms(volume.metadata.labels):
        terms = zones if terms is None else [term + zone for term in terms for zone in zones]
    identity = identity_of(volume.metadata)
    fact: VolumeFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "nodeAffinity": terms,
    }
    if volume.spec.claim_ref or volume.status.phase in ("Bound", "Released"):
        fact["holdsData"] = True
    if volume.spec.host_path and not (affinity and affinity.required):
        fact["onHost"] = True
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
    stand_in=lambda _: {"spec": {"nodeAffinity": {"required": {}}}},
)

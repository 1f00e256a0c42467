"""PersistentVolumes."""

from typing import Annotated, NotRequired

from pydantic import Field

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, Quantities, identity_of
from deadreckon.schemas.kinds.pod_spec import Present
from deadreckon.schemas.kinds.selectors import NodeSelector, Selector, node_terms
from deadreckon.schemas.kinds.volume_traits import VolumeTraits, VolumeTraitsSpec, traits_of_volume
from deadreckon.schemas.stored.fields import Since

# Each old label, with the one that replaced it.
RENAMED_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_TOPOLOGY_LABELS = (*RENAMED_LABELS.values(), *RENAMED_LABELS)
# Each in-tree plug-in whose volumes count against an attach limit, with the CSI driver that took it over.
MIGRATED_TO = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


class VolumeNodeAffinity(Schema):
    required: NodeSelector | None = None


class ClaimReference(Schema):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class VolumeStatus(Schema):
    phase: str = ""


class CsiSource(Schema):
    driver: str = ""
    volume_handle: str = ""


class InTreeDisk(Schema):
    """Each plug-in has one of these fields."""

    volume_id: str = Field("", alias="volumeID")
    pd_name: str = ""
    disk_uri: str = Field("", alias="diskURI")


class VolumeSpec(VolumeTraitsSpec):
    capacity: Quantities
    csi: CsiSource | None = None
    aws_elastic_block_store: InTreeDisk | None = None
    azure_disk: InTreeDisk | None = None
    cinder: InTreeDisk | None = None
    gce_persistent_disk: InTreeDisk | None = None
    portworx_volume: InTreeDisk | None = None
    host_path: Present | None = None
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(KubeObject):
    spec: VolumeSpec = VolumeSpec.model_construct(capacity={})
    status: VolumeStatus = VolumeStatus.model_construct()


class VolumeFact(ObjectFact):
    nodeAffinity: list[Selector] | None
    # It is bound, or was and is retained.
    holdsData: NotRequired[Annotated[bool, Since(3)]]
    # A hostPath volume with no node affinity: its data is on whichever node its pod runs.
    onHost: NotRequired[Annotated[bool, Since(3)]]
    # Its name among a node's `volumesAttached`.
    attachedAs: NotRequired[Annotated[str, Since(3)]]
    # Its CSI driver, its handle, and the in-tree plug-in that it is written for, if any.
    disk: NotRequired[Annotated[tuple[str, str, str], Since(6)]]
    traits: NotRequired[Annotated[VolumeTraits, Since(6)]]
    # The key and the UID in its `claimRef`. A user who reserves it for a claim leaves the UID empty.
    claim: NotRequired[Annotated[tuple[str, str], Since(6)]]
    # Any claim may be given it.
    isFree: NotRequired[Annotated[bool, Since(6)]]
    # Only while it is free.
    labels: NotRequired[Annotated[dict[str, str], Since(6)]]
    terminating: NotRequired[Annotated[bool, Since(6)]]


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
    if disk := _disk(volume.spec):
        fact["disk"] = disk
    _add_availability(fact, volume)
    return fact


def _disk(spec: VolumeSpec) -> tuple[str, str, str] | None:
    if spec.csi:
        return spec.csi.driver, spec.csi.volume_handle, ""
    disks = spec.aws_elastic_block_store, spec.azure_disk, spec.cinder, spec.gce_persistent_disk, spec.portworx_volume
    for (plugin, driver), disk in zip(MIGRATED_TO.items(), disks, strict=True):
        if disk:
            # EBS has both vol-1 and aws://ZONE/vol-1.
            return driver, disk.volume_id.rpartition("/")[2] or disk.pd_name or disk.disk_uri, plugin
    return None


def _add_availability(fact: VolumeFact, volume: PersistentVolume) -> None:
    metadata, spec = volume.metadata, volume.spec
    fact["traits"] = traits_of_volume(metadata, spec, spec.capacity)
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    if claim := spec.claim_ref:
        fact["claim"] = (f"{claim.namespace or 'default'}/{claim.name}", claim.uid)
    # Only a manifest has no phase.
    elif volume.status.phase in ("Available", "") and not metadata.deletion_timestamp:
        fact["isFree"] = True
        if metadata.labels:
            fact["labels"] = dict(sorted(metadata.labels.items()))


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

"""The kinds of storage.k8s.io: what can be provisioned where, and how many volumes a node can attach."""

from functools import partial
from typing import Literal

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import Int32, KubeObject, ObjectFact, identity_of
from deadreckon.schemas.kinds.selectors import LabelSelector, Selector, selector_of
from deadreckon.schemas.kinds.volume_traits import in_bytes
from deadreckon.schemas.quantity import Quantity

NO_PROVISIONER = "kubernetes.io/no-provisioner"


class TopologyRequirement(Schema):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Schema):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(KubeObject):
    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class StorageClassFact(ObjectFact):
    # Empty if it has none.
    provisioner: str
    waitsForConsumer: bool
    # A node must match one of them. None allows all.
    topologies: list[Selector] | None


def _class_fact(found: StorageClass, _: Json) -> StorageClassFact:
    stated = (term.match_label_expressions for term in found.allowed_topologies)
    # An empty term matches no node.
    terms: list[Selector] = [[(each.key, "In", each.values) for each in term] for term in stated if term]
    return {
        **identity_of(found.metadata),
        "provisioner": "" if found.provisioner == NO_PROVISIONER else found.provisioner,
        "waitsForConsumer": found.volume_binding_mode == "WaitForFirstConsumer",
        "topologies": terms if found.allowed_topologies else None,
    }


class CsiDriverSpec(Schema):
    storage_capacity: bool = False


class CsiDriver(KubeObject):
    spec: CsiDriverSpec = CsiDriverSpec.model_construct()


class CsiDriverFact(ObjectFact):
    reportsCapacity: bool


def _driver_fact(found: CsiDriver, _: Json) -> CsiDriverFact:
    return {**identity_of(found.metadata), "reportsCapacity": found.spec.storage_capacity}


class AttachableVolumes(Schema):
    count: Int32 | None = None


class CsiNodeDriver(Schema):
    name: str
    allocatable: AttachableVolumes | None = None


class CsiNodeSpec(Schema):
    drivers: tuple[CsiNodeDriver, ...] = ()


class CsiNode(KubeObject):
    spec: CsiNodeSpec = CsiNodeSpec.model_construct()


class CsiNodeFact(ObjectFact):
    # driver: how many volumes it can attach, or None for any number
    limits: dict[str, int | None]
    # The in-tree plug-ins whose volumes count under their CSI drivers.
    migrated: list[str]


def _node_fact(found: CsiNode, _: Json) -> CsiNodeFact:
    limits = {each.name: each.allocatable.count if each.allocatable else None for each in found.spec.drivers}
    migrated = sorted(filter(None, found.metadata.annotations.get(names.MIGRATED_PLUGINS, "").split(",")))
    return {**identity_of(found.metadata), "limits": dict(sorted(limits.items())), "migrated": migrated}


class CsiStorageCapacity(KubeObject):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class StorageCapacityFact(ObjectFact):
    namespace: str
    storageClass: str
    topology: Selector | None
    # In bytes: what is free, and the largest volume that can be made.
    free: int | None
    largest: int | None


def _capacity_fact(found: CsiStorageCapacity, _: Json) -> StorageCapacityFact:
    namespace = found.metadata.namespace or "default"
    return {
        **identity_of(found.metadata, namespace),
        "namespace": namespace,
        "storageClass": found.storage_class_name,
        "topology": selector_of(found.node_topology),
        "free": None if found.capacity is None else in_bytes(found.capacity),
        "largest": None if found.maximum_volume_size is None else in_bytes(found.maximum_volume_size),
    }


class AttachmentSource(Schema):
    persistent_volume_name: str = ""


class AttachmentSpec(Schema):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource.model_construct()


class VolumeAttachment(KubeObject):
    spec: AttachmentSpec = AttachmentSpec.model_construct()


class AttachmentFact(ObjectFact):
    node: str
    # Empty for an inline volume.
    volume: str


def _attachment_fact(found: VolumeAttachment, _: Json) -> AttachmentFact:
    spec = found.spec
    return {**identity_of(found.metadata), "node": spec.node_name, "volume": spec.source.persistent_volume_name}


_storage_kind = partial(Kind, api_versions=("storage.k8s.io/v1",), since_logic=6, is_optional=True)

STORAGE_CLASS = _storage_kind(
    name="StorageClass",
    word="storageclass",
    plural="storageclasses",
    model=StorageClass,
    fact=StorageClassFact,
    to_fact=_class_fact,
)
CSI_DRIVER = _storage_kind(
    name="CSIDriver", word="csidriver", plural="csidrivers", model=CsiDriver, fact=CsiDriverFact, to_fact=_driver_fact
)
CSI_NODE = _storage_kind(
    name="CSINode",
    word="csinode",
    plural="csinodes",
    model=CsiNode,
    fact=CsiNodeFact,
    to_fact=_node_fact,
    # The limits that are readable still hold.
    stand_in=lambda readable: readable,
)
STORAGE_CAPACITY = _storage_kind(
    name="CSIStorageCapacity",
    word="csistoragecapacity",
    plural="csistoragecapacities",
    model=CsiStorageCapacity,
    fact=StorageCapacityFact,
    to_fact=_capacity_fact,
)
ATTACHMENT = _storage_kind(
    name="VolumeAttachment",
    word="volumeattachment",
    plural="volumeattachments",
    model=VolumeAttachment,
    fact=AttachmentFact,
    to_fact=_attachment_fact,
)

STORAGE_KINDS = (STORAGE_CLASS, CSI_DRIVER, CSI_NODE, STORAGE_CAPACITY, ATTACHMENT)

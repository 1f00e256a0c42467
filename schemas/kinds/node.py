"""Nodes."""

from collections.abc import Mapping
from itertools import groupby, islice
from typing import Annotated, Literal, NotRequired

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, Schema, parse_time
from deadreckon.schemas.kinds.images import LONGEST_IMAGE, MIB, MOST_IMAGES, NEGLIGIBLE_MIB, packed, tagged as tagged
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import Condition, KubeObject, ObjectFact, Quantities, identity_of
from deadreckon.schemas.quantity import in_units, thousandths
from deadreckon.schemas.stored.fields import Since

_KUBELET_MAX_PODS = 110
_REACHABLE_FIRST = ("ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP", "Hostname")


class Taint(Schema):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeSpec(Schema):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Address(Schema):
    type: str
    address: str


class AttachedVolume(Schema):
    name: str = ""


class ListedImage(Schema):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeStatus(Schema):
    allocatable: Quantities
    capacity: Quantities
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[Address, ...] = ()
    volumes_attached: tuple[AttachedVolume, ...] = ()
    declared_features: tuple[str, ...] = ()
    images: tuple[ListedImage, ...] = ()


class Node(KubeObject):
    spec: NodeSpec = NodeSpec.model_construct()
    status: NodeStatus = NodeStatus.model_construct(allocatable={}, capacity={})


class NodeFact(ObjectFact):
    labels: dict[str, str]
    allocatable: dict[str, int]
    # key, value, effect
    taints: list[tuple[str, str, str]]
    unschedulable: bool
    ready: bool
    address: str
    protected: bool
    drained: Literal["", "removing", "true"]
    created: NotRequired[Annotated[int, Since(3)]]
    scaleDownDisabled: NotRequired[Annotated[bool, Since(3)]]
    # By their unique names, such as kubernetes.io/csi/DRIVER^HANDLE.
    attached: NotRequired[Annotated[list[str], Since(3)]]
    features: NotRequired[Annotated[list[str], Since(3)]]
    # The value of our taint against other schedulers. It is not in `taints`, because it does not bind us.
    fence: NotRequired[Annotated[str, Since(3)]]
    # It has a deletionTimestamp.
    terminating: NotRequired[Annotated[bool, Since(5)]]
    # Only for a VM host, as `tagged` spells them.
    images: NotRequired[Annotated[list[str], Since(5)]]
    # For any other node, as `packed` spells them.
    imageSizes: NotRequired[Annotated[str, Since(6)]]
    # Only of a node that is yet to be bought: the devices that its pool declares, as JSON.
    expectedDevices: NotRequired[Annotated[str, Since(6)]]


def is_vm_host(labels: Mapping[str, str]) -> bool:
    is_mac = labels.get(names.OPERATING_SYSTEM) == "darwin"
    return is_mac or names.VM_SLOTS in labels or labels.get(names.LAUNCHER) == "true"


def is_slot_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 7


def vm_slots_of(labels: Mapping[str, str], usual: int) -> int | None:
    """None for a node that is no host."""
    if (text := labels.get(names.VM_SLOTS)) is not None:
        return int(text) if is_slot_count(text) else 0
    return usual if is_vm_host(labels) else None


def _images(node: Node) -> list[str]:
    """A kubelet lists the largest first. Those left out only lose their preference."""
    listed = (name for image in node.status.images for name in image.names) if is_vm_host(node.metadata.labels) else ()
    return list(islice((name for name in listed if len(name) <= LONGEST_IMAGE), MOST_IMAGES))


def _image_sizes(node: Node) -> list[tuple[str, int]]:
    """Of those that are worth going to a node for."""
    if not node.status.images or is_vm_host(node.metadata.labels):
        return []
    large = (image for image in node.status.images if image.size_bytes > NEGLIGIBLE_MIB * MIB)
    sizes = ((name, image.size_bytes) for image in large for name in image.names if len(name) <= LONGEST_IMAGE)
    return list(islice(sizes, MOST_IMAGES))


def _fact(node: Node, _: Json) -> NodeFact:
    metadata, status = node.metadata, node.status
    allocatable = {
        name: in_units(name, thousandths(text)) for name, text in (status.allocatable or status.capacity).items()
    }
    if allocatable:
        allocatable.setdefault("pods", _KUBELET_MAX_PODS)
    addresses = {each.type: each.address for each in reversed(status.addresses)}
    drained = metadata.annotations.get(names.DRAINED)
    identity = identity_of(metadata)
    fact: NodeFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "labels": dict(sorted(metadata.labels.items())),
        "allocatable": dict(sorted(allocatable.items())),
        "taints": [(taint.key, taint.value, taint.effect) for taint in node.spec.taints],
        "unschedulable": node.spec.unschedulable,
        "ready": all(condition.holds for condition in status.conditions if condition.type == "Ready"),
        "address": next((addresses[kind] for kind in _REACHABLE_FIRST if kind in addresses), ""),
        "protected": "true"
        in (metadata.annotations.get(names.DO_NOT_DISRUPT), metadata.labels.get(names.DO_NOT_DISRUPT)),
        "drained": "removing" if drained == "removing" else "true" if drained else "",
    }
    for taint in [each for each in fact["taints"] if (each[0], each[2]) == (names.PREEMPTING, "NoSchedule")]:
        fact["taints"].remove(taint)
        fact["fence"] = taint[1]
    if metadata.creation_timestamp:
        fact["created"] = parse_time(metadata.creation_timestamp)
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    if metadata.annotations.get(names.SCALE_DOWN_DISABLED, "false") != "false":
        fact["scaleDownDisabled"] = True
    if status.volumes_attached:
        fact["attached"] = sorted(volume.name for volume in status.volumes_attached)
    if status.declared_features:
        fact["features"] = sorted(status.declared_features)
    if images := _images(node):
        fact["images"] = sorted(set(map(tagged, images)))
    if sizes := _image_sizes(node):
        fact["imageSizes"] = packed(sizes)
    return fact


def _trim(trimmed: Json, node: Node, _: Json) -> None:
    if not trimmed.get("status", {}).pop("images", None):
        return
    if images := _images(node):
        trimmed["status"]["images"] = [{"names": images}]
    elif sizes := _image_sizes(node):
        alike = groupby(sizes, key=lambda each: each[1])
        trimmed["status"]["images"] = [{"names": [name for name, _ in each], "sizeBytes": size} for size, each in alike]


def _stand_in(readable: Json) -> Json:
    """It takes no pods and is never drained. Its labels stay, so that its pods still count in their zone."""
    metadata = readable["metadata"]
    annotations = {**metadata.get("annotations", {}), names.DO_NOT_DISRUPT: "true"}
    return {
        "metadata": {**metadata, "annotations": annotations},
        "spec": {**readable.get("spec", {}), "unschedulable": True},
        "status": {**readable.get("status", {}), "allocatable": {}, "capacity": {}},
    }


NODE = Kind(
    name="Node",
    word="node",
    plural="nodes",
    topic="nodes",
    model=Node,
    fact=NodeFact,
    to_fact=_fact,
    is_needed=True,
    stand_in=_stand_in,
    trim_further=_trim,
)

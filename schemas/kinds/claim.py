"""PersistentVolumeClaims."""

from typing import Annotated, NotRequired

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, Quantities, identity_of
from deadreckon.schemas.kinds.selectors import LabelSelector, Selector, selector_of
from deadreckon.schemas.kinds.volume_traits import VolumeTraits, VolumeTraitsSpec, traits_of_volume
from deadreckon.schemas.stored.fields import Since


class ClaimResources(Schema):
    requests: Quantities


class ClaimSpec(VolumeTraitsSpec):
    volume_name: str = ""
    resources: ClaimResources | None = None
    selector: LabelSelector | None = None


class ClaimStatus(Schema):
    phase: str = ""


class PersistentVolumeClaim(KubeObject):
    spec: ClaimSpec = ClaimSpec.model_construct()
    status: ClaimStatus = ClaimStatus.model_construct()


class ClaimFact(ObjectFact):
    namespace: str
    # Empty until the claim is bound.
    volume: str
    singlePod: bool
    traits: NotRequired[Annotated[VolumeTraits, Since(6)]]
    # Of the volumes that may serve it.
    selector: NotRequired[Annotated[Selector, Since(6)]]
    # Its `volumeName`, while `volume` is empty.
    named: NotRequired[Annotated[str, Since(6)]]
    # The controller has bound it to `named`, though its phase does not say so.
    bindCompleted: NotRequired[Annotated[bool, Since(6)]]
    # Only until it names a volume.
    selectedNode: NotRequired[Annotated[str, Since(6)]]
    # name, uid of the pod that controls it
    ownerPod: NotRequired[Annotated[tuple[str, str], Since(6)]]
    lost: NotRequired[Annotated[bool, Since(6)]]
    terminating: NotRequired[Annotated[bool, Since(6)]]


def _fact(claim: PersistentVolumeClaim, _: Json) -> ClaimFact:
    metadata, spec = claim.metadata, claim.spec
    namespace = metadata.namespace or "default"
    usable = claim.status.phase in ("Bound", "") and not metadata.deletion_timestamp
    identity = identity_of(metadata, namespace)
    fact: ClaimFact = {
        "name": identity["name"],
        "uid": identity["uid"],
        "version": identity["version"],
        "namespace": namespace,
        "volume": spec.volume_name if usable else "",
        "singlePod": "ReadWriteOncePod" in spec.access_modes,
        "traits": traits_of_volume(metadata, spec, spec.resources.requests if spec.resources else {}),
    }
    if spec.volume_name and not usable:
        fact["named"] = spec.volume_name
        if names.BIND_COMPLETED in metadata.annotations:
            fact["bindCompleted"] = True
    if not spec.volume_name:
        if selector := selector_of(spec.selector):
            fact["selector"] = selector
        if node := metadata.annotations.get(names.SELECTED_NODE):
            fact["selectedNode"] = node
    for owner in metadata.owner_references:
        if owner.controller and owner.kind == "Pod":
            fact["ownerPod"] = (owner.name, owner.uid)
    if claim.status.phase == "Lost":
        fact["lost"] = True
    if metadata.deletion_timestamp:
        fact["terminating"] = True
    return fact


CLAIM = Kind(
    name="PersistentVolumeClaim",
    word="pvc",
    plural="persistentvolumeclaims",
    model=PersistentVolumeClaim,
    fact=ClaimFact,
    to_fact=_fact,
)

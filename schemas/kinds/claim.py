"""PersistentVolumeClaims."""

from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.kinds.kind import Kind
from deadreckon.schemas.kinds.metadata import KubeObject, ObjectFact, identity_of


class ClaimSpec(Schema):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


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


def _fact(claim: PersistentVolumeClaim, _: Json) -> ClaimFact:
    namespace = claim.metadata.namespace or "default"
    usable = claim.status.phase in ("Bound", "") and not claim.metadata.deletion_timestamp
    return {
        **identity_of(claim.metadata, namespace),
        "namespace": namespace,
        "volume": claim.spec.volume_name if usable else "",
        "singlePod": "ReadWriteOncePod" in claim.spec.access_modes,
    }


CLAIM = Kind(
    name="PersistentVolumeClaim",
    word="pvc",
    plural="persistentvolumeclaims",
    model=PersistentVolumeClaim,
    fact=ClaimFact,
    to_fact=_fact,
)

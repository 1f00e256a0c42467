"""The writes that bind and provision volumes, and what is remembered of provisioners."""

from dataclasses import dataclass

from pydantic import Field

from deadreckon.schemas.concerns.preparation import GuardedWrite
from deadreckon.schemas.declarations import ConcernSchemas, RowSection


class VolumeBind(GuardedWrite):
    """Set the PersistentVolume's `claimRef`. Kubernetes' own controller then completes the claim."""

    TYPE = "volume.bind"
    KIND = "PersistentVolume"

    claim_namespace: str
    claim: str
    claim_uid: str


class VolumeProvision(GuardedWrite):
    """Set `volume.kubernetes.io/selected-node` on the claim, so that its provisioner makes a volume."""

    TYPE = "volume.provision"
    KIND = "PersistentVolumeClaim"

    node: str


class VolumeUnselect(GuardedWrite):
    """Remove `volume.kubernetes.io/selected-node` from the claim."""

    TYPE = "volume.unselect"
    KIND = "PersistentVolumeClaim"

    node: str = Field(description="The node that it names, which no longer exists.")


@dataclass(slots=True)
class NewVolumeRow:
    """A volume that is being made, or is made and not yet shown by its driver's capacity. By its claim's key."""

    uid: str
    storage_class: str
    node: str
    # Its size, less what the capacity has been seen to fall by.
    unreported_bytes: int
    selected_at: int
    is_made: bool = False


@dataclass(slots=True)
class ProvisionerFailureRow:
    """By the key of an unbound claim."""

    uid: str
    count: int
    # Not tried again until its timer fires.
    nodes: list[str]


NEW_VOLUMES = RowSection("new_volume", "pods", NewVolumeRow)
PROVISIONER_FAILURES = RowSection("provisioner_failure", "pods", ProvisionerFailureRow)

VOLUME_BINDING = ConcernSchemas(
    commands=(VolumeBind, VolumeProvision, VolumeUnselect), rows=(NEW_VOLUMES, PROVISIONER_FAILURES)
)

"""Where a pod's bound volumes can be reached. A claim that we cannot judge refuses the pod, by name."""

from collections.abc import Mapping
from typing import NamedTuple

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Selector, frozen
from deadreckon.schemas.stored.rows import ObjectRow

# Wakes the pods that have claims.
VOLUMES_CHANGED = " volumes"


class Refusal(NamedTuple):
    code: str
    message: str


class Volumes:
    def __init__(self, claims: Mapping[str, ObjectRow], volumes: Mapping[str, ObjectRow]) -> None:
        self._claims = claims
        self._volumes = volumes

    def affinity(self, profile: Profile) -> tuple[tuple[Selector, ...], ...] | Refusal:
        required = []
        for name in profile.shape.get("claims", ()):
            claim = self._claims.get(f"{profile.namespace}/{name}")
            subject = f'persistentVolumeClaim "{name}"'
            if claim is None:
                return Refusal("WaitingForVolume", f"{subject} is not known")
            if not claim.fact["volume"]:
                return Refusal("WaitingForVolume", f"{subject} is unbound, and deadreckon does not bind volumes")
            if claim.fact["singlePod"]:
                return Refusal("UnsupportedConstraint", f"deadreckon does not implement ReadWriteOncePod ({subject})")
            volume = self._volumes.get(claim.fact["volume"])
            if volume is None:
                return Refusal("WaitingForVolume", f'the volume "{claim.fact["volume"]}" of {subject} is not known')
            if volume.fact["nodeAffinity"] is not None:
                required.append(tuple(map(frozen, volume.fact["nodeAffinity"])))
        return tuple(required)

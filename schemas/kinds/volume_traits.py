"""What a claim asks for and a volume has, in the same terms."""

from collections.abc import Mapping

from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.base import Schema
from deadreckon.schemas.kinds.metadata import Metadata
from deadreckon.schemas.quantity import in_units, thousandths


class VolumeTraitsSpec(Schema):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class VolumeTraits(TypedDict):
    storageClass: str
    bytes: int
    accessModes: list[str]
    mode: str
    attributesClass: str


def in_bytes(quantity: str) -> int:
    return in_units("storage", thousandths(quantity))


def traits_of_volume(metadata: Metadata, spec: VolumeTraitsSpec, amounts: Mapping[str, str]) -> VolumeTraits:
    return {
        "storageClass": metadata.annotations.get(names.BETA_STORAGE_CLASS, spec.storage_class_name),
        "bytes": in_bytes(amounts.get("storage", "0")),
        "accessModes": sorted(set(spec.access_modes)),
        "mode": spec.volume_mode or "Filesystem",
        "attributesClass": spec.volume_attributes_class_name,
    }

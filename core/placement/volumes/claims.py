"""How a claim stands, and the things that are held for one that is not yet bound."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Requirement, Selector, frozen, matches
from deadreckon.core.inventory.stock import Objects
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.metadata import DERIVED_UID
from deadreckon.schemas.kinds.storage import CSI_DRIVER, STORAGE_CLASS

# Kinds of `Thing`. This one's name is a volume's, and its purpose the key of the claim.
CHOSEN = "ChosenVolume"
# These are named by a claim's key. The purpose of the first two is a node, and of the last is CLASS, NODE and BYTES.
ORDERED = "NewVolume"
FAILED = "FailedProvisioning"
UNREPORTED = "UnreportedVolume"

# A node must match one of them.
Terms = tuple[Selector, ...]
EVERYWHERE: Terms = ((),)


class Want(NamedTuple):
    """What an unbound claim asks of its class."""

    bytes: int
    access_modes: frozenset[str]
    mode: str
    attributes_class: str
    selector: Selector

    @classmethod
    def of(cls, claim: Json) -> "Want":
        traits, selector = claim["traits"], frozen(claim.get("selector", ()))
        return cls(
            traits["bytes"], frozenset(traits["accessModes"]), traits["mode"], traits["attributesClass"], selector
        )

    def could_use(self, volume: Json) -> bool:
        """All that is asked of a volume that is reserved for the claim."""
        traits = volume["traits"]
        is_alike = traits["mode"] == self.mode and traits["attributesClass"] == self.attributes_class
        return is_alike and traits["bytes"] >= self.bytes and "terminating" not in volume

    def is_met_by(self, volume: Json) -> bool:
        if not (self.could_use(volume) and self.access_modes.issubset(volume["traits"]["accessModes"])):
            return False
        return not self.selector or matches(self.selector, volume.get("labels", {}))


def supply_tag(storage_class: str) -> str:
    """Wakes the lines that lack a volume of the class, or the capacity for one."""
    return f" storage of {storage_class}"


def attach_tag(driver: str) -> str:
    """Wakes the lines that a driver's attach limit keeps waiting."""
    return f" attachments of {driver}"


def look_up(objects: Objects, kind: str, key: str) -> Json | None:
    row = objects[kind].get(key)
    return row.fact if row else None


def claims_of(profile: Profile, objects: Objects) -> Iterator[tuple[str, Json | None]]:
    """The key of each, and its fact if it is known."""
    for name in profile.shape.get("claims", ()):
        key = f"{profile.namespace}/{name}"
        yield key, look_up(objects, CLAIM.name, key)


def named_volume(claim: Json) -> str:
    """Its `volumeName`, whether or not it is bound yet."""
    name: str = claim["volume"] or claim.get("named", "")
    return name


def is_bound(claim: Json) -> bool:
    return bool(claim["volume"]) or "bindCompleted" in claim


def class_name(found: Json) -> str:
    """Of a claim or a volume. Empty for one that was read before logic 6."""
    name: str = found["traits"]["storageClass"] if "traits" in found else ""
    return name


def waits_for_consumer(claim: Json, objects: Objects) -> bool:
    storage_class = look_up(objects, STORAGE_CLASS.name, class_name(claim))
    return bool(storage_class and storage_class["waitsForConsumer"]) and not named_volume(claim)


def reports_capacity(objects: Objects, name: str) -> bool:
    storage_class = look_up(objects, STORAGE_CLASS.name, name)
    driver = storage_class and look_up(objects, CSI_DRIVER.name, storage_class["provisioner"])
    return bool(driver and driver["reportsCapacity"])


def is_reserved_for(volume: Json, key: str, claim: Json) -> bool:
    reserved_for, uid = volume.get("claim", ("", ""))
    return reserved_for == key and (uid in ("", claim["uid"]) or claim["uid"].startswith(DERIVED_UID))


def as_terms(stated: Iterable[Iterable[Requirement]] | None) -> Terms:
    return EVERYWHERE if stated is None else tuple(map(frozen, stated))

"""What schedulers really chose for claims. A rerun chooses anew, but for the pods that go where they really went."""

from deadreckon.core.placement.volumes.claims import class_name, named_volume
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.resource_claim import RESOURCE_CLAIM
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.kinds.storage import STORAGE_CLASS
from deadreckon.schemas.kinds.volume import VOLUME

# NAMESPACE/NAME and UID, as in a volume's `claim`.
ClaimId = tuple[str, str]


def key_of(fact: Json) -> str:
    """As in the model's tables."""
    return "/".join(fact[part] for part in ("namespace", "name", "api") if part in fact)


def id_of(claim: Json) -> ClaimId:
    return key_of(claim), claim["uid"]


def claim_of(volume: Json) -> ClaimId:
    key, uid = volume.get("claim", ("", ""))
    return key, uid


def volume_claims(pod: Json) -> list[str]:
    return [f"{pod['namespace']}/{name}" for name in pod["shape"].get("claims", ())]


def device_claims(pod: Json) -> list[str]:
    return [f"{pod['namespace']}/{use['claim']}" for use in pod["shape"].get("deviceClaims", ()) if use["claim"]]


class RecordedClaims:
    def __init__(self) -> None:
        # Those that were seen unbound: since when, and their last such state.
        self._first_seen: dict[ClaimId, int] = {}
        self.unbound: dict[ClaimId, Json] = {}
        self._waiting_classes: set[str] = set()
        # By key: those of any pod, and those of a pod that was seen without a node.
        self.used: set[str] = set()
        self._awaited: set[str] = set()
        self.volume_of: dict[ClaimId, Json] = {}
        self.selected_node: dict[ClaimId, str] = {}
        # By a ResourceClaim's key and the UID of a pod that it was reserved for.
        self.allocations: dict[tuple[str, str], Json] = {}
        # By node, then by name: the last slices that it published.
        self.slices: dict[str, dict[str, Json]] = {}

    def is_open(self, claim: ClaimId) -> bool:
        """Whether its volume was a scheduler's to choose, within the history."""
        unbound = self.unbound.get(claim)
        return unbound is not None and claim[0] in self._awaited and class_name(unbound) in self._waiting_classes

    def read_pod(self, pod: Json) -> None:
        if "claims" in pod["shape"]:
            self.used.update(keys := volume_claims(pod))
            self._awaited.update(() if "node" in pod else keys)

    def read(self, kind: str, fact: Json, now: int) -> None:
        if kind == STORAGE_CLASS.name and fact["waitsForConsumer"]:
            self._waiting_classes.add(fact["name"])
        elif kind == CLAIM.name and "traits" in fact and not named_volume(fact):
            self._first_seen.setdefault(id_of(fact), now)
            self.unbound[id_of(fact)] = fact
            if "selectedNode" in fact:
                self.selected_node[id_of(fact)] = fact["selectedNode"]
        elif kind == VOLUME.name and self._first_seen.get(claim_of(fact), now) < now:
            self.volume_of.setdefault(claim_of(fact), fact)
        elif kind == RESOURCE_SLICE.name and "node" in fact:
            self.slices.setdefault(fact["node"], {})[fact["name"]] = fact
        elif kind == RESOURCE_CLAIM.name and "allocation" in fact:
            for *_, uid in fact["reservedFor"]:
                self.allocations[key_of(fact), uid] = fact["allocation"]

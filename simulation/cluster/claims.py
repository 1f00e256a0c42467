"""Whether a node can serve a pod's volumes and devices, worked out plainly from raw objects."""

from collections.abc import Iterable

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import reading
from deadreckon.simulation.cluster.claim_manifests import DISK_DRIVER, ON_NODE, SINGLE_POD, STATIC, ZONAL
from deadreckon.simulation.cluster.manifests import NAMESPACE
from deadreckon.simulation.cluster.store import ObjectStore

CLAIM, VOLUME, DEVICE_CLAIM = "PersistentVolumeClaim", "PersistentVolume", "ResourceClaim"


def claim_named(store: ObjectStore, name: str) -> Json | None:
    return store.get(CLAIM, (NAMESPACE, name))


def class_of(found: Json | None) -> str:
    return str(found["spec"].get("storageClassName", "")) if found else ""


def volume_of(store: ObjectStore, claim: Json | None) -> Json | None:
    return store.get(VOLUME, ("", claim["spec"].get("volumeName", ""))) if claim else None


def _is_selected(selector: Json, node: Json) -> bool:
    """Every node selector here has one term, of one requirement."""
    (term,) = selector["nodeSelectorTerms"]
    (rule,) = term["matchExpressions"]
    return reading.labels(node).get(rule["key"]) in rule["values"]


def reaches(node: Json, volume: Json) -> bool:
    return _is_selected(volume["spec"]["nodeAffinity"]["required"], node)


def placed_pods(store: ObjectStore) -> list[Json]:
    return [pod for pod in store.all("Pod") if reading.node_of(pod) and not reading.finished(pod)]


def rival_for(store: ObjectStore, pod: Json) -> str:
    """Another pod that has a node and uses a claim of this one's that only one pod may use."""
    for name in sorted(reading.claims(pod)):
        if (claim := claim_named(store, name)) and SINGLE_POD in claim["spec"].get("accessModes", ()):
            for other in placed_pods(store):
                if reading.uid(other) != reading.uid(pod) and name in reading.claims(other):
                    return reading.name(other)
    return ""


def attached_claims(store: ObjectStore, pods: Iterable[Json]) -> set[str]:
    return {name for pod in pods for name in reading.claims(pod) if class_of(claim_named(store, name)) == ZONAL}


def exceeds_attach_limit(store: ObjectStore, pod: Json, host: str) -> bool:
    """Not if its volumes are all there already."""
    if not (registered := store.get("CSINode", ("", host))) or not (own := attached_claims(store, [pod])):
        return False
    (limit,) = (each["allocatable"]["count"] for each in registered["spec"]["drivers"] if each["name"] == DISK_DRIVER)
    others = (each for each in placed_pods(store) if reading.node_of(each) == host)
    there = attached_claims(store, (each for each in others if reading.uid(each) != reading.uid(pod)))
    return bool(own - there) and len(own | there) > limit


def free_volumes(store: ObjectStore, node: Json) -> list[Json]:
    return [each for each in store.all(VOLUME) if "claimRef" not in each["spec"] and reaches(node, each)]


def device_claims_of(store: ObjectStore, pod: Json) -> list[Json | None]:
    made = {each["name"]: each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ())}
    uses = pod["spec"].get("resourceClaims", ())
    return [
        store.get(DEVICE_CLAIM, (NAMESPACE, use.get("resourceClaimName") or made.get(use["name"], ""))) for use in uses
    ]


def devices_of(claim: Json) -> list[str]:
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]


def consumers_of(claim: Json) -> list[str]:
    return [each["uid"] for each in claim["status"].get("reservedFor", ())]


def free_devices(store: ObjectStore, pool: str) -> int:
    """A node's pool has the node's name."""
    found = store.get("ResourceSlice", ("", pool))
    offered = {f"{pool}/{each['name']}" for each in found["spec"]["devices"]} if found else set()
    return len(offered.difference(*map(devices_of, store.all(DEVICE_CLAIM))))


def all_exist(store: ObjectStore, pod: Json) -> bool:
    return all(claim_named(store, name) for name in reading.claims(pod)) and all(device_claims_of(store, pod))


def why_unprepared(store: ObjectStore, pod: Json, node: Json) -> str:
    """Why the pod could not start on the node as its claims stand. Empty when it could."""
    for name in sorted(reading.claims(pod)):
        claim = claim_named(store, name)
        if not claim or not (volume := volume_of(store, claim)):
            return f"the claim {name} is not bound"
        if reading.controller(claim).get("uid") not in (None, reading.uid(pod)):
            return f"the claim {name} is another pod's"
        if not reaches(node, volume):
            return f"the volume {reading.name(volume)} is out of reach"
    for claim in device_claims_of(store, pod):
        if not claim or reading.uid(pod) not in consumers_of(claim):
            return "its resource claim is not reserved for it"
        if not devices_of(claim) or not _reaches_devices(node, claim):
            return f"the resource claim {reading.name(claim)} has no devices within reach"
    return ""


def can_be_served(store: ObjectStore, pod: Json, node: Json, from_network: bool = True) -> bool:
    """With what its claims have, and what is free. No pod here has two claims of a kind."""
    host = reading.name(node)
    if not all(_can_be_bound(store, claim_named(store, name), node) for name in reading.claims(pod)):
        return False
    for claim in device_claims_of(store, pod):
        if not claim or not _reaches_devices(node, claim):
            return False
        (request,) = claim["spec"]["devices"]["requests"]
        free = free_devices(store, host) + from_network * free_devices(store, "network")
        if not devices_of(claim) and free < request["exactly"]["count"]:
            return False
    return not rival_for(store, pod) and not exceeds_attach_limit(store, pod, host)


def _reaches_devices(node: Json, claim: Json) -> bool:
    pools = {device.partition("/")[0] for device in devices_of(claim)}
    return pools <= {reading.name(node), "network"}


def _can_be_bound(store: ObjectStore, claim: Json | None, node: Json) -> bool:
    if claim is None:
        return False
    if volume := volume_of(store, claim):
        return reaches(node, volume)
    if class_of(claim) == STATIC:
        return bool(free_volumes(store, node))
    if class_of(claim) == ON_NODE:
        reported = store.get("CSIStorageCapacity", (NAMESPACE, reading.name(node)))
        return reported is not None and reported["capacity"] != "0Gi"
    return names.ZONE in reading.labels(node)


def why_invalid(old: Json, new: Json) -> str:
    """What the API server refuses in a claim's status. It does not look at other claims."""
    had, has = old["status"].get("allocation"), new["status"].get("allocation")
    if had and has and had != has:
        return "status.allocation: Invalid value: field is immutable"
    if consumers_of(new) and not has:
        return "status.reservedFor: Forbidden: may not be specified when `allocated` is not set"
    if reading.terminating(old) and set(consumers_of(new)) - set(consumers_of(old)):
        return "status.reservedFor: Forbidden: new entries may not be added while the claim is being deleted"
    return ""

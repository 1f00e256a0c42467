"""Whether a pod fits a node, worked out plainly from raw objects, for the constraints that the workload uses."""

from collections.abc import Sequence

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claims, reading
from deadreckon.simulation.cluster.store import ObjectStore


def pods_on(store: ObjectStore, node: str) -> list[Json]:
    """The pods that take up room on a node."""
    return [pod for pod in store.all("Pod") if reading.node_of(pod) == node and not reading.finished(pod)]


def daemons_awaited(store: ObjectStore, node: str) -> list[Json]:
    return [pod for pod in store.all("Pod") if not reading.node_of(pod) and reading.pinned_to(pod) == node]


def free(node: Json, pods: Sequence[Json], resource: str) -> int:
    return reading.allocatable(node, resource) - sum(reading.requested(pod, resource) for pod in pods)


def obstacle(pod: Json, node: Json, neighbours: Sequence[Json]) -> str:
    """Why the pod must not join these neighbours on this node. Empty when it may."""
    for resource in ("cpu", "memory", "pods"):
        if reading.requested(pod, resource) > max(free(node, neighbours, resource), 0):
            return f"too little {resource} is left beside {', '.join(map(reading.name, neighbours)) or 'no pod'}"
    if not reading.selects({"matchLabels": pod["spec"].get("nodeSelector", {})}, node):
        return "its node selector does not match"
    if reading.pinned_to(pod) not in ("", reading.name(node)):
        return f"it is pinned to {reading.pinned_to(pod)}"
    for taint in reading.taints(node):
        # A cordon can overtake a bind in flight, so `is_open` judges our own taints.
        if not tolerates(pod, taint) and not is_ours(taint):
            return f"it does not tolerate {taint['key']}"
    ports = reading.host_ports(pod)
    for other in neighbours:
        if ports and ports & reading.host_ports(other):
            return f"{reading.name(other)} has its host port"
        if _repels(pod, other) or _repels(other, pod):
            return f"anti-affinity keeps it from {reading.name(other)}"
    return ""


def has_room(store: ObjectStore, pod: Json, node: Json) -> bool:
    pods = pods_on(store, reading.name(node))
    if vm_slots(node) and sum(not reading.resident(each) for each in pods) >= vm_slots(node):
        return False
    return is_open(node) and is_within_reach(store, pod, node) and not obstacle(pod, node, pods)


def is_within_reach(store: ObjectStore, pod: Json, node: Json) -> bool:
    """By the rules that look beyond one node, which need not exist yet."""
    rules = pod["spec"].get("topologySpreadConstraints", ())
    return claims.can_be_served(store, pod, node) and all(_keeps_skew(store, rule, node) for rule in rules)


def volumes_on(store: ObjectStore, node: str) -> list[Json]:
    """The local volumes whose data is on a node."""
    claimed = (volume for volume in store.all("PersistentVolume") if "claimRef" in volume["spec"])
    return [volume for volume in claimed if reading.volume_host(volume) == node]


def keeps_data(store: ObjectStore, node: Json) -> bool:
    """Whether it is the only node that reaches some claimed volume."""
    volumes = (volume for volume in store.all("PersistentVolume") if "claimRef" in volume["spec"])
    others = [each for each in store.all("Node") if reading.name(each) != reading.name(node)]
    return any(
        claims.reaches(node, each) and not any(claims.reaches(other, each) for other in others) for each in volumes
    )


def reaches_volumes(store: ObjectStore, pod: Json, node: Json) -> bool:
    """Those of its claims that are bound."""
    volumes = (claims.volume_of(store, claims.claim_named(store, name)) for name in reading.claims(pod))
    return all(claims.reaches(node, volume) for volume in volumes if volume)


def tolerates(pod: Json, taint: Json) -> bool:
    return any(each.get("key") in (None, taint["key"]) for each in pod["spec"].get("tolerations", ()))


def is_ours(taint: Json) -> bool:
    return str(taint["key"]).startswith("deadreckon.io/")


def is_open(node: Json) -> bool:
    return reading.ready(node) and not node["spec"].get("unschedulable") and not is_cordoned(node)


def is_cordoned(node: Json) -> bool:
    return any(taint["key"] == names.DISRUPTED for taint in reading.taints(node))


def vm_slots(node: Json) -> int:
    labels = reading.labels(node)
    return int(labels.get(names.VM_SLOTS, 2 if labels.get(names.OPERATING_SYSTEM) == "darwin" else 0))


def _keeps_skew(store: ObjectStore, rule: Json, node: Json) -> bool:
    key = rule["topologyKey"]
    if key not in reading.labels(node):
        return False
    counts = {reading.labels(each)[key]: 0 for each in (*store.all("Node"), node) if key in reading.labels(each)}
    for pod in store.all("Pod"):
        host = store.get("Node", ("", reading.node_of(pod)))
        if host and key in reading.labels(host) and reading.active(pod) and reading.selects(rule["labelSelector"], pod):
            counts[reading.labels(host)[key]] += 1
    return bool(counts[reading.labels(node)[key]] + 1 - min(counts.values()) <= rule["maxSkew"])


def _repels(pod: Json, other: Json) -> bool:
    anti_affinity = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    terms = anti_affinity.get("requiredDuringSchedulingIgnoredDuringExecution", ())
    return any(reading.selects(term["labelSelector"], other) for term in terms)

"""What the simulated controllers read from raw objects. It shares no code with the model that it is used to judge."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.quantity import thousandths
from deadreckon.simulation.cluster.claim_manifests import GROUP_ANNOTATION, GROUP_LABEL


def name(found: Json) -> str:
    return str(found["metadata"]["name"])


def uid(found: Json) -> str:
    return str(found["metadata"]["uid"])


def labels(found: Json) -> dict[str, str]:
    return found["metadata"].get("labels") or {}


def annotations(found: Json) -> dict[str, str]:
    return found["metadata"].get("annotations") or {}


def terminating(found: Json) -> bool:
    return "deletionTimestamp" in found["metadata"]


def controller(found: Json) -> Json:
    return next((owner for owner in found["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def node_of(pod: Json | None) -> str:
    return str(pod["spec"].get("nodeName", "")) if pod else ""


def phase(pod: Json) -> str:
    return str(pod["status"]["phase"])


def finished(pod: Json) -> bool:
    return phase(pod) in ("Succeeded", "Failed")


def active(pod: Json) -> bool:
    return not finished(pod) and not terminating(pod)


def resident(pod: Json) -> bool:
    return controller(pod).get("kind") == "DaemonSet"


def ready(found: Json) -> bool:
    return any(each["type"] == "Ready" and each["status"] == "True" for each in found["status"].get("conditions", ()))


def gates(pod: Json) -> list[str]:
    return [gate["name"] for gate in pod["spec"].get("schedulingGates", ())]


def claims(pod: Json) -> set[str]:
    volumes = pod["spec"].get("volumes", ())
    named = {each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each}
    return named | {f"{name(pod)}-{each['name']}" for each in volumes if "ephemeral" in each}


def selected_node(claim: Json) -> str:
    return annotations(claim).get(names.SELECTED_NODE, "")


def gang_of(pod: Json) -> str:
    return labels(pod).get(GROUP_LABEL) or annotations(pod).get(GROUP_ANNOTATION, "")


def pinned_to(pod: Json) -> str:
    """The node that a DaemonSet made the pod for. No other pod here has a node affinity."""
    if not (affinity := pod["spec"].get("affinity", {}).get("nodeAffinity")):
        return ""
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return str(term["matchFields"][0]["values"][0])


def volume_host(volume: Json) -> str:
    """Its node, or its zone."""
    (term,) = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return str(term["matchExpressions"][0]["values"][0])


def taints(node: Json) -> list[Json]:
    return node["spec"].get("taints") or []


def requested(pod: Json, resource: str) -> int:
    """In thousandths of the resource's unit."""
    if resource == "pods":
        return 1000
    containers = pod["spec"]["containers"]
    return sum(thousandths(each.get("resources", {}).get("requests", {}).get(resource, "0")) for each in containers)


def allocatable(node: Json, resource: str) -> int:
    return thousandths(node["status"]["allocatable"][resource])


def host_ports(pod: Json) -> set[tuple[str, int]]:
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    return {(port.get("protocol", "TCP"), port["hostPort"]) for port in ports if port.get("hostPort")}


def selects(selector: Json, found: Json) -> bool:
    has = labels(found)
    if any(has.get(key) != value for key, value in selector.get("matchLabels", {}).items()):
        return False
    for each in selector.get("matchExpressions", ()):
        present = has.get(each["key"]) in each["values"] if each.get("values") else each["key"] in has
        if present != (each["operator"] in ("In", "Exists")):
            return False
    return True

"""What MachineDeployments and Machines say, in v1beta1 and v1beta2."""

import re

from deadreckon.cluster.client.api import Resource
from deadreckon.cluster.providers.provider import NO_CAPACITY
from deadreckon.cluster.rights import Feature, needs
from deadreckon.schemas import names
from deadreckon.schemas.base import Json

_GROUP = "cluster.x-k8s.io"
DEPLOYMENT_NAME = f"{_GROUP}/deployment-name"
DELETE_MACHINE = f"{_GROUP}/delete-machine"
MIN_SIZE = f"{_GROUP}/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = f"{_GROUP}/cluster-api-autoscaler-node-group-max-size"
# On a Node.
MACHINE_NAME = f"{_GROUP}/machine"
# Our value of DELETE_MACHINE.
OUR_MARK = "deadreckon"

_PAUSED = f"{_GROUP}/paused"
_TOPOLOGY_MANAGER = "capi-topology"
# Cluster API has no code for it, and passes on the cloud's own words.
_SOLD_OUT = re.compile(
    r"Insufficient\w*(Capacity|Resources)|RESOURCE_POOL_EXHAUSTED|AllocationFailed|SkuNotAvailable"
    r"|(Vcpu|Instance)LimitExceeded|MaxSpotInstanceCountExceeded|quota\b.*\bexceeded|quota_?exceeded|exceed.*\bquota",
    re.IGNORECASE,
)


def deployments_in(version: str) -> Resource:
    return Resource("MachineDeployment", f"{_GROUP}/{version}", "machinedeployments")


def machines_in(version: str) -> Resource:
    return Resource("Machine", f"{_GROUP}/{version}", "machines")


# In the management cluster.
MANAGEMENT_RIGHTS = [
    *needs(Feature.CLUSTER_API, "list patch", deployments_in("v1beta2")),
    *needs(Feature.CLUSTER_API, "get list patch delete", machines_in("v1beta2")),
]


def name_of(found: Json) -> str:
    return str(found["metadata"]["name"])


def labels_of(found: Json) -> dict[str, str]:
    return found["metadata"].get("labels") or {}


def annotations_of(found: Json) -> dict[str, str]:
    return found["metadata"].get("annotations") or {}


def is_deleting(found: Json) -> bool:
    return "deletionTimestamp" in found["metadata"]


def provider_id_of(found: Json) -> str:
    """Of a Machine or a Node."""
    return found.get("spec", {}).get("providerID") or ""


def node_name_of(machine: Json) -> str:
    return machine.get("status", {}).get("nodeRef", {}).get("name") or ""


def offer_labels(deployment: Json) -> dict[str, str]:
    """Its type, zone and capacity type, as far as it states them."""
    zone = deployment["spec"].get("template", {}).get("spec", {}).get("failureDomain")
    labels: Json = {names.ZONE: zone, names.CAPACITY_TYPE: "on-demand", **labels_of(deployment)}
    return {key: labels[key] for key in (names.INSTANCE_TYPE, names.ZONE, names.CAPACITY_TYPE) if labels.get(key)}


def size_bound(deployment: Json, annotation: str) -> int | None:
    value = annotations_of(deployment).get(annotation, "")
    return int(value) if re.fullmatch("[0-9]{1,9}", value) else None


def is_paused(deployment: Json) -> bool:
    """The condition also covers a paused Cluster. `spec.paused` stops only rollouts."""
    return _PAUSED in annotations_of(deployment) or _has_condition(deployment, "Paused")


def is_rolling_out(deployment: Json, machines: list[Json]) -> bool:
    owners = {owner["uid"] for machine in machines for owner in machine["metadata"].get("ownerReferences") or ()}
    return len(owners) > 1 or _has_condition(deployment, "RollingOut")


def why_not_scalable(deployment: Json) -> str:
    least, most = size_bound(deployment, MIN_SIZE), size_bound(deployment, MAX_SIZE)
    if least is None or most is None or least > most:
        return f"needs the annotations {MIN_SIZE} and {MAX_SIZE}, as whole numbers in rising order"
    if is_deleting(deployment):
        return "is being deleted"
    if is_paused(deployment):
        return "is paused"
    for owned in deployment["metadata"].get("managedFields") or ():
        if owned.get("manager") == _TOPOLOGY_MANAGER and "f:replicas" in owned.get("fieldsV1", {}).get("f:spec", {}):
            return "gets its replicas from the Cluster's spec.topology; remove them there"
    return ""


def failure_of(machine: Json) -> tuple[str, str] | None:
    """The code and message, if it should not be waited for."""
    status = machine.get("status", {})
    terminal = status.get("deprecated", {}).get("v1beta1") or status
    if said := _joined(terminal.get("failureReason"), terminal.get("failureMessage")):
        return NO_CAPACITY if _SOLD_OUT.search(said) else "MachineFailed", said
    # Most providers never call a failure terminal, and try the same type for ever.
    for condition in _conditions(machine):
        if condition["type"] == "InfrastructureReady" and condition["status"] == "False":
            said = _joined(condition.get("reason"), condition.get("message"))
            if _SOLD_OUT.search(said) and not provider_id_of(machine):
                return NO_CAPACITY, said
    return None


def _joined(reason: str | None, message: str | None) -> str:
    return ": ".join(filter(None, (reason, message)))


def _conditions(found: Json) -> list[Json]:
    status = found.get("status", {})
    return [*(status.get("conditions") or ()), *(status.get("v1beta2", {}).get("conditions") or ())]


def _has_condition(found: Json, kind: str) -> bool:
    return any(each["type"] == kind and each["status"] == "True" for each in _conditions(found))

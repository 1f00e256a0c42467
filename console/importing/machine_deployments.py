"""A NodePool that offers exactly what some MachineDeployments sell, at a catalogue's prices."""

from typing import Any

from pydantic import Field

from deadreckon.cluster.providers.cluster_api import objects
from deadreckon.console.importing.fields import without_empty
from deadreckon.console.importing.pool_manifests import ExpandedPool, expand
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Schema, validate
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.objects import POOL_API_VERSION, CatalogueText

MACHINE_DEPLOYMENT = "MachineDeployment.cluster.x-k8s.io"
_LABELS = "capacity.cluster-autoscaler.kubernetes.io/labels"
_TAINTS = "capacity.cluster-autoscaler.kubernetes.io/taints"


class _DeploymentMetadata(Schema):
    name: str
    namespace: str = "default"
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _DeploymentSpec(Schema):
    cluster_name: str
    template: dict[str, dict[str, Any]] = Field(default_factory=dict)


class _DeploymentManifest(Schema):
    api_version: str
    metadata: _DeploymentMetadata
    spec: _DeploymentSpec


def pool_of_deployments(name: str, found: list[Json], catalogue: CatalogueText) -> ExpandedPool:
    checked = [validate(_DeploymentManifest, each).model_dump(by_alias=True) for each in found]
    deployments = [each for each in checked if objects.labels_of(each).get(names.POOL) == name]
    if not deployments:
        raise BadInput("", f"no MachineDeployment in the input has the label {names.POOL}={name}")
    common = _common_fields(deployments[0])
    for each in deployments:
        if problem := objects.why_not_scalable(each):
            raise _fault(each, problem)
        if _common_fields(each) != common:
            raise _fault(each, f"differs from {objects.name_of(deployments[0])} in its Cluster, version or taints")
    zones = sorted({objects.offer_labels(each).get(names.ZONE, "") for each in deployments} - {""})
    manifest = {"apiVersion": POOL_API_VERSION, "kind": POOL_KIND, "metadata": {"name": name}}
    priced = expand({**manifest, "spec": {"zones": zones, "catalogue": {}}}, catalogue)
    types = [_type_of(each, priced.event["data"]["types"], zones) for each in deployments]
    # `maxNodes` is over all of a type's zones.
    totals: dict[tuple[str, str], int] = {}
    for each in types:
        totals[_sold_as(each)] = totals.get(_sold_as(each), 0) + each["maxNodes"]
    types = [{**each, "maxNodes": totals[_sold_as(each)]} for each in types]
    pool = expand({**manifest, "spec": without_empty({**common, "zones": zones, "types": types})}, None)
    return pool._replace(notes=priced.notes + pool.notes)


def _common_fields(deployment: Json) -> Json:
    source = {
        "namespace": deployment["metadata"]["namespace"],
        "cluster": deployment["spec"]["clusterName"],
        "version": deployment["apiVersion"].partition("/")[2],
    }
    taints = []
    for text in sorted(_listed(deployment, _TAINTS)):
        pair, _, effect = text.rpartition(":")
        key, _, value = pair.partition("=")
        taints.append({"key": key, "value": value, "effect": effect})
    return {"provider": {"clusterApi": source}, "taints": taints}


def _type_of(deployment: Json, priced: list[Json], zones: list[str]) -> Json:
    offer = objects.offer_labels(deployment)
    name, zone, capacity_type = offer.get(names.INSTANCE_TYPE), offer.get(names.ZONE), offer[names.CAPACITY_TYPE]
    if not name or (zones and not zone):
        raise _fault(deployment, f"needs the label {names.ZONE if name else names.INSTANCE_TYPE}")
    for kind in priced:
        if _sold_as(kind) == (name, capacity_type) and (not zone or zone in kind.get("zones", zones)):
            stated = dict(each.partition("=")[::2] for each in _listed(deployment, _LABELS))
            labels = kind.get("labels", {}) | {key: value for key, value in stated.items() if key not in offer}
            most = objects.size_bound(deployment, objects.MAX_SIZE)
            return without_empty({**kind, "labels": labels, "zones": [zone] if zone else []}) | {"maxNodes": most}
    raise _fault(
        deployment, f"sells {name} as {capacity_type}{f' in {zone}' if zone else ''}, which the catalogue lacks"
    )


def _sold_as(kind: Json) -> tuple[str, str]:
    return kind["name"], kind.get("capacityType", "on-demand")


def _listed(deployment: Json, annotation: str) -> list[str]:
    return [each.strip() for each in objects.annotations_of(deployment).get(annotation, "").split(",") if each.strip()]


def _fault(deployment: Json, problem: str) -> BadInput:
    return BadInput("", f"MachineDeployment {objects.name_of(deployment)} {problem}")

"""Manifests of storage, devices and pod groups."""

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.manifests import NAMESPACE

DISK_DRIVER, NODE_DISK_DRIVER, GPU_DRIVER = "disks.example.com", "node-disks.example.com", "gpu.example.com"
# Storage classes: volumes that an operator made on nodes; new ones in a zone, which count against a node's attach
# limit; and new ones on a node, whose driver reports its capacity.
STATIC, ZONAL, ON_NODE = "static", "zonal", "on-node"
PROVISIONERS = {STATIC: "kubernetes.io/no-provisioner", ZONAL: DISK_DRIVER, ON_NODE: NODE_DISK_DRIVER}
# Of every claim and volume.
GIBIBYTES = 4
SINGLE_POD = "ReadWriteOncePod"
GPU_CLASS = "gpu"
DEVICE_FINALIZER = "resource.kubernetes.io/delete-protection"

COSCHEDULING, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
GROUP_LABEL, GROUP_ANNOTATION = "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name"
REQUIRED_TOPOLOGY = "deadreckon.io/required-topology"

_SIZE = {"storage": f"{GIBIBYTES}Gi"}


def _object(kind: str, name: str, namespace: str = "", **fields: object) -> Json:
    return {"kind": kind, "metadata": {"name": name, **({"namespace": namespace} if namespace else {})}, **fields}


def storage_class(name: str) -> Json:
    return _object("StorageClass", name, provisioner=PROVISIONERS[name], volumeBindingMode="WaitForFirstConsumer")


def csi_driver(name: str) -> Json:
    return _object("CSIDriver", name, spec={"storageCapacity": name == NODE_DISK_DRIVER})


def csi_node(host: str, limit: int) -> Json:
    driver = {"name": DISK_DRIVER, "nodeID": host, "allocatable": {"count": limit}}
    return _object("CSINode", host, spec={"drivers": [driver]})


def capacity(host: str, volumes: int) -> Json:
    fields = {"storageClassName": ON_NODE, "nodeTopology": {"matchLabels": {names.HOSTNAME: host}}}
    return _object("CSIStorageCapacity", host, NAMESPACE, capacity=f"{volumes * GIBIBYTES}Gi", **fields)


def attachment(volume_name: str, host: str) -> Json:
    spec = {"attacher": DISK_DRIVER, "nodeName": host, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-{host}", spec=spec)


def claim(name: str, of: str, mode: str = "ReadWriteOnce") -> Json:
    spec = {"storageClassName": of, "accessModes": [mode], "resources": {"requests": _SIZE}}
    return _object("PersistentVolumeClaim", name, NAMESPACE, spec=spec, status={"phase": "Pending"})


def volume(name: str, of: str, label: str, value: str) -> Json:
    """It is reached by the nodes that have this label."""
    term = {"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}
    source = (
        {"local": {"path": "/data"}} if of == STATIC else {"csi": {"driver": PROVISIONERS[of], "volumeHandle": name}}
    )
    spec = {
        "storageClassName": of,
        "capacity": _SIZE,
        "accessModes": ["ReadWriteOnce", SINGLE_POD],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        **source,
    }
    return _object("PersistentVolume", name, spec=spec, status={"phase": "Available"})


def mounting(claim_name: str) -> Json:
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]}


def ephemeral(of: str) -> Json:
    return {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", of)["spec"]}}}]}


def device_class() -> Json:
    """It has no selector, so a run is the same with and without the library for CEL."""
    return _object("DeviceClass", GPU_CLASS, spec={})


def device_slice(host: str, count: int) -> Json:
    """Without a host, its devices are on the network."""
    pool = {"name": host or "network", "generation": 1, "resourceSliceCount": 1}
    reach = {"nodeName": host} if host else {"allNodes": True}
    devices = [{"name": f"gpu-{number}"} for number in range(count)]
    spec = {"driver": GPU_DRIVER, "pool": pool, "devices": devices, **reach}
    return _object("ResourceSlice", host or "network", spec=spec)


def device_claim(name: str, count: int) -> Json:
    exactly = {"deviceClassName": GPU_CLASS, "allocationMode": "ExactCount", "count": count}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    return _object("ResourceClaim", name, NAMESPACE, spec=spec, status={})


def device_template(count: int) -> Json:
    return _object("ResourceClaimTemplate", f"gpus-{count}", NAMESPACE, spec={"spec": device_claim("", count)["spec"]})


def with_own_devices(count: int) -> Json:
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": f"gpus-{count}"}]}


def with_devices_of(claim_name: str) -> Json:
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": claim_name}]}


def pod_group(api: str, name: str, size: int, in_one_zone: bool) -> Json:
    group = _object("PodGroup", name, NAMESPACE, apiVersion=api, spec={"minMember": size}, status={})
    group["metadata"]["annotations"] = {REQUIRED_TOPOLOGY: names.ZONE} if in_one_zone else {}
    return group


def member_of(api: str, name: str) -> Json:
    """For a pod's metadata."""
    return {"labels": {GROUP_LABEL: name}} if api == COSCHEDULING else {"annotations": {GROUP_ANNOTATION: name}}

"""A running cluster that uses every concern which keeps much in memory, with its pods as the watcher publishes them.

Of 100 workloads, 10 are StatefulSets with a bound volume for each pod, 5 are gangs, and 2 hold a GPU for each pod.
Those pods all have a label of their own. Every node is of one pool with 600 types in three zones, lists 50 images, and
has a CSINode. Every tenth has 8 GPUs.
"""

from collections.abc import Iterator

from benchmarks import devices, workers
from benchmarks.core import listed_images
from benchmarks.served import as_served
from benchmarks.synthetic import ZONE, observed
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.objects import trim

_DISKS = "disks.example.invalid"
_ZONES = ("zone-0", "zone-1", "zone-2")
_GPU_NODE_EVERY = 10
_GPUS_TAKEN = 7
_ONE_GPU = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}


def _with(event: Json, **fields: object) -> Json:
    return {**event, "data": event["data"] | fields}


def _pool() -> Json:
    sizes = ((f"type-{number}", 64 - number % 32 * 2) for number in range(600))
    types = [
        {"name": name, "price": cpu / 25, "allocatable": {"cpu": cpu, "memory": f"{4 * cpu}Gi", "pods": 110}}
        for name, cpu in sizes
    ]
    return {"type": "pool.declared", "data": {"name": "main", "zones": _ZONES, "types": types}}


def node(number: int) -> Json:
    event = workers.node(number)
    own = {names.POOL: "main", names.LAUNCH: f"main-{number}", names.INSTANCE_TYPE: "type-0"}
    event["data"]["metadata"]["labels"] |= own
    event["data"]["status"]["images"] = listed_images(number)
    return event


def equipment(nodes: int) -> Iterator[Json]:
    yield _pool()
    yield _with(observed("storageclass", "disks", {}), provisioner=_DISKS, volumeBindingMode="WaitForFirstConsumer")
    yield observed("csidriver", _DISKS, {}, spec={})
    yield observed("deviceclass", "gpu", {}, spec={})
    for number in range(nodes):
        drivers = [{"name": _DISKS, "allocatable": {"count": 25}}]
        yield observed("csinode", f"node-{number:05}", {}, spec={"drivers": drivers})
    yield from map(devices.gpus_of, range(0, nodes, _GPU_NODE_EVERY))


def _add_volume(pod: Json, zone: str) -> Iterator[Json]:
    name, namespace = f"data-{pod['metadata']['name']}", pod["metadata"]["namespace"]
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    shared = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
    claim = shared | {"resources": {"requests": {"storage": "80Gi"}}, "volumeName": zone and name}
    yield observed("pvc", name, {"namespace": namespace}, spec=claim, status={"phase": "Bound" if zone else "Pending"})
    if zone:
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        volume = shared | {
            "capacity": {"storage": "80Gi"},
            "csi": {"driver": _DISKS, "volumeHandle": name},
            "claimRef": {"namespace": namespace, "name": name, "uid": f"uid-{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        yield observed("pv", name, {}, spec=volume, status={"phase": "Bound"})


def _add_gpu(pod: Json, device: str) -> Json:
    name, uid, namespace = (pod["metadata"][key] for key in ("name", "uid", "namespace"))
    pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": name}]
    status: Json = {}
    if device:
        result = {"request": "gpu", "driver": devices.DRIVER, "pool": pod["spec"]["nodeName"], "device": device}
        status["allocation"] = {"devices": {"results": [result]}}
        status["reservedFor"] = [{"resource": "pods", "name": name, "uid": uid}]
    owner = {"kind": "Pod", "name": name, "uid": uid, "controller": True}
    metadata = {"namespace": namespace, "ownerReferences": [owner]}
    return observed("resourceclaim", name, metadata, spec=_ONE_GPU, status=status)


def _published(event: Json) -> Json:
    return {**event, "data": trim("Pod", as_served(event["data"]))}


def pods(count: int, nodes: int) -> Iterator[Json]:
    """Each after the objects that it uses."""
    gpus = ((node, index) for node in range(0, nodes, _GPU_NODE_EVERY) for index in range(_GPUS_TAKEN))
    for number in range(count):
        event, (workload, index) = workers.pod(number, nodes), divmod(number, workers.PODS_PER_WORKLOAD)
        pod, sort = event["data"], workload % 100
        metadata = pod["metadata"]
        if sort < 17:
            metadata["labels"]["index"] = str(index)
            metadata["ownerReferences"][0]["kind"] = "StatefulSet" if sort < 10 else "Job"
        if sort < 10:
            yield from _add_volume(pod, _ZONES[number % nodes % len(_ZONES)])
        elif sort < 15:
            group = metadata["labels"][names.GROUP_KEYS["coscheduling"]] = f"gang-{workload}"
            if index == 0:
                spec = {"minMember": workers.PODS_PER_WORKLOAD}
                yield observed("podgroup", group, {"namespace": metadata["namespace"]}, spec=spec)
        elif sort < 17 and (gpu := next(gpus, None)):
            pod["spec"]["nodeName"] = f"node-{gpu[0]:05}"
            yield _add_gpu(pod, f"gpu-{gpu[1]}")
        yield _published(event)


def newcomers(first: int) -> Iterator[Json]:
    """Pending pods that make the model build its indexes of volumes and devices, and plan a purchase."""
    storing, computing, large = (workers.pod(first + each, None) for each in range(3))
    yield from _add_volume(storing["data"], "")
    yield _add_gpu(computing["data"], "")
    large["data"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "63"
    yield from map(_published, (storing, computing, large))

"""Pods with resource claims, for `benchmarks.core`. Each node has 8 GPUs, and each GPU a UUID of its own."""

from benchmarks.synthetic import Driver, deleted, nodes, observed, pod, shape
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command

DRIVER = "gpu.example.com"
_GPUS = 8
_LARGE = f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'


def gpus_of(number: int) -> Json:
    name = f"node-{number:05}"
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"uuid": {"string": f"{name}-{index}"}, "numa": {"int": index // 4}},
            "capacity": {"memory": {"value": "80Gi" if number % 4 else "24Gi"}},
        }
        for index in range(_GPUS)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return observed(
        "resourceslice", name, {}, spec={"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
    )


class _Cluster:
    def __init__(self, size: int) -> None:
        self.driver, self.bound = Driver(), 0
        self.claims: dict[str, Json] = {}
        selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
        gpu = observed("deviceclass", "gpu", {}, spec={"selectors": selectors})
        self.driver.step([*nodes(size), *map(gpus_of, range(size)), gpu])
        self.driver.spent()

    def asking(self, name: str, count: int) -> list[Json]:
        request = {"deviceClassName": "gpu", "count": count, "selectors": [{"cel": {"expression": _LARGE}}]}
        constraints = [{"matchAttribute": f"{DRIVER}/numa"}] if count <= 4 else []
        spec = {"devices": {"requests": [{"name": "gpu", "exactly": request}], "constraints": constraints}}
        owner = {"kind": "Pod", "name": name, "uid": f"uid-{name}", "controller": True}
        self.claims[name] = {"metadata": {"ownerReferences": [owner]}, "spec": spec, "status": {}}
        made = pod(name, shape(0), "train", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
        made["data"]["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": name}]
        return [observed("resourceclaim", name, **self.claims[name]), made]

    def _landed(self, write: Command) -> Json:
        data, claim = write.data, self.claims[write.data["name"]]
        if "finalizers" in data:
            claim["metadata"]["finalizers"] = data["finalizers"]
        else:
            claim["status"] = {"allocation": data["allocation"], "reservedFor": data["reservedFor"]}
        return observed("resourceclaim", data["name"], **claim)

    def run(self, events: list[Json]) -> None:
        """Until no write is left to land."""
        while events:
            commands = self.driver.step(events)
            self.bound += sum(each.type == "pod.bind" for each in commands)
            events = [self._landed(each) for each in commands if each.type.startswith("resourceclaim.")]


def burst(size: int) -> str:
    """From arrival to bind, with both writes. The first burst also builds the index."""
    cluster, count, seconds = _Cluster(size), size // 5, []
    for turn in range(2):
        cluster.run([each for n in range(count) for each in cluster.asking(f"pod-{turn}-{n}", 2 ** (n % 4))])
        seconds.append(cluster.driver.spent())
    assert cluster.bound == 2 * count
    plain = Driver()
    plain.step(nodes(size))
    plain.spent()
    plain.step(pod(f"plain-{n}", shape(0), "train") for n in range(count))
    times = seconds[1] / plain.spent()
    return f"{count:,} pods in {seconds[0]:.2f} s at first, then in {seconds[1]:.2f} s: {times:.0f} times plain pods"


def backlog(size: int) -> str:
    """Every waiting pod has a claim of its own, so each is tried again when a device comes free."""
    cluster, count = _Cluster(size), size // 5
    cluster.run([each for n in range(size * 3 // 4 + count) for each in cluster.asking(f"pod-{n:05}", _GPUS)])
    cluster.driver.spent()
    for name in list(cluster.claims)[:5]:
        cluster.run([deleted(each) for each in reversed(cluster.asking(name, _GPUS))])
    assert cluster.bound == size * 3 // 4 + 5
    return f"{cluster.driver.spent() / 5 * 1000:.0f} ms for each deallocation while {count:,} pods wait"

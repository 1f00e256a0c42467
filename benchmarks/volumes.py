"""A StatefulSet's pods from pending to bound, against the same pods without claims. Each figure is CPU time.

python -m benchmarks.volumes [--nodes 5000] [--pods 1000] [CASE ...]
"""

import argparse
import gc
from collections.abc import Iterator
from itertools import islice

from benchmarks.synthetic import HOST, Driver, nodes, observed, pod
from deadreckon.core.model import GC_THRESHOLDS
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command

CASES = {
    "local": "two local volumes on each node",
    "scarce": "local volumes for half of the pods",
    "dynamic": "provisioned, with a capacity and an attach limit on each node",
}
_DRIVER = "disks.example.invalid"
_BATCH = 50


def _volume(name: str, node: str, claim: str = "", **source: object) -> Json:
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    spec = {"storageClassName": "disks", "capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteOnce"], **source}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    if claim:
        spec["claimRef"] = {"namespace": "default", "name": claim, "uid": f"uid-{claim}"}
    return observed("pv", name, {}, spec=spec, status={"phase": "Bound" if claim else "Available"})


def _claim(name: str, volume: str = "", selected: str = "") -> Json:
    spec = {"storageClassName": "disks", "volumeName": volume, "resources": {"requests": {"storage": "80Gi"}}}
    metadata = {"annotations": {names.SELECTED_NODE: selected} if selected else {}}
    return observed("pvc", name, metadata, spec=spec, status={"phase": "Bound" if volume else "Pending"})


def _with(event: Json, **fields: object) -> Json:
    return {**event, "data": event["data"] | fields}


def _storage(case: str, hosts: list[str], pods: int) -> Iterator[Json]:
    provisioner = _DRIVER if case == "dynamic" else "kubernetes.io/no-provisioner"
    yield _with(
        observed("storageclass", "disks", {}), provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )
    if case != "dynamic":
        volumes = (_volume(f"{host}.{disk}", host) for host in hosts for disk in "ab")
        yield from islice(volumes, pods // 2 if case == "scarce" else None)
        return
    yield observed("csidriver", _DRIVER, {}, spec={"storageCapacity": True})
    for host in hosts:
        yield observed("csinode", host, {}, spec={"drivers": [{"name": _DRIVER, "allocatable": {"count": 8}}]})
        report = observed("csistoragecapacity", host, {}, nodeTopology={"matchLabels": {HOST: host}})
        yield _with(report, storageClassName="disks", capacity="200Gi")


def _replica(name: str, case: str, on: str = "") -> Json:
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}] if case else []
    event = pod(name, {"cpu": "1"}, "db", on, volumes=volumes)
    event["data"]["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name
    return event


def _answers(command: Command, case: str) -> list[Json]:
    """As the controllers and a provisioner would."""
    data = command.data
    if command.type == "volume.bind":
        return [_volume(data["name"], data["name"][:-2], data["claim"]), _claim(data["claim"], data["name"])]
    if command.type == "volume.provision":
        name, source = data["name"], {"driver": _DRIVER, "volumeHandle": data["name"]}
        return [_claim(name, selected=data["node"]), _volume(name, data["node"], name, csi=source), _claim(name, name)]
    return [_replica(data["name"], case, data["node"])] if command.type == "pod.bind" else []


def run(case: str, size: int, count: int) -> tuple[int, float]:
    """The pods that were bound, and the seconds. With no case they have no claims."""
    driver, cluster, pods = Driver(), nodes(size), [f"db-{number}" for number in range(count)]
    driver.step(cluster)
    if case:
        driver.step(
            [*_storage(case, [each["data"]["metadata"]["name"] for each in cluster], count), *map(_claim, pods)]
        )
    driver.spent()
    events, bound = [_replica(name, case) for name in pods], 0
    while events:
        commands, events = driver.step(events[:_BATCH]), events[_BATCH:]
        events += [event for command in commands for event in _answers(command, case)]
        bound += sum(command.type == "pod.bind" for command in commands)
    return bound, driver.spent()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    options = parser.parse_args()
    if unknown := sorted(set(options.cases) - CASES.keys()):
        parser.error(f"no such case: {', '.join(unknown)}")
    gc.set_threshold(*GC_THRESHOLDS)
    bound, plain = run("", options.nodes, options.pods)
    print(f"no claims: {bound:,} bound in {plain:.2f} s")
    for case in options.cases or CASES:
        bound, seconds = run(case, options.nodes, options.pods)
        print(f"{CASES[case]}: {bound:,} bound in {seconds:.2f} s, {seconds / plain:.1f} times as long")


if __name__ == "__main__":
    main()

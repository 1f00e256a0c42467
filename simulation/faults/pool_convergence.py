"""What a calm cluster with a pool must come to, read from its objects and the cloud alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import fit, manifests, pool_limits, reading
from deadreckon.simulation.cluster.cloud import TYPES, CloudMachine
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.pool_workload import BURSTING_APPS
from deadreckon.simulation.cluster.store import merged


def pool_unrest(cluster: SimulatedCluster) -> Iterator[str]:
    for pool in cluster.store.all("NodePool"):
        yield from _leaks(cluster)
        yield from _unserved(cluster, pool)
        yield from _drifted(cluster, pool)


def _drifted(cluster: SimulatedCluster, pool: Json) -> Iterator[str]:
    """Only where nothing could rightly keep the node: no limit, no pod that waits, and no other concern's pod."""
    image = pool["spec"].get("provider", {}).get("parameters", {}).get("image", "")
    if "limits" in pool["spec"] or not all(map(reading.node_of, cluster.store.all("Pod"))):
        return
    for machine in cluster.cloud.machines.values():
        pods = [pod for pod in fit.pods_on(cluster.store, machine.name) if not reading.resident(pod)]
        is_plain = all(reading.controller(pod).get("name") in (*BURSTING_APPS, "front") for pod in pods)
        node = cluster.store.get("Node", ("", machine.name))
        if machine.image != image and is_plain and not (node and fit.keeps_data(cluster.store, node)):
            yield f"{machine.name} still runs an old image"


def _leaks(cluster: SimulatedCluster) -> Iterator[str]:
    for machine in cluster.cloud.started.values():
        node = cluster.store.get("Node", ("", machine.name))
        if cluster.cloud.runs(machine) and not node:
            yield f"the machine {machine.name} runs, and has no Node"
        elif node and not cluster.cloud.runs(machine):
            yield f"the Node {machine.name} outlives its machine"
        elif node and reading.taints(node):
            yield f"{machine.name} still has the taint {reading.taints(node)[0]['key']}"


def _unserved(cluster: SimulatedCluster, pool: Json) -> Iterator[str]:
    store = cluster.store
    waiting = [
        pod
        for pod in store.all("Pod")
        if not reading.node_of(pod)
        and pod["spec"]["schedulerName"] == names.SCHEDULER
        and not cluster.checks.outstanding(pod)
        and not reading.gang_of(pod)
    ]
    wanted = [(f"{reading.name(pod)} is pending", pod) for pod in waiting]
    # A new node that fails at once pauses buying for longer than a run lasts.
    if (headroom := pool["spec"].get("headroom")) and not cluster.tally["pauses of headroom"]:
        millicores = 1000 * int(headroom["requests"]["cpu"])
        nodes = [node for node in store.all("Node") if names.POOL in reading.labels(node)]
        free = [fit.free(node, fit.pods_on(store, reading.name(node)), "cpu") for node in nodes]
        if sum(max(each, 0) // millicores for each in free) < headroom["count"]:
            wanted.append(("headroom is lacking", manifests.pod("headroom", manifests.pod_spec(millicores, 0))))
    for (problem, pod), node in product(wanted, _for_sale(cluster, pool) if wanted else ()):
        if fit.is_within_reach(store, pod, node) and not fit.obstacle(pod, node, cluster.daemon_sets.pods_for(node)):
            yield f"{problem}, though the pool could buy {reading.name(node)}"


def _for_sale(cluster: SimulatedCluster, pool: Json) -> Iterator[Json]:
    """The node of each offer within the limits, as small as its type has been. Limits count machines as declared."""
    spec, cloud = pool["spec"], cluster.cloud
    running = [replace(each, millicores=1000 * TYPES[each.type][0]) for each in cloud.machines.values()]
    for kind, zone in product(spec["types"], spec["zones"]):
        name, cpu = kind["name"], TYPES[kind["name"]][0]
        labels = spec["labels"] | {
            names.INSTANCE_TYPE: name,
            names.CAPACITY_TYPE: kind["capacityType"],
            names.ZONE: zone,
        }
        if not pool_limits.overrun(pool, [*running, CloudMachine(name, labels, [], 1000 * cpu, kind["price"])]):
            seen = [each.millicores for each in cloud.started.values() if each.type == name]
            size = {"status": {"allocatable": {"cpu": f"{min([cloud.millicores_of(name), *seen])}m"}}}
            yield merged(manifests.node(f"a {name} node in {zone}", cpu, labels), size)

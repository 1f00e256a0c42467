"""What a calm cluster must come to, read from its objects and machines alone.

A leaked charge or slot shows in no object. So once the cluster is at rest, probes ask for all the room that is really
free, and must get it.
"""

from collections.abc import Iterator

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claim_manifests, claims, fit, manifests, reading
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.pool_workload import ZONES
from deadreckon.simulation.faults.pool_convergence import pool_unrest


def unrest(cluster: SimulatedCluster) -> str:
    """The first thing that is not yet as it should be. Empty when the cluster has converged."""
    found = (each for look in (_pods, _gangs, _machines, _fleets, pool_unrest, _nodes) for each in look(cluster))
    return next(found, "a check still runs" if cluster.checks.unfinished else "")


def send_probes(cluster: SimulatedCluster) -> None:
    """Pods that fill each open node's free CPU, or a Mac's free slots, exactly, and take its free devices and disks."""
    for node in filter(fit.is_open, cluster.store.all("Node")):
        host = reading.name(node)
        if fit.vm_slots(node):
            sizes = [100] * (fit.vm_slots(node) - len(cluster.machines.running[host]))
        else:
            sizes = [
                fit.free(node, [*fit.pods_on(cluster.store, host), *fit.daemons_awaited(cluster.store, host)], "cpu")
            ]
        for number, millicores in enumerate(size for size in sizes if size > 0):
            spec = {**manifests.pod_spec(millicores, 1), **manifests.ON_MACS, "nodeSelector": {names.HOSTNAME: host}}
            cluster.store.create(manifests.pod(f"probe-{host}-{number}", spec))
        _probe_claims(cluster, node)


def _probe_claims(cluster: SimulatedCluster, node: Json) -> None:
    store, host = cluster.store, reading.name(node)
    needs = [claim_manifests.with_own_devices(1)] * claims.free_devices(store, host)
    needs += [claim_manifests.ephemeral(claim_manifests.STATIC)] * len(claims.free_volumes(store, node))
    for number, need in enumerate(needs):
        spec = {**manifests.pod_spec(0, 1), "nodeSelector": {names.HOSTNAME: host}, **need}
        store.create(manifests.pod(f"probe-{host}-claim-{number}", spec))


def _pods(cluster: SimulatedCluster) -> Iterator[str]:
    nodes = cluster.store.all("Node")
    for pod in cluster.store.all("Pod"):
        name = reading.name(pod)
        if not reading.active(pod):
            yield f"{name} is still ending"
        elif reading.node_of(pod):
            if reading.phase(pod) == "Pending":
                yield f"{name} has not started on {reading.node_of(pod)}"
            elif manifests.RUN_SECONDS in reading.annotations(pod):
                yield f"{name} has not finished"
        elif cluster.checks.outstanding(pod):
            continue
        elif reading.gates(pod):
            yield f"{name} is still gated, though its checks have succeeded"
        elif not claims.all_exist(cluster.store, pod):
            yield f"{name} has no claim yet"
        elif reading.gang_of(pod):
            continue
        elif node := next((node for node in nodes if _has_room(cluster, pod, node)), None):
            yield f"{name} is pending, though it fits {reading.name(node)}"
    for wanted in cluster.replicas.sets.values():
        if (
            sum(reading.controller(pod).get("name") == wanted.name for pod in cluster.store.all("Pod"))
            < wanted.replicas
        ):
            yield f"{wanted.name} lacks replicas"


def _gangs(cluster: SimulatedCluster) -> Iterator[str]:
    store, nodes = cluster.store, cluster.store.all("Node")
    for group in store.all("PodGroup"):
        name, size = reading.name(group), group["spec"]["minMember"]
        members = [pod for pod in store.all("Pod") if reading.gang_of(pod) == name]
        waiting = [pod for pod in members if not reading.node_of(pod)]
        hosts = {reading.node_of(pod) for pod in members} - {""}
        domains = [nodes]
        if claim_manifests.REQUIRED_TOPOLOGY in reading.annotations(group):
            zones = ([node for node in nodes if reading.labels(node).get(names.ZONE) == zone] for zone in ZONES)
            domains = [each for each in zones if hosts <= set(map(reading.name, each))]
        if any(_seats(cluster, waiting, domain) >= (1 if hosts else size) for domain in domains):
            yield f"{name} has {len(waiting)} pending members, though enough of them fit"


def _seats(cluster: SimulatedCluster, members: list[Json], nodes: list[Json]) -> int:
    """At least so many fit at once. Members with claims get a node each, so that they compete for nothing."""
    seated: dict[str, list[Json]] = {reading.name(node): [] for node in nodes}
    for pod in members:
        has_claims = bool(reading.claims(pod) or "resourceClaims" in pod["spec"])
        for node in nodes:
            host = reading.name(node)
            neighbours = [*fit.pods_on(cluster.store, host), *fit.daemons_awaited(cluster.store, host), *seated[host]]
            is_served = not (has_claims and seated[host]) and claims.can_be_served(cluster.store, pod, node, False)
            if is_served and fit.is_open(node) and not fit.obstacle(pod, node, neighbours):
                seated[host].append(pod)
                break
    return sum(map(len, seated.values()))


def _has_room(cluster: SimulatedCluster, pod: Json, node: Json) -> bool:
    """A daemon that waits for its node has the first claim."""
    store, host = cluster.store, reading.name(node)
    daemons = [each for each in fit.daemons_awaited(store, host) if each is not pod]
    return fit.has_room(store, pod, node) and not fit.obstacle(pod, node, [*fit.pods_on(store, host), *daemons])


def _machines(cluster: SimulatedCluster) -> Iterator[str]:
    for host, running in cluster.machines.running.items():
        if strays := running - {reading.uid(pod) for pod in fit.pods_on(cluster.store, host)}:
            yield f"{host} still runs the VM of {min(strays)}, which has ended"


def _fleets(cluster: SimulatedCluster) -> Iterator[str]:
    games = cluster.games
    if games.waiting or any(room.match for room in games.rooms.values()):
        yield "a match is not over"
    pods = [pod for pod in cluster.store.all("Pod") if names.FLEET in reading.labels(pod)]
    fleets = cluster.store.all("Fleet")
    if pods and not fleets:
        yield f"{reading.name(pods[0])} outlives its fleet"
    for fleet in fleets:
        spec, name = fleet["spec"], reading.name(fleet)
        scaling = spec.get("autoscaling")
        desired = min(max(scaling["buffer"], scaling["min"]), scaling["max"]) if scaling else spec["replicas"]
        current = [pod for pod in pods if reading.labels(pod)[names.FLEET_VERSION] == spec["version"]]
        if reading.terminating(fleet):
            yield f"the fleet {name} is still being deleted"
        elif hung := [room for room in games.rooms.values() if room.hung]:
            yield f"{reading.name(hung[0].pod)} hangs, and is not replaced"
        # A room that fits nowhere rightly stalls a rollout. One that fits is reported above.
        elif all(map(reading.node_of, pods)) and not len(pods) == len(current) == desired:
            yield f"{name} wants {desired} rooms of {spec['version']}, and has {len(current)} among {len(pods)}"


def _nodes(cluster: SimulatedCluster) -> Iterator[str]:
    pods = cluster.store.all("Pod")
    # Room that is reserved or wanted for a pending pod may rightly keep a node.
    nobody_waits = all(map(reading.node_of, pods))
    keeps_headroom = any("headroom" in pool["spec"] for pool in cluster.store.all("NodePool"))
    for name in sorted(cluster.autoscaler.starting):
        # The other scheduler may fill it before the daemon comes, and does not preempt for that.
        joined = cluster.store.get("Node", ("", name))
        if not joined or fit.free(joined, fit.pods_on(cluster.store, name), "cpu") > 0:
            yield f"{name} is still starting"
    for node in cluster.store.all("Node"):
        name = reading.name(node)
        empty = all(map(reading.resident, fit.pods_on(cluster.store, name))) and not fit.keeps_data(cluster.store, node)
        may_go = not keeps_headroom if names.POOL in reading.labels(node) else names.CONSOLIDATE in reading.labels(node)
        if ours := next(filter(fit.is_ours, reading.taints(node)), None):
            yield f"{name} still has the taint {ours['key']}"
        elif not reading.ready(node):
            yield f"{name} is not ready"
        elif may_go and nobody_waits and empty:
            yield f"{name} is empty, and is not consolidated"

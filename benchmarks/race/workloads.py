"""What is in the cluster before a burst, and what must hold after it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.race.contenders import OURS, PEER
from benchmarks.synthetic import HOST, ZONE, shape
from deadreckon.schemas.base import Json
from tests.support import manifests

_ZONES, _REPLICAS, _VICTIMS_A_NODE = 5, 50, 4


def node(number: int) -> Json:
    return manifests.node(f"node-{number}", cpu="32", memory="128Gi", labels={ZONE: f"zone-{number % _ZONES}"})


def _pod(name: str, contender: str, requests: Json, **rest: object) -> Json:
    scheduler = "default-scheduler" if contender == PEER else OURS
    manifest = manifests.pod(name, "0", "default", schedulerName=scheduler, **rest)
    manifest["spec"]["containers"][0]["resources"]["requests"] = requests
    return manifest


def plain_pod(number: int, contender: str) -> Json:
    return _pod(f"pod-{number}", contender, shape(number))


def _constrained_pod(number: int, contender: str) -> Json:
    """One of 50 replicas, which are spread over zones and share no node."""
    labels = {"app": f"app-{number // _REPLICAS}"}
    peers = {"labelSelector": {"matchLabels": labels}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, **peers}]}}
    requests = shape(number // _REPLICAS)
    return _pod(f"pod-{number}", contender, requests, labels=labels, topologySpreadConstraints=[spread], affinity=apart)


def _check_constraints(pods: list[Json]) -> None:
    places = [(each["metadata"]["labels"]["app"], int(each["spec"]["nodeName"].split("-")[1])) for each in pods]
    assert len(set(places)) == len(places), "two replicas share a node"
    by_zone = Counter((app, number % _ZONES) for app, number in places)
    assert set(by_zone.values()) == {_REPLICAS // _ZONES}, "replicas are not spread evenly"


def _urgent_pod(number: int, contender: str) -> Json:
    """It needs the place of three victims."""
    return _pod(f"pod-{number}", contender, {"cpu": "24"}, priorityClassName="system-cluster-critical")


def _victims(nodes: int, contender: str) -> Iterator[Json]:
    """They fill every node. With no grace period they go without a kubelet."""
    for number in range(nodes * _VICTIMS_A_NODE):
        place = {"nodeName": f"node-{number % nodes}", "terminationGracePeriodSeconds": 0}
        yield _pod(f"victim-{number}", contender, {"cpu": "8"}, **place)


def _check_capacity(pods: list[Json]) -> None:
    cpus: Counter[str] = Counter()
    for each in pods:
        cpus[each["spec"]["nodeName"]] += int(each["spec"]["containers"][0]["resources"]["requests"]["cpu"])
    assert max(cpus.values()) <= 32, "a node is over-committed"


@dataclass(frozen=True)
class Burst:
    nodes: int
    pods: int
    pod: Callable[[int, str], Json] = plain_pod
    running: Callable[[int, str], Iterator[Json]] | None = None
    check: Callable[[list[Json]], None] | None = None
    # The fewest that a pod needs.
    victims: int = 0


BURSTS = {
    "500-nodes": Burst(500, 3000),
    "5000-nodes": Burst(5000, 5000),
    "constrained": Burst(5000, 3000, _constrained_pod, check=_check_constraints),
    "preemption": Burst(1000, 500, _urgent_pod, _victims, _check_capacity, victims=3),
}

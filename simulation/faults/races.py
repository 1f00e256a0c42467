"""Orders of events that chance alone hardly ever brings about. Each race makes a pod, and strikes at a request for it.

A write and its withdrawal wait in one lane of the actuator, and evidence of a write comes within milliseconds. So
the pod or its node must go at that very request, and the request must be held up or refused.
"""

from collections.abc import Callable, Collection

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claim_manifests as made, claims, manifests, reading
from deadreckon.simulation.cluster.api import Interceptor, SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.controllers import ReplicaSet
from deadreckon.simulation.cluster.store import merged

# A rival outlasts the longest that a write is held up.
_HELD_SECONDS = 4, 8
_RUN_SECONDS = 10


class Races:
    def __init__(self, cluster: SimulatedCluster, api: SimulatedApi, add_node: Callable[[], None]) -> None:
        self._cluster, self._store, self._random = cluster, cluster.store, cluster.random
        self._api, self._add_node = api, add_node

    def begin(self, needs: Collection[str], seconds: float) -> None:
        """Early in the storm, whose end lets every request pass again."""
        races: dict[str, list[Callable[[str], None]]] = {
            "storage": [self._refuse_volume],
            "devices": [self._contest_device, self._refuse_device, self._lose_node],
            "gangs": [self._break_gang],
        }
        for need in needs:
            race = self._random.choice(races[need])
            self._cluster.later(self._random.uniform(1.5, seconds / 2), race, f"race-{need}")

    def _contest_device(self, name: str) -> None:
        """A pod goes while its allocation is held up, and others ask for every device there."""

        def strike(body: Json) -> float:
            pool = _pool_in(body)
            self._cluster.tally["contested devices"] += 1
            self._delete(name)
            where = {"nodeSelector": {names.HOSTNAME: pool}} if self._store.get("Node", ("", pool)) else {}
            for number in range(claims.free_devices(self._store, pool)):
                self._run(f"{name}-rival-{number}", made.with_own_devices(1) | where)
            return self._random.uniform(*_HELD_SECONDS)

        self._run_on_device(name)
        self._once(name, _pool_in, strike)

    def _lose_node(self, name: str) -> None:
        """A node goes just before its device is allocated, so the claim is reserved for a pod that fits nowhere."""

        def strike(body: Json) -> float:
            node = self._store.get("Node", ("", _pool_in(body)))
            if node and names.POOL not in reading.labels(node):
                self._cluster.tally["allocations on lost nodes"] += 1
                self._store.remove(node)
                self._add_node()
            return self._cluster.lag / 4

        self._run_on_device(name)
        self._once(name, _pool_in, strike)

    def _refuse_device(self, name: str) -> None:
        self._run_on_device(name)
        self._refuse_until_withdrawn(name)

    def _refuse_volume(self, name: str) -> None:
        self._store.create(made.claim(name, made.ZONAL))
        self._run(name, made.mounting(name))
        self._refuse_until_withdrawn(name)

    def _refuse_until_withdrawn(self, name: str) -> None:
        """The pod goes, and its write never lands. So the withdrawal is all that changes in the claim."""

        def intercept(body: Json) -> float | None:
            if names.WITHDRAWN not in reading.annotations(body):
                self._delete(name)
                return None
            self._cluster.tally["withdrawals of refused writes"] += 1
            del self._api.fault_rates.interceptors[name]
            return 0

        self._api.fault_rates.interceptors[name] = intercept

    def _break_gang(self, name: str) -> None:
        """One of two members goes for good as its bind is sent."""
        cluster, api = self._cluster, self._cluster.server.pod_group_api

        def strike(_: Json) -> float:
            if name in cluster.replicas.sets:
                cluster.tally["broken gangs"] += 1
                cluster.replicas.scale(name, 1)
                self._delete(f"{name}-1")
            return 0

        template = merged(manifests.pod(name, manifests.pod_spec(250)), {"metadata": made.member_of(api, name)})
        cluster.replicas.declare(ReplicaSet(name, 2, template, stateful=True))
        self._store.create(made.pod_group(api, name, 2, in_one_zone=False))
        self._once(f"{name}-1", lambda body: "target" in body, strike)

    def _once(self, name: str, is_awaited: Callable[[Json], object], strike: Interceptor) -> None:
        def intercept(body: Json) -> float | None:
            if not is_awaited(body):
                return 0
            del self._api.fault_rates.interceptors[name]
            return strike(body)

        self._api.fault_rates.interceptors[name] = intercept

    def _run_on_device(self, name: str) -> None:
        """A claim from a template would go with its pod, and the write to it would fail."""
        self._store.create(made.device_claim(name, 1))
        self._run(name, made.with_devices_of(name))

    def _run(self, name: str, needs: Json) -> None:
        annotations = {manifests.RUN_SECONDS: str(_RUN_SECONDS)}
        self._store.create(manifests.pod(f"{name}-pod", manifests.pod_spec(100) | needs, annotations=annotations))

    def _delete(self, name: str) -> None:
        for pod in self._store.all("Pod"):
            if reading.name(pod) in (name, f"{name}-pod") and not reading.node_of(pod):
                self._cluster.server.delete(pod)


def _pool_in(body: Json) -> str:
    """Of the device that a write allocates. A node's pool has the node's name."""
    devices = claims.devices_of(body) if body.get("status", {}).get("allocation") else []
    return devices[0].partition("/")[0] if devices else ""

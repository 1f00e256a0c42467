"""The controllers of a cluster: replicas, disruption budgets, garbage collection and a node autoscaler's clean-up."""

from collections.abc import Callable
from dataclasses import dataclass

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import claim_manifests, fit, manifests, reading
from deadreckon.simulation.cluster.store import Change, key_of, merged
from deadreckon.simulation.cluster.world import World


class ControlLoop:
    """Runs `reconcile` soon after it is woken, once however often that was."""

    def __init__(self, world: World, reconcile: Callable[[], None]) -> None:
        self._world = world
        self._reconcile = reconcile
        self._woken = False

    def wake(self, _: Change | None = None) -> None:
        if not self._woken:
            self._woken = True
            self._world.soon(self._run)

    def _run(self) -> None:
        self._woken = False
        self._reconcile()


@dataclass
class ReplicaSet:
    name: str
    replicas: int
    # A pod's manifest, whose name is replaced.
    template: Json
    # Pods are named by ordinal, so a replacement reuses a name under a new UID.
    stateful: bool = False
    # A claim's manifest. Each pod has one under its own name, which outlives it.
    claim: Json | None = None


class Replicas:
    def __init__(self, world: World) -> None:
        self._world = world
        self._loop = ControlLoop(world, self._reconcile)
        self._serial = 0
        self.sets: dict[str, ReplicaSet] = {}
        world.store.observe("Pod", self._on_pod)

    def declare(self, replica_set: ReplicaSet) -> None:
        self.sets[replica_set.name] = replica_set
        self._loop.wake()

    def scale(self, name: str, replicas: int) -> None:
        self.sets[name].replicas = replicas
        self._loop.wake()

    def _on_pod(self, change: Change) -> None:
        if change.deleted or not reading.active(change.new):
            self._loop.wake()

    def _reconcile(self) -> None:
        store = self._world.store
        members: dict[str, list[Json]] = {name: [] for name in self.sets}
        for pod in filter(reading.active, store.all("Pod")):
            members.get(reading.controller(pod).get("name", ""), []).append(pod)
        for name, pods in members.items():
            wanted = self.sets[name]
            for pod in pods[wanted.replicas :]:
                self._world.server.delete(pod)
            for pod_name in self._missing(wanted, len(pods)):
                owners = manifests.owned_by("StatefulSet" if wanted.stateful else "ReplicaSet", name)
                spec = claim_manifests.mounting(pod_name) if wanted.claim else {}
                if wanted.claim and not store.get("PersistentVolumeClaim", (manifests.NAMESPACE, pod_name)):
                    store.create(merged(wanted.claim, {"metadata": {"name": pod_name}}))
                own = {"metadata": {"name": pod_name, "ownerReferences": owners}, "spec": spec}
                store.create(merged(wanted.template, own))
            if not wanted.replicas:
                del self.sets[name]

    def _missing(self, wanted: ReplicaSet, present: int) -> list[str]:
        count = max(wanted.replicas - present, 0)
        if wanted.stateful:
            ordinals = (f"{wanted.name}-{ordinal}" for ordinal in range(wanted.replicas))
            return [name for name in ordinals if not self._world.store.get("Pod", (manifests.NAMESPACE, name))][:count]
        self._serial += count
        return [f"{wanted.name}-{self._serial - each}" for each in reversed(range(count))]


class BudgetController:
    def __init__(self, world: World, replicas: Replicas) -> None:
        self._store = world.store
        self._replicas = replicas
        loop = ControlLoop(world, self._reconcile)
        world.store.observe("Pod", loop.wake)
        world.store.observe("PodDisruptionBudget", loop.wake)

    def _reconcile(self) -> None:
        for budget in self._store.all("PodDisruptionBudget"):
            spec = budget["spec"]
            pods = [pod for pod in self._store.all("Pod") if reading.selects(spec["selector"], pod)]
            healthy = sum(reading.ready(pod) and not reading.terminating(pod) for pod in pods)
            scaled = self._replicas.sets.get(reading.name(budget))
            expected = scaled.replicas if scaled and "maxUnavailable" in spec else len(pods)
            needed = spec["minAvailable"] if "minAvailable" in spec else max(expected - spec["maxUnavailable"], 0)
            # The only percentage in use is 100%.
            needed = expected if isinstance(needed, str) else needed
            status = {
                "disruptionsAllowed": max(healthy - needed, 0),
                "currentHealthy": healthy,
                "desiredHealthy": needed,
                "expectedPods": expected,
                "observedGeneration": budget["metadata"]["generation"],
            }
            self._store.patch(budget, {"status": status})


class GarbageCollector:
    """Takes away finished pods, pods whose node or fleet is gone, and nodes that were left drained."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._store = world.store
        self._orphans = ControlLoop(world, self._remove_orphans)
        world.store.observe("Pod", self._on_pod)
        world.store.observe("Node", self._on_node)
        world.store.observe("Fleet", self._on_fleet)

    def _on_pod(self, change: Change) -> None:
        if change.deleted:
            return
        if reading.finished(change.new):
            self._world.later(self._world.random.uniform(1, 6) * self._world.lag, self._store.remove, change.new)
        elif change.old is None and self._has_lost_its_fleet(change.new):
            self._world.soon(self._collect, change.new, "")
        elif change.request == "bind" and not self._store.get("Node", ("", reading.node_of(change.new))):
            self._orphans.wake()

    def _has_lost_its_fleet(self, pod: Json) -> bool:
        """Kubernetes also collects a pod that is created after its owner has gone."""
        owner = next((each for each in pod["metadata"].get("ownerReferences", ()) if each["kind"] == "Fleet"), None)
        return owner is not None and owner["uid"] not in map(reading.uid, self._store.all("Fleet"))

    def _on_node(self, change: Change) -> None:
        if change.deleted:
            self._orphans.wake()
        elif reading.annotations(change.new).get(names.DRAINED) == "true" and fit.is_cordoned(change.new):
            self._world.later(self._world.lag * 2, self._store.remove, change.new)

    def _on_fleet(self, change: Change) -> None:
        for kind in ("Pod", "PodDisruptionBudget") if change.deleted else ():
            for found in self._store.all(kind):
                owners = found["metadata"].get("ownerReferences", ())
                if any(owner["uid"] == reading.uid(change.new) for owner in owners):
                    self._world.soon(self._collect, found, change.request)

    def _collect(self, orphan: Json, request: str) -> None:
        """A deletion that follows from a client's request counts as that client's."""
        if latest := self._store.current(orphan):
            self._world.server.delete(latest, request=request and "delete")

    def _remove_orphans(self) -> None:
        hosts = {key_of(node)[1] for node in self._store.all("Node")} | {""}
        for pod in self._store.all("Pod"):
            if reading.node_of(pod) not in hosts:
                self._store.remove(pod)

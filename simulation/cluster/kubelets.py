"""Kubelets: they start the pods bound to their nodes, end them, and finish their deletions.

On a Mac the kubelet runs each pod in a VM and, like macOS-vz-kubelet, reports the pod finished or gone before that VM
is down. A host labelled for the launcher has no kubelet.
"""

from collections import defaultdict
from collections.abc import Callable

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import fit, manifests, reading
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World


class SimulatedVms:
    """The VMs that really run, by host. Nothing here refuses one too many: that is for the invariants to notice."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.running: defaultdict[str, set[str]] = defaultdict(set)
        self.observers: list[Callable[[str, str], None]] = []

    def start(self, host: str, uid: str) -> None:
        self._world.tally["vms"] += 1
        self.running[host].add(uid)
        for observer in self.observers:
            observer(host, uid)

    def stop(self, host: str, uid: str) -> None:
        self.running[host].discard(uid)


class Kubelets:
    def __init__(self, world: World, machines: SimulatedVms) -> None:
        self._world = world
        self._store = world.store
        self._machines = machines
        world.store.observe("Pod", self._on_pod)

    def _on_pod(self, change: Change) -> None:
        pod, world = change.new, self._world
        host = reading.node_of(pod)
        node = self._store.get("Node", ("", host))
        if not host or (node and names.LAUNCHER in reading.labels(node)):
            return
        if change.deleted or reading.finished(pod):
            if reading.uid(pod) in self._machines.running.get(host, ()):
                shutdown = world.random.uniform(0, manifests.GRACE_SECONDS)
                world.later(shutdown, self._machines.stop, host, reading.uid(pod))
        elif not reading.node_of(change.old):
            world.soon(self._start, pod)
        elif reading.terminating(pod) and not (change.old and reading.terminating(change.old)):
            grace = pod["metadata"]["deletionGracePeriodSeconds"]
            world.later(world.random.uniform(0, min(grace, 3 * world.lag)), self._store.remove, pod)

    def _start(self, bound: Json) -> None:
        pod = self._store.current(bound)
        node = self._store.get("Node", ("", reading.node_of(bound)))
        if not pod or not node or not reading.active(pod):
            return
        running = [each for each in fit.pods_on(self._store, reading.name(node)) if reading.phase(each) == "Running"]
        if reading.requested(pod, "cpu") > fit.free(node, running, "cpu"):
            # Two schedulers gave out the same space.
            self._world.tally["pods refused by kubelets"] += 1
            self._store.patch(pod, {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
            return
        if fit.vm_slots(node) and not reading.resident(pod):
            if self._world.chance(self._world.mishaps):
                self.finish(pod, "Failed")
                return
            self._machines.start(reading.name(node), reading.uid(pod))
        self.show_running(pod)
        if seconds := reading.annotations(pod).get(manifests.RUN_SECONDS):
            self._world.later(float(seconds), self.finish, pod, "Succeeded")

    def show_running(self, pod: Json) -> None:
        warm_up = reading.annotations(pod).get(manifests.READY_SECONDS)
        status = {"phase": "Running", "startTime": self._store.timestamp(), "conditions": _conditions(not warm_up)}
        self._store.patch(pod, {"status": status})
        if warm_up:
            self._world.later(float(warm_up), self._show_ready, pod)

    def _show_ready(self, running: Json) -> None:
        if (pod := self._store.current(running)) and reading.active(pod):
            self._store.patch(pod, {"status": {"conditions": _conditions(ready=True)}})

    def finish(self, running: Json, phase: str) -> None:
        pod = self._store.current(running)
        if pod and not reading.finished(pod):
            self._store.patch(pod, {"status": {"phase": phase, "conditions": [{"type": "Ready", "status": "False"}]}})


def _conditions(ready: bool) -> list[Json]:
    return [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": str(ready)}]

"""Launchers that do just as they are told, so that a wrong launch or a missing stop shows.

The real launcher also counts its own slots and stops VMs that have no pod. These do so only once history is lost,
when the decider cannot know of such VMs and relies on that.
"""

from deadreckon.schemas import names
from deadreckon.schemas.concerns.launches import VmCommand, VmStop
from deadreckon.simulation.cluster import fit, manifests, reading
from deadreckon.simulation.cluster.kubelets import Kubelets, SimulatedVms
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World

_REMEMBERED_SECONDS = 3600


class Launchers:
    def __init__(self, world: World, machines: SimulatedVms, kubelets: Kubelets) -> None:
        self._world = world
        self._machines = machines
        self._kubelets = kubelets
        # By UID: how its VM ended, or empty while it runs. A UID on record is never launched again.
        self._records: dict[str, str] = {}
        self._wary = False
        world.store.observe("Pod", self._on_pod)

    def hear(self, order: VmCommand) -> None:
        """Takes every published launch and stop, repeats included."""
        if not order.launcher:
            return
        uid, key, host = order.uid, (order.namespace, order.name), order.node
        if ending := self._records.get(uid):
            self._world.report(ending, uid=uid)
        elif isinstance(order, VmStop):
            self._stop(host, key, uid)
        elif uid not in self._records:
            self._records[uid] = ""
            self._launch(host, key, uid)

    def be_wary(self) -> None:
        self._wary = True
        for host, running in self._machines.running.items():
            living = {reading.uid(pod) for pod in fit.pods_on(self._world.store, host)}
            for uid in sorted((running & self._records.keys()) - living):
                self._stop(host, ("", ""), uid)

    def _launch(self, host: str, key: tuple[str, str], uid: str) -> None:
        node = self._world.store.get("Node", ("", host))
        if self._records.get(uid) != "":
            return
        if self._wary and node and len(self._machines.running[host]) >= fit.vm_slots(node):
            self._world.later(1, self._launch, host, key, uid)
        else:
            self._machines.start(host, uid)
            self._world.soon(self._boot, host, key, uid)

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        node = self._world.store.get("Node", ("", reading.node_of(pod)))
        unwanted = self._wary if change.deleted else reading.terminating(pod)
        if node and names.LAUNCHER in reading.labels(node) and unwanted:
            self._stop(reading.name(node), (pod["metadata"]["namespace"], reading.name(pod)), reading.uid(pod))

    def _boot(self, host: str, key: tuple[str, str], uid: str) -> None:
        if self._records[uid]:
            return
        if self._world.chance(self._world.mishaps):
            self._end(host, key, uid, "vm.failed")
            return
        self._world.report("vm.started", uid=uid)
        pod = self._world.store.get("Pod", key)
        if pod and reading.uid(pod) == uid:
            self._kubelets.show_running(pod)
            if seconds := reading.annotations(pod).get(manifests.RUN_SECONDS):
                self._world.later(float(seconds), self._end, host, key, uid, "vm.stopped")

    def _stop(self, host: str, key: tuple[str, str], uid: str) -> None:
        self._records.setdefault(uid, "")
        shutdown = self._world.random.uniform(0, manifests.GRACE_SECONDS)
        self._world.later(shutdown, self._end, host, key, uid, "vm.stopped")

    def _end(self, host: str, key: tuple[str, str], uid: str, ending: str) -> None:
        if not self._records[uid]:
            self._records[uid] = ending
            self._world.later(_REMEMBERED_SECONDS, self._records.pop, uid)
            self._machines.stop(host, uid)
            self._world.report(ending, uid=uid)
        pod = self._world.store.get("Pod", key)
        if pod and reading.uid(pod) == uid:
            if reading.terminating(pod):
                self._world.store.remove(pod)
            else:
                self._kubelets.finish(pod, "Failed" if ending == "vm.failed" else "Succeeded")

"""The cluster's own scheduler. It knows nothing of what we mean to do, so it takes any space that no taint guards."""

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import fit, manifests, reading
from deadreckon.simulation.cluster.controllers import ControlLoop
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World


class OtherScheduler:
    def __init__(self, world: World) -> None:
        self._world = world
        self._store = world.store
        self._loop = ControlLoop(world, self._schedule)
        self._waiting: dict[str, Json] = {}
        world.store.observe("Pod", self._on_change)
        world.store.observe("Node", self._on_change)

    def _on_change(self, change: Change) -> None:
        found = change.new
        if found["spec"].get("schedulerName") == manifests.OTHER_SCHEDULER:
            if change.deleted or reading.node_of(found):
                self._waiting.pop(reading.uid(found), None)
            else:
                self._waiting[reading.uid(found)] = found
        if self._waiting:
            self._loop.wake()

    def _schedule(self) -> None:
        """Each pod goes to the node with the most free CPU, which is often one that we are emptying."""
        for pod in list(self._waiting.values()):
            nodes = [node for node in self._store.all("Node") if self._admits(node, pod)]
            if node := max(nodes, key=self._free_cpu, default=None):
                self._world.tally["other scheduler's binds"] += 1
                self._store.patch(pod, {"spec": {"nodeName": reading.name(node)}})

    def _admits(self, node: Json, pod: Json) -> bool:
        return (
            reading.ready(node)
            and all(fit.tolerates(pod, taint) for taint in reading.taints(node))
            and not fit.obstacle(pod, node, fit.pods_on(self._store, reading.name(node)))
        )

    def _free_cpu(self, node: Json) -> int:
        return fit.free(node, fit.pods_on(self._store, reading.name(node)), "cpu")

"""The DaemonSet controller. It is slow, so a new node is often Ready before its daemons have claimed their space."""

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.store import Change, merged
from deadreckon.simulation.cluster.world import World

_LONGEST_SECONDS = 10


class DaemonSetController:
    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        world.store.observe("Node", self._on_node)

    def pods_for(self, node: Json) -> list[Json]:
        """The manifests of the daemons that belong on a node."""
        return [
            merged(manifests.daemon(reading.name(each), reading.name(node), 0.1), {"spec": spec})
            for each in self._store.all("DaemonSet")
            if reading.selects({"matchLabels": (spec := each["spec"]["template"]["spec"])["nodeSelector"]}, node)
        ]

    def _on_node(self, change: Change) -> None:
        world = self._world
        for pod in self.pods_for(change.new) if change.deleted or change.old is None else ():
            if change.deleted:
                world.soon(self._collect, pod)
            else:
                world.later(world.random.uniform(0, _LONGEST_SECONDS) * world.lag, self._create, change.new, pod)

    def _create(self, node: Json, pod: Json) -> None:
        if self._store.current(node):
            self._world.tally["daemon pods"] += 1
            self._store.create(pod)

    def _collect(self, manifest: Json) -> None:
        if pod := self._store.get("Pod", (manifests.NAMESPACE, reading.name(manifest))):
            self._store.remove(pod)

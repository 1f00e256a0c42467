"""A node autoscaler with slow machines.

A node joins late and under a start-up taint, which comes off once its network daemon is ready. Until then it is empty,
and looks like a node that nobody needs.
"""

from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster import fit, manifests, reading
from deadreckon.simulation.cluster.store import Change, merged
from deadreckon.simulation.cluster.world import World

# Larger than the workload's own nodes, so that some pods fit only here.
NODE_CPU = 6
STARTUP_TAINT = "node.cilium.io/agent-not-ready"

_MOST_NODES = 3
_PATIENCE_SECONDS = 2


class Autoscaler:
    def __init__(self, world: World) -> None:
        self._world = world
        self._store = world.store
        self._labels: dict[str, str] = {}
        # By the node's name: the pod that it was added for.
        self.added_for: dict[str, Json] = {}
        # Nodes that are ordered, and have not joined or still have their start-up taint.
        self.starting: set[str] = set()

    def start(self, node_labels: dict[str, str]) -> None:
        self._labels = node_labels
        self._store.observe("Pod", self._on_pod)
        self._store.observe("Node", self._on_node)

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        if reading.controller(pod).get("name") == "network":
            if reading.ready(pod):
                self._world.soon(self._open, reading.node_of(pod))
        elif change.old is None and not reading.node_of(pod):
            self._world.later(_PATIENCE_SECONDS, self._consider, pod)

    def _on_node(self, change: Change) -> None:
        if change.deleted:
            self.starting.discard(reading.name(change.new))

    def _consider(self, created: Json) -> None:
        pod, store = self._store.current(created), self._store
        if not pod or reading.node_of(pod) or self.starting or len(self.added_for) == _MOST_NODES:
            return
        name = f"scaled-{len(self.added_for) + 1}"
        node = manifests.node(name, NODE_CPU, self._labels)
        if fit.has_room(store, pod, node) and not any(fit.has_room(store, pod, each) for each in store.all("Node")):
            self.added_for[name] = pod
            self.starting.add(name)
            self._world.later(self._world.random.uniform(1, 8), self._join, node)

    def _join(self, node: Json) -> None:
        self._world.tally["slow nodes"] += 1
        self._store.create(merged(node, {"spec": {"taints": [{"key": STARTUP_TAINT, "effect": "NoSchedule"}]}}))
        self._world.soon(self._add_daemon, reading.name(node))

    def _add_daemon(self, host: str) -> None:
        if host in self.starting:
            seconds = self._world.random.uniform(3, 25)
            self._store.create(manifests.daemon("network", host, ready_after=seconds))

    def _open(self, host: str) -> None:
        self.starting.discard(host)
        if node := self._store.get("Node", ("", host)):
            taints = [taint for taint in reading.taints(node) if taint["key"] != STARTUP_TAINT]
            self._store.patch(node, {"spec": {"taints": taints}})

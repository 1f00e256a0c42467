"""A cloud's machines, from their start to their end.

A machine boots, registers a Node that is not Ready and has its start-up taints, and later becomes Ready and loses
them. Nothing here cleans up: a Node outlives its machine, and a machine its Node.
"""

from collections.abc import Callable
from dataclasses import dataclass

from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.store import Change, merged
from deadreckon.simulation.cluster.world import World

# By type: CPUs, and the list price of an hour. Larger ones cost more for each CPU.
TYPES = {"small": (2, 0.08), "medium": (4, 0.15), "large": (8, 0.34)}
BOOTING_TAINT = "simulated.deadreckon.io/booting"
_NOT_READY_TAINT = "node.kubernetes.io/not-ready"


@dataclass
class CloudMachine:
    # Also its Node's.
    name: str
    labels: dict[str, str]
    taints: list[Json]
    millicores: int
    # What it costs an hour, as it was ordered.
    price: float
    image: str = ""
    interrupted: bool = False

    @property
    def launch(self) -> str:
        return self.labels[names.LAUNCH]

    @property
    def pool(self) -> str:
        return self.labels[names.POOL]

    @property
    def type(self) -> str:
        return self.labels[names.INSTANCE_TYPE]


class Cloud:
    def __init__(self, world: World) -> None:
        self._world, self._store = world, world.store
        # Those that run, by launch.
        self.machines: dict[str, CloudMachine] = {}
        # Every one there ever was, by name.
        self.started: dict[str, CloudMachine] = {}
        # Launches that were refused or deleted. The cloud keeps no such record, so a late create starts a machine.
        self.settled: set[str] = set()
        # Pairs of a type and a zone.
        self.sold_out: set[tuple[str, str]] = set()
        # Types whose nodes always have a quarter less CPU than is declared.
        self.overstated: set[str] = set()
        # The chance that a machine never registers, never becomes Ready, or has less CPU than its type.
        self.duds = 0.0
        # Told of a machine just after it starts, and just before a client deletes it.
        self.start_observers: list[Callable[[CloudMachine], None]] = []
        self.delete_observers: list[Callable[[CloudMachine], None]] = []
        world.store.observe("Node", self._on_node)

    def start(self, labels: dict[str, str], taints: list[Json], price: float, image: str) -> CloudMachine | None:
        """The launch's machine, which is started unless it runs already. None if its type is sold out."""
        world, kind = self._world, labels[names.INSTANCE_TYPE]
        if machine := self.machines.get(labels[names.LAUNCH]):
            world.tally["repeated creates"] += 1
            return machine
        if (kind, labels.get(names.ZONE, "")) in self.sold_out:
            world.tally["sold out"] += 1
            self.settled.add(labels[names.LAUNCH])
            return None
        declared = 1000 * TYPES[kind][0]
        millicores = declared * 3 // 4 if world.chance(self.duds) else self.millicores_of(kind)
        world.tally["nodes smaller than declared"] += millicores < declared
        machine = CloudMachine(f"{kind}-{len(self.started) + 1}", labels, taints, millicores, price, image)
        self.machines[machine.launch] = self.started[machine.name] = machine
        world.tally["machines"] += 1
        for observer in self.start_observers:
            observer(machine)
        if world.chance(self.duds):
            world.tally["machines that never join"] += 1
        else:
            world.later(world.random.uniform(1, 6) * world.lag, self._register, machine)
        return machine

    def delete(self, launch: str) -> None:
        self.settled.add(launch)
        if machine := self.machines.get(launch):
            self._world.tally["machines deleted"] += 1
            for observer in self.delete_observers:
                observer(machine)
            self.lose(machine)

    def lose(self, machine: CloudMachine) -> None:
        if self.runs(machine):
            del self.machines[machine.launch]
            self._world.later(self._world.random.uniform(1, 5), self._miss_kubelet, machine)

    def interrupt(self, machine: CloudMachine, seconds: float) -> None:
        """Give notice, and take the machine away when it runs out."""
        machine.interrupted = True
        deadline = format_time(self._world.now() + int(seconds * SECOND))
        which = {"node": machine.name} if self._node_of(machine) else {"launch": machine.launch}
        self._world.report("node.interrupted", **which, deadline=deadline)
        self._world.later(seconds, self.lose, machine)

    def delete_dead_nodes(self) -> None:
        """As an operator does, when warned that a provider which has never listed a machine is not trusted."""
        for machine in self.started.values():
            if not self.runs(machine) and (node := self._node_of(machine)):
                self._store.remove(node)

    def runs(self, machine: CloudMachine) -> bool:
        return self.machines.get(machine.launch) is machine

    def is_interrupted(self, host: str) -> bool:
        """Its pods are lost whatever is decided."""
        return host in self.started and self.started[host].interrupted

    def hourly_price(self) -> float:
        return sum(machine.price for machine in self.machines.values())

    def millicores_of(self, kind: str) -> int:
        return TYPES[kind][0] * (750 if kind in self.overstated else 1000)

    def _node_of(self, machine: CloudMachine) -> Json | None:
        return self._store.get("Node", ("", machine.name))

    def _register(self, machine: CloudMachine) -> None:
        world = self._world
        if not self.runs(machine):
            return
        booting = {
            "spec": {"taints": [*machine.taints, {"key": _NOT_READY_TAINT, "effect": "NoSchedule"}]},
            "status": {"allocatable": {"cpu": f"{machine.millicores}m"}, "conditions": _readiness("False")},
        }
        self._store.create(merged(manifests.node(machine.name, TYPES[machine.type][0], machine.labels), booting))
        if world.chance(self.duds / 2):
            world.tally["machines that never join"] += 1
            return
        world.later(world.random.uniform(0.5, 3) * world.lag, self._become_ready, machine)
        world.later(world.random.uniform(0.5, 5) * world.lag, self._untaint, machine, BOOTING_TAINT)

    def _become_ready(self, machine: CloudMachine) -> None:
        if self.runs(machine) and (node := self._node_of(machine)):
            self._store.patch(node, {"status": {"conditions": _readiness("True")}})
            self._world.soon(self._untaint, machine, _NOT_READY_TAINT)

    def _untaint(self, machine: CloudMachine, key: str) -> None:
        if self.runs(machine) and (node := self._node_of(machine)):
            self._store.patch(node, {"spec": {"taints": [each for each in reading.taints(node) if each["key"] != key]}})

    def _on_node(self, change: Change) -> None:
        machine = self.started.get(reading.name(change.new))
        became_ready = reading.ready(change.new) and change.old and not reading.ready(change.old)
        if machine and became_ready and not self.runs(machine):
            self._world.soon(self._miss_kubelet, machine)

    def _miss_kubelet(self, machine: CloudMachine) -> None:
        if node := self._node_of(machine):
            self._store.patch(node, {"status": {"conditions": _readiness("Unknown")}})


def _readiness(status: str) -> list[Json]:
    return [{"type": "Ready", "status": status}]

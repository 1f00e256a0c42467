"""The provider of a rerun: nothing is sold out, and each node joins after the same time, with its daemons running."""

from collections import Counter
from functools import partial
from typing import cast

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import key_of_node, with_driver_zones
from deadreckon.core.model import Model
from deadreckon.history.whatif.additions.daemons import is_wanted_on, pinned
from deadreckon.history.whatif.agenda import Agenda
from deadreckon.history.whatif.bill import Bill, by_type
from deadreckon.history.whatif.rerun_devices import declared_slices, slice_on
from deadreckon.history.whatif.rerun_pods import RerunPods
from deadreckon.history.whatif.workload import RecordedPod, Recording, machine_key
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.resource_slice import RESOURCE_SLICE
from deadreckon.schemas.pools.commands import MachinesList, NodeAbandon, NodeCreate
from deadreckon.schemas.pools.declaration import in_millionths


class RerunProvider:
    def __init__(
        self, agenda: Agenda, pods: RerunPods, model: Model, bill: Bill, boot_time: int, recording: Recording
    ) -> None:
        self._agenda, self._pods, self._model, self._bill = agenda, pods, model, bill
        self._boot_time, self._taken_names = boot_time, recording.nodes
        # By instance type: the slices of a node that really had it.
        self._slices = {
            recording.nodes[node]["labels"].get(names.INSTANCE_TYPE): slices
            for node, slices in recording.claims.slices.items()
            if node in recording.nodes
        }
        self._created: dict[str, NodeCreate] = {}
        self._numbers = Counter[str]()
        # By launch, the labels of each machine whose node has not joined.
        self.booting: dict[str, dict[str, str]] = {}
        self.last_join = 0
        self.daemon_pods: set[RecordedPod] = set()
        pods.on_node = self._follow

    def _follow(self, node: Json, exists: bool) -> None:
        if exists:
            self._bill.begin(machine_key(node), node["labels"])
        else:
            self._bill.cease(machine_key(node))

    def create(self, order: NodeCreate) -> None:
        purchase = self._model.concern(Market).purchases.rows.get(order.launch)
        if order.launch in self._created or purchase is None:
            return
        self._created[order.launch], self.booting[order.launch] = order, order.labels
        self._bill.begin(order.launch, order.labels)
        self._agenda.tell("node.created", {"launch": order.launch})
        self._agenda.after(self._boot_time, partial(self._join, order, dict(purchase.expected)))

    def _join(self, order: NodeCreate, expected: Json) -> None:
        if self.booting.pop(order.launch, None) is None:
            return
        name, self.last_join = self._name_for(order), self._agenda.now
        zoned = with_driver_zones(cast(NodeFact, expected), self._model.state.logic)
        labels = dict(sorted({**zoned["labels"], names.HOSTNAME: name}.items()))
        node = {**expected, "name": name, "uid": f"bought:{name}", "labels": labels, "created": self._agenda.now}
        declared = declared_slices(name, node.pop("expectedDevices", "[]"))
        for published in declared or [slice_on(name, each) for each in self._slices.get(order.type, {}).values()]:
            self._pods.objects.add(RESOURCE_SLICE.name, published)
        self._pods.observe_node(node)
        for _, daemon_set in sorted(self._model.state.objects["DaemonSet"].items()):
            if "terminating" not in daemon_set.fact and is_wanted_on(daemon_set.fact["shape"], node):
                pod = RecordedPod(_pod_of(dict(daemon_set.fact), name), node=name)
                self.daemon_pods.add(self._pods.arrive(pod).recorded_pod)

    def _name_for(self, order: NodeCreate) -> str:
        """Not after its launch, so that two reruns which buy the same have the same nodes."""
        stem, name = f"{order.pool}-{order.type}", ""
        while not name or name in self._taken_names or name in self._pods.nodes:
            self._numbers[stem] += 1
            name = f"{stem}-{self._numbers[stem]}"
        return name

    def abandon(self, order: NodeAbandon) -> None:
        self.booting.pop(order.launch, None)
        for name in [name for name, node in self._pods.nodes.items() if machine_key(node) == order.launch]:
            self._pods.delete_node(name, by_us=True)
        self._bill.cease(order.launch)
        self._agenda.tell("node.failed", {"launch": order.launch, "code": "Abandoned"})

    def list_machines(self, order: MachinesList) -> None:
        machines = [
            {"launch": labels[names.LAUNCH]}
            for labels in (*self.booting.values(), *(node["labels"] for node in self._pods.nodes.values()))
            if names.LAUNCH in labels and key_of_node(labels).pool == order.pool
        ]
        self._agenda.tell("machines.listed", {"pool": order.pool, "asked": order.asked, "machines": machines})

    def bought(self) -> list[Json]:
        orders = self._created.values()
        return by_type(Counter((each.type, each.capacity_type, in_millionths(each.price)) for each in orders))


def _pod_of(daemon_set: Json, node: str) -> Json:
    return daemon_set | {
        "name": f"{daemon_set['name']}-{node}",
        "uid": f"bought:{daemon_set['uid']}:{node}",
        "owner": ("DaemonSet", daemon_set["name"], daemon_set["uid"]),
        "scheduler": "default-scheduler",
        "shape": pinned(daemon_set["shape"], node),
        "node": node,
        "phase": "Running",
        **dict.fromkeys(("resident", "ready", "started"), True),
    }

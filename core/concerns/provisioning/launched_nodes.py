"""The Nodes that carry each launch id, and whether one is ready for the pods that it was bought for."""

from collections.abc import Iterable

from deadreckon.core import words
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.devices.expected import expected_devices
from deadreckon.core.placement.devices.stock import DeviceStock
from deadreckon.schemas import names
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.rows import PurchaseRow

# Kubernetes, a cloud controller or Cluster API sets these on a new Node, and removes them when it has started.
_STARTING = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
)


def launch_of(node: NodeFact | None) -> str:
    return node["labels"].get(names.LAUNCH, "") if node else ""


def unready_because(state: State, purchase: PurchaseRow, node: NodeFact) -> str:
    """Empty once it is ready."""
    if not node["ready"] or not node["allocatable"]:
        return "is not Ready"
    # Once its launch is over, only this label makes it count against limits.
    if node["labels"].get(names.POOL) != purchase.pool:
        return f"lacks the label {names.POOL}={purchase.pool}"
    startup = {(key, effect) for key, _, effect in purchase.startup_taints}
    if taints := [each for each in node["taints"] if each[0] in _STARTING or (each[0], each[2]) in startup]:
        return f"still has the taint {words.taint(taints[0])}"
    promised = (name for name, amount in purchase.expected["allocatable"].items() if "/" in name and amount)
    missing = sorted(name for name in promised if not node["allocatable"].get(name))
    if not missing and (declared := purchase.expected.get("expectedDevices")):
        shelf = state.ledger.stock(DeviceStock).shelf(node["name"])
        published = set() if shelf.flaw else {device.driver for device in shelf.own}
        drivers = {device.driver for device in expected_devices(declared)} - published
        missing = [f"complete ResourceSlices of {driver}" for driver in sorted(drivers)]
    return f"has no {words.listed(missing)}" if missing else ""


class LaunchedNodes:
    def __init__(self, state: State) -> None:
        self._state = state
        self._names: dict[str, set[str]] = {}
        for name in state.nodes:
            self.update(name, None)

    def update(self, name: str, before: NodeFact | None) -> None:
        if launch := launch_of(before):
            self._names[launch].remove(name)
            if not self._names[launch]:
                del self._names[launch]
        if launch := launch_of(self._state.nodes.get(name)):
            self._names.setdefault(launch, set()).add(name)

    def launches(self) -> Iterable[str]:
        return self._names.keys()

    def of(self, launch: str) -> list[str]:
        """Usually one at most."""
        return sorted(self._names.get(launch, ()))

    def has_workload(self, launch: str) -> bool:
        return any(not pod.resident for name in self.of(launch) for pod in self._state.pods.on(name))

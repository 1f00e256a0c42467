"""A pod's requests, its place among a node's pods, and its VM slot. `ranking` enforces and scores them."""

from collections.abc import Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.profile import PODS, VM_SLOT, Profile
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene
from deadreckon.schemas.quantity import format_quantity

_INSUFFICIENT = Reason("InsufficientResource", "Insufficient {resource}")
_WORDED_OTHERWISE = {
    PODS: Reason("TooManyPods", "Too many pods"),
    VM_SLOT: Reason("NoFreeVmSlot", "node(s) had no free VM slot", "no free VM slot"),
}

Needs = tuple[tuple[str, int], ...]


class ResourceFit(LoadRule[Needs]):
    code = "resources"
    is_ranked = True
    reports_all = True

    @override
    def constraint(self, profile: Profile) -> Needs:
        return profile.needs

    @override
    def reject(self, constraint: Needs, scene: Scene) -> Iterator[Obstacle]:
        ledger, free = scene.ledger, scene.ledger.free()
        for resource, amount in constraint:
            reason = _WORDED_OTHERWISE.get(resource) or _INSUFFICIENT.about(resource=resource)
            yield Obstacle(reason, free[ledger.row(resource)] < amount, resource=resource, part=amount)

    @override
    def describe(self, constraint: Needs, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        ledger, resource = scene.ledger, obstacle.resource
        needs, largest = words.amount(resource, obstacle.part), max(ledger.capacity(node, resource) for node in nodes)
        if resource == VM_SLOT:
            yield "every slot is held, awaited or promised"
        elif largest < obstacle.part:
            yield f"it needs {needs}; the largest of them has {words.amount(resource, largest)} in all"
        else:
            emptiest = max(nodes, key=lambda node: ledger.free_on(node, resource))
            free = words.amount(resource, max(ledger.free_on(emptiest, resource), 0))
            yield f"it needs {needs}; the most free is {free}, on {emptiest}"

    @override
    def relax_pod(self, constraint: Needs, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        requests, resource = remedy.pod["shape"]["requests"], obstacle.resource
        free = scene.ledger.free_on(remedy.node["name"], resource)
        if resource not in requests or free <= 0:
            return False
        wanted = requests[resource]
        # In whole mebibytes.
        requests[resource] = free = free >> 20 << 20 if free >> 24 and resource != "cpu" else free
        amounts = f"from {format_quantity(resource, wanted)} to {format_quantity(resource, free)}"
        remedy.step(f"lower its {resource} request {amounts}", -(-(wanted - free) * 100 // wanted))
        return True

    @override
    def relax_cluster(self, constraint: Needs, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        """`why` picks the pods to remove once it knows which the other rules have taken."""
        return True

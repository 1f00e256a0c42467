"""The smallest changes that would let a pod fit: one to the pod, one to the cluster, and one new node.

The rules draft each for the nodes that come closest, and it counts only if the pod then fits in a trial.
"""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np

from deadreckon.core import words
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import PODS, VM_SLOT
from deadreckon.core.kernel.state import State
from deadreckon.core.placement.placer import Rejection
from deadreckon.core.placement.remedy import SMALL_STEP, STEP, Remedy
from deadreckon.core.placement.rule import Refusal
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.quantity import format_quantity

_NODES_TRIED = 32
_NEW_NODE_WEIGHT = 90
_WAIT_WEIGHT = 10
_NEW = "a new node"


class Remedies:
    def __init__(self, state: State, pod: PodInfo) -> None:
        self._state, self._ledger = state, state.ledger
        self._pod = pod
        self._scene = state.placer.scene(pod.profile)
        self._rejections = [rejection for group in state.placer.rejections(pod.profile) for rejection in group]

    def find(self) -> list[Json]:
        """The smallest first."""
        ledger, profile = self._ledger, self._pod.profile
        if (usable := self._state.placer.allowed(profile)) is None:
            return []
        allowed = self._nearest(usable)
        anywhere, large_enough = self._nearest(ledger.grid.present), self._nearest(ledger.could_hold(profile))
        searches: dict[str, Iterator[Remedy | None]] = {
            "pod": map(self._change_pod, anywhere),
            "cluster": map(self._change_cluster, large_enough),
            "new node": map(self._add_node, dict.fromkeys(allowed[:4] + large_enough[:4] + anywhere[:4])),
        }
        # Every draft comes before the first trial of a new node, which may resize the arrays that drafts read.
        drafts = {kind: sorted(filter(None, search), key=self._size) for kind, search in searches.items()}
        found = [(remedy, kind) for kind, each in drafts.items() if (remedy := next(filter(self._works, each), None))]
        found.sort(key=lambda pair: (pair[0].is_last_resort, pair[0].weight))
        if found and found[0][0].is_last_resort:
            return []
        return [{"change": kind, "node": remedy.node["name"], "steps": remedy.steps} for remedy, kind in found]

    def _size(self, remedy: Remedy) -> tuple[bool, int, int]:
        """Last resorts last; its weight; then what the removed pods hold, in thousandths of what this one needs."""
        held, needs = [dict(self._ledger.loads[owner][0].needs) for owner in remedy.removed], self._pod.profile.needs
        share = sum(1000 * each.get(name, 0) // amount for each in held for name, amount in needs)
        return remedy.is_last_resort, remedy.weight, share

    def _nearest(self, among: Mask) -> list[str]:
        """By the rules that they fail, then by how much of its requests they lack."""
        ledger, grid = self._ledger, self._ledger.grid
        distance = np.zeros(grid.size, np.int64)
        for _, _, obstacle in self._rejections:
            if not obstacle.resource:
                distance += obstacle.nodes * STEP
        for resource, amount in self._pod.profile.needs:
            distance += -(-np.maximum(amount - ledger.free()[ledger.row(resource)], 0) * 100 // amount)
        order = np.lexsort((grid.name_order(), distance))
        return [grid.names[slot] for slot in order[among[order]][:_NODES_TRIED].tolist()]

    def _against(self, node: str) -> Iterator[Rejection]:
        return (each for each in self._rejections if each.obstacle.nodes[self._ledger.grid.slots[node]])

    def _draft(self, node: str) -> Remedy:
        original = self._state.nodes[node]
        return Remedy(deepcopy(self._pod.fact), deepcopy(original), original, self._works)

    def _works(self, remedy: Remedy) -> bool:
        state, name = self._state, remedy.node["name"]
        with state.ledger.trial(without=remedy.removed) as trial:
            if remedy.node != remedy.original:
                trial.put_node(remedy.node)
            for (kind, key), fact in remedy.objects.items():
                trial.add_object(kind, key, fact)
            for profile in remedy.residents:
                trial.charge(ChargeOwner(), profile, name)
            for reason in list(state.ledger.closed.get(name, ())) if remedy.reopened else ():
                trial.set_closed(name, reason, False)
            return state.placer.fits(state.pods.profiles.of(deepcopy(remedy.pod)), name)

    def _change_pod(self, node: str) -> Remedy | None:
        remedy, scene = self._draft(node), self._scene
        relaxed = (
            rule.relax_pod(constraint, obstacle, scene, remedy) for rule, constraint, obstacle in self._against(node)
        )
        return remedy if all(relaxed) and all(step(remedy) for step in remedy.last_steps) else None

    def _change_cluster(self, node: str) -> Remedy | None:
        remedy = self._draft(node)
        for rule, constraint, obstacle in self._against(node):
            if not rule.relax_cluster(constraint, obstacle, self._scene, remedy):
                return None
        remedy.removed = list(dict.fromkeys(remedy.removed))
        if not all(map(_can_leave, remedy.removed)):
            return None
        self._free_space(remedy, node)
        removed = [owner.full_name for owner in remedy.removed if not _is_leaving(owner)]
        if leaving := len(remedy.removed) - len(removed):
            remedy.step(f"wait for {words.counted(leaving, 'terminating pod')} to go", _WAIT_WEIGHT)
        if removed:
            marked = [owner.full_name for owner in remedy.removed if _is_marked(owner)]
            caveat = f" (marked against disruption: {words.listed(marked, most=3)})" if marked else ""
            remedy.step(f"remove or move {words.listed(removed, most=8)}{caveat}", SMALL_STEP * len(removed))
        return remedy if all(step(remedy) for step in remedy.last_steps) else None

    def _free_space(self, remedy: Remedy, node: str) -> None:
        """Until nothing is lacking, take a terminating pod, or else the smallest of those that cover most of it."""
        ledger = self._ledger
        loads = {owner: dict(profile.needs) for owner, profile in ledger.usage(node).loads.items()}
        lacking = {resource: amount - ledger.free_on(node, resource) for resource, amount in self._pod.profile.needs}
        for owner in remedy.removed:
            lacking = _less(lacking, loads.pop(owner, {}))
        loads = {owner: needs for owner, needs in loads.items() if _can_leave(owner)}

        def merit(owner: ChargeOwner) -> tuple[bool, int, int, str]:
            shares = [1000 * loads[owner].get(resource, 0) // amount for resource, amount in lacking.items()]
            covered = sum(min(share, 1000) for share in shares)
            return not (covered and _is_leaving(owner)), -covered, sum(shares), owner.full_name

        while loads and (lacking := _less(lacking, {})):
            remedy.removed.append(min(loads, key=merit))
            lacking = _less(lacking, loads.pop(remedy.removed[-1]))

    def _add_node(self, like: str) -> Remedy:
        remedy, constraints = self._draft(like), self._state.placer.node_constraints(self._pod.profile)
        assert not isinstance(constraints, Refusal)
        node = remedy.node
        node["name"] = node["labels"][names.HOSTNAME] = _NEW
        differences = [text for rule, constraint in constraints for text in rule.equip_new_node(constraint, remedy)]
        # A node of another sort is a larger change than a bigger one of a sort that the pod may use.
        weight = _NEW_NODE_WEIGHT + SMALL_STEP * len(differences)
        loads = self._ledger.usage(like).loads.values()
        remedy.residents = [profile for profile in loads if profile.resident and not profile.terminating]
        for resource, amount in self._pod.profile.needs:
            taken = sum(dict(profile.needs).get(resource, 0) for profile in remedy.residents)
            if resource != VM_SLOT and node["allocatable"].get(resource, 0) < amount + taken:
                node["allocatable"][resource] = amount + taken
                differences += [] if resource == PODS else [_size_of_node(resource, amount, taken)]
        but = f", but with {' and '.join(differences)}" if differences else ""
        remedy.step(f"add a node like {like}{but}", weight + len(differences))
        return remedy


def _is_marked(owner: ChargeOwner) -> bool:
    if not isinstance(owner, PodInfo) or owner.terminating:
        return False
    return "protected" in owner.fact or "forbiddenBy" in owner.fact.get("disruption", ())


def _is_leaving(owner: ChargeOwner) -> bool:
    return isinstance(owner, PodInfo) and owner.terminating


def _can_leave(owner: ChargeOwner) -> bool:
    """A daemon would come back, and space that is only kept has no pod to remove."""
    return isinstance(owner, PodInfo) and (owner.terminating or not owner.resident)


def _size_of_node(resource: str, wanted: int, for_daemons: int) -> str:
    size = f"{resource} {format_quantity(resource, wanted + for_daemons)}"
    return f"{size} ({format_quantity(resource, for_daemons)} for daemons)" if for_daemons else size


def _less(lacking: dict[str, int], freed: dict[str, int]) -> dict[str, int]:
    return {resource: rest for resource, amount in lacking.items() if (rest := amount - freed.get(resource, 0)) > 0}

"""Finds space for the part of `minResources` that has no pods yet. Their shapes are unknown, so it is divisible."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from deadreckon.core.concerns.gangs.domains import free_for
from deadreckon.core.inventory.grid import Mask
from deadreckon.core.inventory.ledger import OPEN
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State
from deadreckon.schemas.kinds.node import NodeFact

# node: amounts
ByNode = dict[str, dict[str, int]]


class SpareSpace(NamedTuple):
    nodes: ByNode
    lacking: dict[str, int]


@dataclass(frozen=True)
class _Offers:
    """A column of the grid: the nodes that have this resource and are in service."""

    resource: str

    def __call__(self, node: NodeFact) -> bool | None:
        return bool(node["allocatable"].get(self.resource) and not node["unschedulable"]) or None


def add_to(nodes: ByNode, node: str, amounts: Iterable[tuple[str, int]]) -> None:
    for resource, amount in amounts:
        if amount:
            there = nodes.setdefault(node, {})
            there[resource] = there.get(resource, 0) + amount


def usable_nodes(state: State, profiles: Sequence[Profile], wanted: Iterable[str], within: Mask | None) -> list[Mask]:
    """Those that a member may use. Then, for a resource that none of those has, such as GPUs, those that have it."""
    ledger = state.ledger
    is_open = ledger.grid.present & (ledger.free()[ledger.row(OPEN)] > 0) & (True if within is None else within)
    own = np.zeros_like(is_open)
    for allowed in map(state.placer.allowed, profiles):
        own |= False if allowed is None else allowed & is_open
    others = np.zeros_like(is_open)
    for resource in wanted:
        has = ledger.grid.column(_Offers(resource)).ids > 0 if "/" in resource else own
        others |= False if (has & own).any() else has & is_open
    return [own, others & ~own]


def find_spare(state: State, profiles: Sequence[Profile], wanted: Mapping[str, int], within: Mask | None) -> SpareSpace:
    """First in the proportions that are asked for, on as few nodes as can be; then each resource where it is free."""
    found = SpareSpace({}, dict(wanted))
    if not (wanted and state.nodes):
        return found
    grid, left = state.ledger.grid, found.lacking
    free = {resource: free_for(state, profiles[0], resource).copy() for resource in wanted}
    own, others = usable_nodes(state, profiles, wanted, within)

    def take(slot: int, amounts: dict[str, int]) -> None:
        add_to(found.nodes, grid.names[slot], amounts.items())
        for resource, amount in amounts.items():
            free[resource][slot] -= amount
            left[resource] -= amount

    shares = np.minimum.reduce([np.minimum(free[each], amount) * 1000 // amount for each, amount in wanted.items()])
    usable = np.flatnonzero(own | others)
    order = usable[np.lexsort((grid.name_order()[usable], -shares[usable]))]
    for slot in order[np.logical_and.reduce([free[each][order] > 0 for each in wanted])].tolist():
        if not all(left.values()):
            break
        share = min(Fraction(min(int(free[each][slot]), amount), amount) for each, amount in left.items())
        take(slot, {each: int(share * amount) for each, amount in left.items()})
    for resource in sorted(left):
        for slot in order[free[resource][order] > 0].tolist():
            if not left[resource]:
                break
            take(slot, {resource: min(int(free[resource][slot]), left[resource])})
    return SpareSpace(found.nodes, {resource: amount for resource, amount in left.items() if amount})

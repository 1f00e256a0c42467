"""Which nodes are tried together with one that is to be replaced."""

import heapq
from collections.abc import Callable, Iterable

from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.inventory.profile import VM_SLOT
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names

_SET_SIZES = (2, 3, 5, 8, 16)
_MOST_PODS = 300
_MOST_CONSIDERED = 32


def sets_with(state: State, pool_nodes: PoolNodes, lead: str, is_free: Callable[[str], bool]) -> list[list[str]]:
    """The node alone, with the idlest of its pool, and with those most like it. Smaller sets come first."""
    ledger, pool = state.ledger, pool_nodes.pool_of[lead]
    zone, price = state.nodes[lead]["labels"].get(names.ZONE), pool_nodes.price(lead)

    def pods_on(name: str) -> int:
        return ledger.usage(name).requested.get(VM_SLOT, 0)

    def use(name: str) -> tuple[int, str]:
        has, taken = state.nodes[name]["allocatable"], ledger.usage(name).requested
        cpu = 1000 * taken.get("cpu", 0) // (has.get("cpu") or 1)
        return cpu + 1000 * taken.get("memory", 0) // (has.get("memory") or 1), name

    def distance(name: str) -> tuple[bool, int, bool, str]:
        # Names wrap around, so that equal nodes do not all choose the same partners.
        return (
            state.nodes[name]["labels"].get(names.ZONE) != zone,
            abs(pool_nodes.price(name) - price),
            name < lead,
            name,
        )

    def gathered(ranked: Iterable[str]) -> list[str]:
        found, pods = [lead], pods_on(lead)
        for name in ranked:
            if len(found) < _SET_SIZES[-1] and pods_on(name) <= _MOST_PODS - pods and is_free(name):
                found.append(name)
                pods += pods_on(name)
        return found

    in_pool = (name for name, each in pool_nodes.pool_of.items() if each == pool and name != lead)
    others = [name for name in in_pool if pods_on(name) and name not in ledger.closed]
    families = [gathered(heapq.nsmallest(_MOST_CONSIDERED, others, key=key)) for key in (use, distance)]
    sets = {frozenset(family[:size]): family[:size] for size in (1, *_SET_SIZES) for family in families}
    return list(sets.values())

"""Which nodes are tried together with one that is to be replaced."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable

from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.inventory.profile import VM_SLOT, Profile
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names

_SET_SIZES = (2, 3, 5, 8, 16)
# It bounds the time of one appraisal. A pod weighs 1, or more if rules tie it to others. Each kind of pod adds to that.
_MOST_WEIGHT = 400
_ENTANGLED_WEIGHT = 4
_KIND_WEIGHT = 2
_MOST_CONSIDERED = 32


def sets_with(state: State, pool_nodes: PoolNodes, lead: str, is_free: Callable[[str], bool]) -> list[list[str]]:
    """The node alone, with the idlest of its pool, and with those most like it. Smaller sets come first.

    None is dearer than `lead`, so that a large node is not priced again for each small one.
    """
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

    def kinds_on(name: str) -> Counter[Profile]:
        return Counter(pod.profile for pod in state.pods.on(name) if pod.is_movable)

    def weight(kinds: Counter[Profile]) -> int:
        is_entangled = state.placer.rules.is_entangled
        return sum(_KIND_WEIGHT + n * (_ENTANGLED_WEIGHT if is_entangled(kind) else 1) for kind, n in kinds.items())

    def gathered(ranked: Iterable[str]) -> list[str]:
        found, kinds = [lead], kinds_on(lead)
        for name in ranked:
            if len(found) < _SET_SIZES[-1] and weight(more := kinds + kinds_on(name)) <= _MOST_WEIGHT and is_free(name):
                found, kinds = [*found, name], more
        return found

    in_pool = (name for name, each in pool_nodes.pool_of.items() if each == pool and name != lead)
    others = [
        name for name in in_pool if pods_on(name) and name not in ledger.closed and pool_nodes.price(name) <= price
    ]
    families = [gathered(heapq.nsmallest(_MOST_CONSIDERED, others, key=key)) for key in (use, distance)]
    sets = {frozenset(family[:size]): family[:size] for size in (1, *_SET_SIZES) for family in families}
    return list(sets.values())

"""Replicas that state no spread of their own avoid the zones that have many of them, as well as the nodes.

kube-scheduler's default weighs a replica on the node by ln(nodes + 2), and one in the zone by ln(zones + 2). That is
about three to one for a hundred nodes in three zones.
"""

import numpy as np

from deadreckon.core.inventory.grid import Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.ranking import MOST_REPLICAS, PREFERENCE_UNIT, REPLICA_UNIT, with_crowding

ON_NODE = 3
# Up to this many are looked at one by one, which is quicker than ranking every node anew.
_FEW_ZONES = 16


def in_zone(ledger: Ledger, replicas: Query, weight: int = 1) -> Numbers:
    """For each node, the replicas in its zone."""
    return np.array([weight * count for count in ledger.census.per_zone(replicas)], np.int64).take(
        ledger.grid.zones().ids
    )


def spread_ranks(ledger: Ledger, ranks: Numbers, on_node: Numbers, replicas: Query, weight: int) -> Numbers:
    crowding = in_zone(ledger, replicas, weight) + ON_NODE * on_node
    # The rank has room only for how far a node is behind the least crowded of the most preferred.
    crowding -= crowding[ranks >= _least_as_preferred(ranks.item(ranks.argmax()))].min()
    return with_crowding(ranks, np.maximum(crowding, 0))


def best_slot(ledger: Ledger, ranks: Numbers, on_node: Numbers, replicas: Query, weight: int) -> int:
    """The `argmax` of `spread_ranks`. Replicas on a node only lower its rank, so a winner without any stays it."""
    zones, counts, slot = ledger.grid.zones(), ledger.census.per_zone(replicas), int(ranks.argmax())
    if (top := ranks.item(slot)) < 0:
        return slot
    if zones.count <= _FEW_ZONES:
        fewest = counts[zones.of_slot[slot]]
        if fewest > min(counts):
            enough, ahead = _least_as_preferred(top), fewest
            for zone, count in enumerate(counts):
                if count < ahead and count <= fewest:
                    slots = zones.slots[zone]
                    rank = ranks.item(found := slots.item(ranks.take(slots).argmax()))
                    if rank >= enough and (count < fewest or rank > top):
                        fewest, top, slot = count, rank, found
        if not on_node.item(slot):
            return slot
    if ON_NODE * on_node.item(on_node.argmax()) + weight * max(counts) <= MOST_REPLICAS:
        # The rank has room for all of it.
        lowered = ranks - in_zone(ledger, replicas, weight * REPLICA_UNIT)
        lowered -= on_node * (ON_NODE * REPLICA_UNIT)
        return int(lowered.argmax())
    return int(spread_ranks(ledger, ranks, on_node, replicas, weight).argmax())


def _least_as_preferred(rank: int) -> int:
    return rank - rank % PREFERENCE_UNIT


def kept_in_zone(ledger: Ledger, ranks: Numbers, replicas: Query, home: str, best: int) -> int:
    """For a drain: a node of the pod's own zone, if the `best` would put it in another that has replicas.

    That node must meet its preferences as well, and hold more than the one it leaves, or the move would gather nothing.
    """
    grid, zones = ledger.grid, ledger.grid.zones()
    own, other = zones.of_slot[grid.slots[home]], zones.of_slot[best]
    if own == other:
        return best
    near: int = zones.slots[own].item(ranks.take(zones.slots[own]).argmax())
    if ranks[near] < _least_as_preferred(ranks.item(best)):
        return best
    there, here = (ledger.usage(node).requested.get("cpu", 0) for node in (grid.names[near], home))
    # Counted last, since a pass meets more workloads than the census keeps counts of.
    return near if there > here and ledger.census.per_zone(replicas)[other] else best

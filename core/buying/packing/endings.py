"""The last one or two nodes of a plan, where the best value for money is not the lowest price."""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.plans import NodeRun, Runs, cheapest_holder
from deadreckon.core.buying.packing.tables import HUGE, Ints, PackTables

_MOST_CHECKED = 4
_MOST_CELLS = 200_000


def two_node_ending(
    tables: PackTables, wanted: Ints, left: Ints, offers: Ints, patterns: Ints, meter: Meter
) -> Sliced[Runs | None]:
    """The cheapest pair of one of these patterns and a node for all that it leaves."""
    rests = wanted - patterns
    rows = np.flatnonzero((rests <= tables.largest).all(axis=1) & patterns.any(axis=1) & rests.any(axis=1))
    yield from meter.spend(8, 4 * rests.size)
    if not len(rows):
        return None
    # Those that leave the least, so that the table below stays small.
    rows = rows[np.argsort(rests[rows].sum(axis=1), kind="stable")[: max(_MOST_CELLS // len(tables.prices), 1)]]
    holds = np.ones((len(rows), len(tables.prices)), np.bool_)
    resources = len(tables.units)
    for capacity, load in zip(
        tables.capacities.T[:resources], (rests[rows] @ tables.needs[:, :resources]).T, strict=True
    ):
        holds &= capacity >= load[:, None]
    # By resources alone, so the best few are checked against the other rules.
    hopes = np.where(holds.any(axis=1), tables.prices[offers[rows]] + tables.prices[holds.argmax(axis=1)], HUGE)
    yield from meter.spend(20, holds.size * (1 + resources))
    best, best_price = None, HUGE
    for index in np.argsort(hopes, kind="stable")[:_MOST_CHECKED]:
        if hopes[index] >= best_price:
            break
        row, first = rows[index], int(offers[rows[index]])
        second = cheapest_holder(tables, rests[row], left - tables.uses[first])
        if second is not None and tables.prices[first] + tables.prices[second] < best_price:
            best = [NodeRun(first, patterns[row].copy(), 1), NodeRun(second, rests[row].copy(), 1)]
            best_price = int(tables.prices[first] + tables.prices[second])
        yield from meter.spend(20, tables.most.size)
    return best

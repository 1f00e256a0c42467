"""Plans for when the cheapest nodes would overrun a limit."""

import numpy as np

from deadreckon.core.buying.packing.greedy import build
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.plans import NodeRun, Runs, cheapest_holder, limits_left, placed, rank
from deadreckon.core.buying.packing.tables import Tables
from deadreckon.core.buying.packing.values import TOP_COST, costs_of, first_values

# So heavy that the price only breaks ties.
LIMITS_FIRST = 1 << 24


def within_limits(tables: Tables, plan: Runs, meter: Meter) -> Sliced[Runs]:
    """The best of `plan`, which leaves pods out, and of plans that count the limits as a cost."""
    plans = [plan]
    costs = costs_of(tables, LIMITS_FIRST)
    # By size, to place all pods; then all alike, to place the most.
    for values in (first_values(tables, costs), np.full_like(tables.counts, TOP_COST)):
        plan = yield from build(tables, tables.counts, tables.left, costs, values, meter, by_tier=True)
        plans.append((yield from retype(tables, plan, meter)))
        if (placed(tables, plan) == tables.counts).all():
            break
    return min(plans, key=lambda each: rank(tables, each))


def retype(tables: Tables, plan: Runs, meter: Meter) -> Sliced[Runs]:
    """Give each node the cheapest offer that holds its pods within the limits."""
    left = limits_left(tables, plan)
    result = []
    for run in plan:
        left = left + tables.uses[run.offer] * run.copies
        offer = cheapest_holder(tables, run.pods, left // run.copies)
        assert offer is not None
        left = left - tables.uses[offer] * run.copies
        result.append(NodeRun(offer, run.pods, run.copies))
        yield from meter.spend(25, tables.most.size)
    return result

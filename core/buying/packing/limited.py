"""Plans for when the cheapest nodes would overrun a limit."""

import numpy as np

from deadreckon.core.buying.packing.greedy import build
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.patterns import fill
from deadreckon.core.buying.packing.plans import NodeRun, Runs, best_of, copies_within, left_out, limits_left, retype
from deadreckon.core.buying.packing.tables import PackTables
from deadreckon.core.buying.packing.values import LIMITS_FIRST, TOP_COST, costs_of, first_values


def within_limits(tables: PackTables, plan: Runs, meter: Meter) -> Sliced[Runs]:
    """The best of `plan`, which leaves pods out, and of plans that count the limits as a cost."""
    costs = costs_of(tables, LIMITS_FIRST)
    by_size = yield from first_values(tables, costs, meter)
    # By size, to place all pods; then all alike, to place the most.
    for values in (by_size, np.full_like(tables.counts, TOP_COST)):
        other = yield from build(tables, tables.counts, tables.left, costs, values, meter, by_tier=True)
        plan = best_of(tables, plan, (yield from finish(tables, other, meter)))
        if not left_out(tables, plan).any():
            return plan
    # A tier that buys for itself alone may leave too little for the next. So pack the first tier that is short
    # together with those above it.
    short_tier = tables.tiers[left_out(tables, plan) > 0].min()
    if tables.tiers.any():
        wanted = tables.counts * (tables.tiers <= short_tier)
        other = yield from build(tables, wanted, tables.left, costs, by_size, meter)
        plan = best_of(tables, plan, (yield from finish(tables, other, meter)))
    return plan


def trim(tables: PackTables, plan: Runs) -> Runs:
    """Without the nodes that overrun a limit."""
    left, result = tables.left, []
    for run in plan:
        if copies := copies_within(left, tables.uses[run.offer], run.copies):
            result.append(run._replace(copies=copies))
            left = left - tables.uses[run.offer] * copies
    return result


def finish(tables: PackTables, plan: Runs, meter: Meter) -> Sliced[Runs]:
    """Give each node its cheapest offer. Then put pods that are left out in free space, or on further nodes."""
    plan = yield from retype(tables, plan, limits_left(tables, plan), meter)
    wanted = left_out(tables, plan)
    if not wanted.any():
        return plan
    values = np.full_like(wanted, TOP_COST)
    result: Runs = []
    for offer, pods, copies in plan:
        while copies and wanted.any():
            filled = yield from fill(
                tables, np.array([offer]), wanted + pods, values, meter, by_tier=True, start=pods[None]
            )
            added = filled[0] - pods
            alike = copies_within(wanted, added, copies)
            result.append(NodeRun(offer, filled[0], alike))
            wanted, copies = wanted - added * alike, copies - alike
        if copies:
            result.append(NodeRun(offer, pods, copies))
    costs, left = costs_of(tables, LIMITS_FIRST), limits_left(tables, result)
    return result + (yield from build(tables, wanted, left, costs, values, meter, by_tier=True))

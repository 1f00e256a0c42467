"""Turns the relaxation into whole nodes, a few at a time, solving it again for the pods that are left."""

import numpy as np

from deadreckon.core.buying.packing.endings import two_node_ending
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.plans import NodeRun, Runs, best_of, cheapest_holder, copies_within
from deadreckon.core.buying.packing.relaxation import NODE, Relaxation
from deadreckon.core.buying.packing.tables import PackTables

# Patterns that may be bought between two solutions.
_MOST_AT_ONCE = 64


def round_off(tables: PackTables, relaxation: Relaxation, until: int, meter: Meter) -> Sliced[Runs]:
    """Buys at the pace that ends when the meter reads `until`. The plan may overrun the limits."""
    plan: Runs = []
    wholes: list[Runs] = []
    began, first_cost = meter.spent, relaxation.cost()
    while (wanted := relaxation.wanted).any():
        yield from relaxation.improve()
        offers, patterns = relaxation.offers, relaxation.patterns
        if (holder := cheapest_holder(tables, wanted, tables.left)) is not None:
            wholes.append([*plan, NodeRun(holder, wanted, 1)])
        if ending := (yield from two_node_ending(tables, wanted, tables.left, offers, patterns, meter)):
            wholes.append([*plan, *ending])
        behind = relaxation.cost() - first_cost * (until - meter.spent) // max(until - began, 1)
        for row in np.argsort(-relaxation.spending(), kind="stable")[:_MOST_AT_ONCE]:
            offer, pods = int(offers[row]), patterns[row]
            cost = int(relaxation.costs[offer])
            if behind < cost // 2 and meter.spent < until:
                break
            copies = copies_within(relaxation.wanted, pods, max(int(relaxation.amounts[row]) // NODE - 1, 1))
            if copies and pods.any():
                plan.append(NodeRun(offer, pods.copy(), copies))
                relaxation.take(row, pods, copies)
                behind -= cost * copies
            yield from meter.spend(12)
            if behind <= 0:
                break
    return best_of(tables, *wholes, plan)

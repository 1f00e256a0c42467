"""Builds a plan node by node, each time buying the node whose pods are worth most for its cost."""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.patterns import fill
from deadreckon.core.buying.packing.plans import NodeRun, Runs, cheapest_holder, copies_within, rank
from deadreckon.core.buying.packing.tables import Ints, Tables


def build(
    tables: Tables, wanted: Ints, left: Ints, costs: Ints, values: Ints, meter: Meter, *, by_tier: bool = False
) -> Sliced[Runs]:
    """Nodes for the `wanted` pods, or for as many as the limits `left` allow."""
    plan: Runs = []
    # At each point, one node for all the rest may be cheaper than what follows.
    endings: list[Runs] = []
    while wanted.any():
        offers = np.flatnonzero((tables.uses <= left).all(axis=1) & tables.most[:, wanted > 0].any(axis=1))
        if not len(offers):
            break
        holder = cheapest_holder(tables, wanted, left)
        if holder is not None:
            endings.append([*plan, NodeRun(holder, wanted, 1)])
            offers = offers[tables.prices[offers] < tables.prices[holder]]
            if not len(offers):
                break
        patterns = yield from fill(tables, offers, wanted, values, meter, by_tier=by_tier)
        row = _best_first(tables, patterns, costs[offers], values, by_tier)[0]
        offer, pods = int(offers[row]), patterns[row].copy()
        copies = copies_within(left, tables.uses[offer], copies_within(wanted, pods, int(wanted.max())))
        # The last copy is chosen again, since another ending may be cheaper.
        copies = max(copies - 1, 1)
        plan.append(NodeRun(offer, pods, copies))
        wanted, left = wanted - pods * copies, left - tables.uses[offer] * copies
        yield from meter.spend(40, 4 * tables.most.size)
    return min([*endings, plan], key=lambda each: rank(tables, each)) if endings else plan


def _best_first(tables: Tables, patterns: Ints, costs: Ints, values: Ints, by_tier: bool) -> Ints:
    worth = patterns @ values
    keys = [-worth, -((worth << 16) // costs)]
    if by_tier:
        top = tables.tiers == tables.tiers[patterns.any(axis=0)].min()
        keys.append(-(((patterns @ (values * top)) << 16) // costs))
    return np.lexsort(keys)

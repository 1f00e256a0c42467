"""Plans, and how they compare."""

from typing import NamedTuple

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.tables import Ints, PackTables


class NodeRun(NamedTuple):
    """So many nodes of one offer that hold the same pods."""

    offer: int
    # By demand.
    pods: Ints
    copies: int


Runs = list[NodeRun]


def placed(tables: PackTables, plan: Runs) -> Ints:
    return sum((run.pods * run.copies for run in plan), np.zeros_like(tables.counts))


def left_out(tables: PackTables, plan: Runs) -> Ints:
    return tables.counts - placed(tables, plan)


def limits_left(tables: PackTables, plan: Runs) -> Ints:
    return tables.left - sum((tables.uses[run.offer] * run.copies for run in plan), np.zeros_like(tables.left))


def price_of(tables: PackTables, plan: Runs) -> int:
    return sum(int(tables.prices[run.offer]) * run.copies for run in plan)


def rank(tables: PackTables, plan: Runs) -> tuple[list[int], int, int]:
    """Lower is better: more pods of each tier in turn, then a lower price, then fewer nodes."""
    by_tier = np.zeros(int(tables.tiers.max()) + 1, np.int64)
    np.subtract.at(by_tier, tables.tiers, placed(tables, plan))
    return by_tier.tolist(), price_of(tables, plan), sum(run.copies for run in plan)


def best_of(tables: PackTables, *plans: Runs) -> Runs:
    return min(plans, key=lambda plan: rank(tables, plan))


def copies_within(amounts: Ints, each: Ints, most: int) -> int:
    """How many times `each` can be taken from `amounts`."""
    taken = each > 0
    return int((amounts[taken] // each[taken]).min(initial=most))


def cheapest_holder(tables: PackTables, pods: Ints, left: Ints) -> int | None:
    """The cheapest offer within the limits of which one node holds all of these pods."""
    present = np.flatnonzero(pods)
    if (pods > tables.largest).any() or tables.conflicts[present][:, present].any():
        return None
    # Each term is at most a capacity, since the pods of each demand fit by themselves.
    load = pods @ tables.needs
    offers = np.flatnonzero((tables.capacities >= load).all(axis=1) & (tables.uses <= left).all(axis=1))
    offers = offers[(tables.most[offers[:, None], present] >= pods[present]).all(axis=1)]
    return int(offers[0]) if len(offers) else None


def retype(tables: PackTables, plan: Runs, left: Ints, meter: Meter) -> Sliced[Runs]:
    """Give each node the cheapest offer that holds its pods. `left` is what the plan leaves of the limits."""
    result = []
    for run in plan:
        left = left + tables.uses[run.offer] * run.copies
        offer = cheapest_holder(tables, run.pods, left // run.copies)
        assert offer is not None
        left = left - tables.uses[offer] * run.copies
        result.append(run._replace(offer=offer))
        yield from meter.spend(25, tables.most.size // 4)
    return result

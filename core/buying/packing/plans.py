"""Plans, and how they compare."""

from typing import NamedTuple

import numpy as np

from deadreckon.core.buying.packing.tables import Ints, Tables


class NodeRun(NamedTuple):
    """So many nodes of one offer that hold the same pods."""

    offer: int
    # By demand.
    pods: Ints
    copies: int


Runs = list[NodeRun]


def placed(tables: Tables, plan: Runs) -> Ints:
    return sum((run.pods * run.copies for run in plan), np.zeros_like(tables.counts))


def limits_left(tables: Tables, plan: Runs) -> Ints:
    return tables.left - sum((tables.uses[run.offer] * run.copies for run in plan), np.zeros_like(tables.left))


def price_of(tables: Tables, plan: Runs) -> int:
    return sum(int(tables.prices[run.offer]) * run.copies for run in plan)


def rank(tables: Tables, plan: Runs) -> tuple[list[int], int, int]:
    """Lower is better: more pods of each tier in turn, then a lower price, then fewer nodes."""
    by_tier = np.zeros(int(tables.tiers.max()) + 1, np.int64)
    np.subtract.at(by_tier, tables.tiers, placed(tables, plan))
    return by_tier.tolist(), price_of(tables, plan), sum(run.copies for run in plan)


def copies_within(amounts: Ints, each: Ints, most: int) -> int:
    """How many times `each` can be taken from `amounts`."""
    taken = each > 0
    return int((amounts[taken] // each[taken]).min(initial=most))


def cheapest_holder(tables: Tables, pods: Ints, left: Ints) -> int | None:
    """The cheapest offer within the limits of which one node holds all of these pods."""
    present = np.flatnonzero(pods)
    offers = np.flatnonzero((tables.most[:, present] >= pods[present]).all(axis=1))
    if not len(offers) or tables.conflicts[present][:, present].any():
        return None
    # Each term is at most a capacity, since the pods of each demand fit by themselves.
    load = pods @ tables.needs
    offers = offers[(tables.capacities[offers] >= load).all(axis=1) & (tables.uses[offers] <= left).all(axis=1)]
    return int(offers[0]) if len(offers) else None

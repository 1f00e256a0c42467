"""What a node costs and what a pod is worth, on a scale where products stay within 64 bits."""

import numpy as np

from deadreckon.core.buying.packing.tables import HUGE, Ints, Tables

TOP_COST = 1 << 30
# Every node costs a little, so that fewer nodes win among equal prices.
_NODE_COST = 1 << 8


def costs_of(tables: Tables, limit_weight: int = 0) -> Ints:
    """By offer: its price, plus `limit_weight` sixteenths of as much for its share of the limits."""
    costs = _scaled(tables.prices.tolist())
    if limit_weight:
        shares = (tables.uses.astype(object) * TOP_COST // np.maximum(tables.left, 1).astype(object)).sum(axis=1)
        costs = _scaled((16 * costs + limit_weight * _scaled(shares.tolist())).tolist())
    return costs + _NODE_COST if costs.any() else costs + TOP_COST


def _scaled(amounts: list[int]) -> Ints:
    top = max(*amounts, 1)
    return np.array([amount * TOP_COST // top for amount in amounts], np.int64)


def first_values(tables: Tables, costs: Ints) -> Ints:
    """By demand: the least that a pod's largest share of a node costs."""
    shares = np.zeros_like(tables.most)
    for capacity, need in zip((tables.capacities // tables.units).T, (tables.needs // tables.units).T, strict=True):
        shares = np.maximum(shares, (need << 20) // (capacity[:, None] + 1))
    # A pod that a counter keeps from its like takes more of a node than its size says. Others may use the rest.
    alone = np.where(tables.most < tables.counts, (1 << 18) // np.maximum(tables.most, 1), 0)
    shares = np.minimum(np.maximum(shares, alone), 1 << 20)
    values = np.where(tables.most > 0, shares * costs[:, None] >> 20, HUGE).min(axis=0)
    return np.where(values == HUGE, 1, np.maximum(values, 1))

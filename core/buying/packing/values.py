"""What a node costs and what a pod is worth, on a scale where products stay within 64 bits."""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.tables import HUGE, Ints, PackTables

TOP_COST = 1 << 30
# Every node costs a little, so that fewer nodes win among equal prices.
_NODE_COST = 1 << 8
# A weight of the limits so heavy that the price only breaks ties.
LIMITS_FIRST = 1 << 24


def costs_of(tables: PackTables, limit_weight: int = 0) -> Ints:
    """By offer: its price, plus `limit_weight` sixteenths of as much for its share of the limits."""
    costs = _scaled(tables.prices.tolist())
    if limit_weight:
        shares = (tables.uses.astype(object) * TOP_COST // np.maximum(tables.left, 1).astype(object)).sum(axis=1)
        costs = _scaled((16 * costs + limit_weight * _scaled(shares.tolist())).tolist())
    return costs + _NODE_COST if costs.any() else costs + TOP_COST


def _scaled(amounts: list[int]) -> Ints:
    top = max(*amounts, 1)
    return np.array([amount * TOP_COST // top for amount in amounts], np.int64)


def first_values(tables: PackTables, costs: Ints, meter: Meter) -> Sliced[Ints]:
    """By demand: the least that a pod's largest share of a node costs."""
    shares = np.zeros_like(tables.most)
    for resource, unit in enumerate(tables.units):
        capacity, need = tables.capacities[:, resource] // unit, tables.needs[:, resource] // unit
        shares = np.maximum(shares, (need << 20) // (capacity[:, None] + 1))
        yield from meter.spend(8, 6 * shares.size)
    # A pod that a counter keeps from its like takes more of a node than its size says. Others may use the rest.
    alone = np.where(tables.most < tables.counts, (1 << 18) // np.maximum(tables.most, 1), 0)
    shares = np.minimum(np.maximum(shares, alone), 1 << 20)
    yield from meter.spend(10, 10 * shares.size)
    values = np.where(tables.most > 0, shares * costs[:, None] >> 20, HUGE).min(axis=0)
    return np.where(values == HUGE, 1, np.maximum(values, 1))


def price_floor(tables: PackTables) -> int:
    """A plan for all pods costs at least any pod's cheapest node, and any one resource at its best rate."""
    live = tables.counts > 0
    floor = int(tables.prices[(tables.most[:, live] > 0).argmax(axis=0)].max())
    prices, counts = tables.prices.tolist(), tables.counts.tolist()
    for resource in range(len(tables.units)):
        capacities, needs = tables.capacities[:, resource].tolist(), tables.needs[:, resource].tolist()
        total = sum(need * count for need, count in zip(needs, counts, strict=True))
        rates = (total * price // capacity for price, capacity in zip(prices, capacities, strict=True) if capacity)
        floor = max(floor, min(rates, default=0))
    return floor

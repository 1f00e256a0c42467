"""A problem as arrays, without the offers that no good plan would use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.schemas.pools.packing import PackProblem

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Above any amount, and safe to add two of.
HUGE = 1 << 61
# The largest capacity of each resource, in the coarse units that scores use.
COARSE = 1 << 20
_BLOCK = 48


@dataclass(slots=True)
class PackTables:
    # By offer, cheapest first. `origin` is its index in the problem.
    origin: Ints
    prices: Ints
    # By offer and resource. A counter above 1 that several demands share is one more column, after them.
    capacities: Ints
    # By offer and limit, and by limit.
    uses: Ints
    left: Ints
    # By demand. A demand that no offer can hold counts 0. Tier 0 is the highest priority.
    counts: Ints
    tiers: Ints
    # By demand and resource.
    needs: Ints
    # By demand and demand: they never share a node.
    conflicts: Flags
    # By offer and demand: how many fit on an empty node.
    most: Ints
    # By demand: the most on any node.
    largest: Ints
    # By resource, without the counters: the amount in one coarse unit.
    units: Ints


def tabulate(problem: PackProblem, meter: Meter) -> Sliced[PackTables]:
    demands, offers = problem.demands, len(problem.prices)
    counts = np.array([demand.count for demand in demands], np.int64)
    needs = np.array([demand.needs for demand in demands], np.int64)
    capacities = np.maximum(np.array(problem.capacities, np.int64), 0)
    resources = capacities.shape[1]
    yield from meter.spend(20 + offers // 5 + len(demands))
    conflicts, per_node, shared = _sharing_rules(problem, counts)
    if shared:
        needs = np.column_stack([needs, *(members for members, _ in shared)])
        capacities = np.column_stack([capacities, np.tile([most for _, most in shared], (offers, 1))])
    # Capacity beyond what all pods need is worth nothing. Without it, a small problem keeps few offers.
    totals = np.minimum(counts.astype(object) @ needs.astype(object), HUGE).astype(np.int64)
    capacities = np.minimum(capacities, totals)

    set_ids = sorted({demand.offer_set for demand in demands})
    in_set = np.zeros((offers, len(set_ids)), np.bool_)
    for column, set_id in enumerate(set_ids):
        in_set[problem.offer_sets[set_id], column] = True
        yield from meter.spend(2 + len(problem.offer_sets[set_id]) // 40)
    left = np.array([min(max(limit.left, 0), HUGE) for limit in problem.limits], np.int64)
    uses = np.array([limit.uses for limit in problem.limits], np.int64).reshape(len(left), offers).T
    prices = np.array(problem.prices, np.int64)
    usable = np.flatnonzero(in_set.any(axis=1) & (uses <= left).all(axis=1))
    # A limit that a node for every pod would not reach only keeps dominated offers alive.
    reachable = uses[usable].max(axis=0, initial=0) > left // max(int(counts.sum()), 1)
    uses, left = uses[:, reachable], left[reachable]
    by_price = usable[np.argsort(prices[usable], kind="stable")]
    kept = yield from _undominated(by_price, np.column_stack([capacities[:, :resources], -uses]), in_set, meter)

    capacities = capacities[kept]
    most = in_set[kept][:, np.searchsorted(set_ids, [demand.offer_set for demand in demands])] * per_node
    # The counters are in `per_node`.
    for capacity, need in zip(capacities.T[:resources], needs.T[:resources], strict=True):
        most = np.minimum(most, np.where(need > 0, capacity[:, None] // np.maximum(need, 1), HUGE))
        yield from meter.spend(5, 8 * most.size)
    useful = most.any(axis=1)
    kept, capacities, most = kept[useful], capacities[useful], most[useful]
    largest = most.max(axis=0, initial=0)
    placeable = largest > 0
    needs = needs * placeable[:, None]
    # A resource that every offer has enough of decides nothing. One stays, so that no array is empty.
    scarce = capacities.min(axis=0, initial=HUGE) < totals
    scarce[0] |= not scarce[:resources].any()
    capacities, needs = capacities[:, scarce], needs[:, scarce]
    priorities = sorted({-demand.priority for demand in demands})
    return PackTables(
        origin=kept,
        prices=prices[kept],
        capacities=capacities,
        uses=uses[kept],
        left=left,
        counts=counts * placeable,
        tiers=np.searchsorted(priorities, [-demand.priority for demand in demands]),
        needs=needs,
        conflicts=conflicts,
        most=most,
        largest=largest,
        units=capacities.max(axis=0, initial=0)[: scarce[:resources].sum()] // COARSE + 1,
    )


def _sharing_rules(problem: PackProblem, counts: Ints) -> tuple[Flags, Ints, list[tuple[Ints, int]]]:
    """Which demands conflict, the most of each on a node, and the counters which those two cannot express."""
    conflicts = np.zeros((len(counts), len(counts)), np.bool_)
    per_node = counts.copy()
    counted: dict[int, list[int]] = {}
    for index, demand in enumerate(problem.demands):
        if demand.avoids:
            conflicts[index, demand.avoids] = conflicts[demand.avoids, index] = True
        for counter in dict.fromkeys(demand.counters):
            counted.setdefault(counter, []).append(index)
    shared = []
    for counter, members in counted.items():
        most = max(problem.counters[counter], 0)
        per_node[members] = np.minimum(per_node[members], most)
        if most == 1:
            conflicts[np.ix_(members, members)] = True
        elif per_node[members].sum() > most:
            shared.append((np.bincount(members, minlength=len(counts)), most))
    np.fill_diagonal(conflicts, False)
    return conflicts, per_node, shared


def _undominated(by_price: Ints, merits: Ints, in_set: Flags, meter: Meter) -> Sliced[Ints]:
    """Drop each offer for which an earlier one has every merit as high, and is in all of its sets."""
    set_bits = np.packbits(in_set, axis=1).T
    columns = np.ascontiguousarray(merits.T)

    def dominates(these: Ints, those: Ints) -> Flags:
        result = np.ones((len(these), len(those)), np.bool_)
        for column in columns:
            result &= column[these, None] >= column[those]
        for bits in set_bits:
            result &= (~bits[these, None] & bits[those]) == 0
        return result

    kept = [by_price[:0]]
    rest = by_price
    width = len(columns) + len(set_bits)
    while len(rest):
        block, rest = rest[:_BLOCK], rest[_BLOCK:]
        block = block[~np.triu(dominates(block, block), 1).any(axis=0)]
        kept.append(block)
        rest = rest[~dominates(block, rest).any(axis=0)]
        yield from meter.spend(10 + 10 * width, 2 * len(block) * len(rest) * width)
    return np.concatenate(kept)

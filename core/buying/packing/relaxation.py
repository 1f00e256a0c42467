"""The linear relaxation: buy fractions of nodes, out of a changing stock of patterns.

This is column generation. The master problem is solved roughly, by multiplicative updates of an augmented
Lagrangian. Unlike the simplex method that works in fixed point, and it goes on from where it was when pods are taken
away.
"""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.noise import Noise
from deadreckon.core.buying.packing.patterns import fill
from deadreckon.core.buying.packing.plans import Runs
from deadreckon.core.buying.packing.tables import Ints, PackTables
from deadreckon.core.buying.packing.values import TOP_COST

# Shares are in fixed point. Amounts of nodes have more bits, so that a small one can still grow by a small share.
_BITS = 16
_ONE = 1 << _BITS
_NODE_BITS = 24
NODE = 1 << _NODE_BITS
# Neither may reach 0, from which it could not grow.
_LEAST_AMOUNT, _LEAST_VALUE = 256, 64

# For each round: patterns made from those in use, patterns made from empty nodes, and updates of the solution.
_VARIED, _FRESH, _UPDATES = 64, 12, 8
_FRESH_AT_FIRST = 400
# Old patterns that are kept, beyond one for each demand.
_SPARE = 50
# A shortage moves a value by its share over _VALUE_DAMPING for good, and by its share over _BID_DAMPING for one
# update. A pattern's amount grows by _GROWTH times its margin. The updates oscillate if that is twice _BID_DAMPING.
_VALUE_DAMPING, _BID_DAMPING, _GROWTH = 30, 8, 12


class Relaxation:
    def __init__(self, tables: PackTables, plan: Runs, costs: Ints, values: Ints, noise: Noise, meter: Meter) -> None:
        """For the pods of `plan`, whose nodes are the first patterns. Only the proportions of `values` matter."""
        self._tables, self._noise, self._meter = tables, noise, meter
        self.costs = costs
        copies = np.array([run.copies for run in plan], np.int64)
        # By pattern.
        self.offers = np.array([run.offer for run in plan], np.int64)
        self.patterns = np.array([run.pods for run in plan], np.int64)
        self.amounts = copies * NODE
        # By demand. The values are the dual solution.
        self.wanted = copies @ self.patterns
        scale = min((self.cost() << 10) // int(values @ self.wanted), 1 << 30)
        self.values = np.clip(values * scale >> 10, _LEAST_VALUE, TOP_COST)

    def spending(self) -> Ints:
        """By pattern: the cost of its amount."""
        return (self.amounts >> _NODE_BITS - 12) * self.costs[self.offers] >> 12

    def cost(self) -> int:
        return int(self.spending().sum())

    def take(self, row: int, pods: Ints, copies: int) -> None:
        """So many nodes of this pattern are bought."""
        self.wanted = self.wanted - pods * copies
        self.amounts[row] = max(self.amounts[row] - copies * NODE, _LEAST_AMOUNT)

    def improve(self, *, is_first: bool = False) -> Sliced[None]:
        self.patterns = np.minimum(self.patterns, self.wanted)
        offers, patterns = yield from self._new_patterns(is_first)
        yield from self._admit(offers, patterns)
        yield from self._balance()

    def _new_patterns(self, is_first: bool) -> Sliced[tuple[Ints, Ints]]:
        """Empty a part of some patterns in use and fill them again, and fill some empty nodes."""
        noise = self._noise
        fresh = np.flatnonzero(self._tables.most[:, self.wanted > 0].any(axis=1))
        most = _FRESH_AT_FIRST if is_first else _FRESH
        if len(fresh) > most:
            fresh = fresh[noise.below(len(fresh), most)]
        spending = self.spending()
        parents = noise.weighted(spending // (int(spending.max()) // _ONE + 1) + 1, _VARIED)
        kept = self.patterns[parents]
        is_untouched = noise.below(100, *kept.shape) < 30 + noise.below(70, _VARIED, 1)
        kept = np.where(is_untouched, kept, kept * noise.below(_ONE, *kept.shape) >> _BITS)
        offers = np.concatenate([self.offers[parents], fresh])
        start = np.concatenate([kept, np.zeros((len(fresh), len(self.wanted)), np.int64)])
        yield from self._meter.spend(60, 40 * kept.size + self._tables.most.size)
        patterns = yield from fill(
            self._tables, offers, self.wanted, self.values, self._meter, noise=noise, start=start
        )
        return offers, patterns

    def _admit(self, offers: Ints, patterns: Ints) -> Sliced[None]:
        """Add these with a small amount each, merge equal patterns, and drop the old ones that are least used."""
        old = len(self.offers)
        small = max(int(self.amounts.sum()) // (8 * len(offers)), _LEAST_AMOUNT)
        offers, patterns = np.concatenate([self.offers, offers]), np.concatenate([self.patterns, patterns])
        # A collision only loses a pattern.
        hashes = patterns @ self._noise.below(1 << 31, len(self.wanted)) + offers
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        amounts = np.zeros(len(firsts), np.int64)
        np.add.at(amounts, groups[:old], self.amounts)
        is_new = firsts >= old
        is_kept = is_new.copy()
        is_kept[np.argsort(-amounts, kind="stable")[: _SPARE + len(self.wanted)]] = True
        self.offers, self.patterns = offers[firsts[is_kept]], patterns[firsts[is_kept]]
        self.amounts = np.where(is_new, small, amounts)[is_kept]
        yield from self._meter.spend(40, 8 * patterns.size)

    def _balance(self) -> Sliced[None]:
        """A pod that is short gets dearer, and a pattern that is worth more than it costs is bought more."""
        live = np.flatnonzero(self.wanted)
        patterns, wanted, values = self.patterns[:, live], self.wanted[live], self.values[live]
        by_demand = patterns.T.copy()
        costs, amounts, most = self.costs[self.offers], self.amounts, int(wanted.max()) * NODE
        for _ in range(_UPDATES):
            shortage = np.maximum(_ONE - (by_demand @ amounts >> _NODE_BITS - _BITS) // wanted, -_ONE)
            values = _between(values + (values * shortage >> _BITS) // _VALUE_DAMPING, _LEAST_VALUE, TOP_COST)
            bids = values + (values * shortage >> _BITS) // _BID_DAMPING
            margins = (patterns @ bids << _BITS) // costs - _ONE
            growth = _between(margins * _GROWTH, -_ONE // 2, _ONE // 2)
            amounts = _between(amounts + (amounts * growth >> _BITS), _LEAST_AMOUNT, most)
            yield from self._meter.spend(20, 2 * patterns.size)
        self.amounts = amounts
        self.values = self.values.copy()
        self.values[live] = values


def _between(numbers: Ints, least: int, most: int) -> Ints:
    """Several times as fast as `np.clip` on short arrays."""
    return np.minimum(np.maximum(numbers, least), most)

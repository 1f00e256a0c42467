"""Resources: whether a pod fits each node, and how well. Kept per shape, and refreshed only where nodes changed.

A node's rank is one integer, so that `argmax` picks the winner. From its high bits to its low: whether it is offered
before others, the preferences that the pod states, how few of its replicas are there and in its zone, the
resource score plus that for images, and the node's name. Below zero, it does not fit.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np
from cachetools import LRUCache

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.images import FULL_POINTS
from deadreckon.core.inventory.ledger import OPEN, Ledger
from deadreckon.core.inventory.profile import PODS, VM_SLOT

# `spread` and `pack` go by the share of a node that is in use. `gather` goes by the amount, so it fills large nodes
# before small ones; consolidation uses it, because the nodes that hold most are the last that it would drain.
Strategy = Literal["spread", "pack", "gather"]

RESOURCE_UNIT = 1 << 17
REPLICA_UNIT = 1 << 37
PREFERENCE_UNIT = 1 << 47
OFFERED_FIRST = 1 << 60
NO_FIT = -(1 << 61)

MOST_REPLICAS = PREFERENCE_UNIT // REPLICA_UNIT - 1
_RESOURCE_SETS = 32
# Up to this many changed nodes are ranked one by one, which is quicker than a dozen calls of numpy.
_FEW_SLOTS = 12
_SHARE = 1000
_TOTAL_WEIGHT = 100
# What the rank has room for beside the resource score: nine times a whole node.
_MOST_FOR_IMAGES = 9 * _SHARE * _TOTAL_WEIGHT
# Any other resource that the pod asks for, such as GPUs, weighs as much as CPU.
_WEIGHTS = {"cpu": 4, "memory": 4, PODS: 1, "ephemeral-storage": 0, VM_SLOT: 0, OPEN: 0}


class Score(NamedTuple):
    preference: int
    replicas_there: int
    # Thousandths of a percent of the node: left free when spreading, in use when packing.
    resources: int

    @classmethod
    def of(cls, rank: int) -> "Score":
        preference, rest = divmod(rank % OFFERED_FIRST, PREFERENCE_UNIT)
        return cls(preference, MOST_REPLICAS - rest // REPLICA_UNIT, rest % REPLICA_UNIT // RESOURCE_UNIT)


def weights(resources: Sequence[str]) -> list[int]:
    raw = [_WEIGHTS.get(resource, _WEIGHTS["cpu"]) for resource in resources]
    return [weight * _TOTAL_WEIGHT // sum(raw) for weight in raw]


class _Columns(NamedTuple):
    """What rankings over the same resources share."""

    # Those that have a weight come first. The rest only have to fit, which spares a division.
    resources: list[str]
    rows: Numbers
    # Of those that have a weight.
    allocatable: Numbers
    shares: Numbers

    @classmethod
    def of(cls, ledger: Ledger, needed: tuple[str, ...]) -> "_Columns":
        weighted = {resource: weight for resource, weight in zip(needed, weights(needed), strict=True) if weight}
        resources = [*weighted, *(resource for resource in needed if resource not in weighted)]
        rows = np.array([ledger.row(resource) for resource in resources])
        shares = np.array(list(weighted.values()), np.int64) * RESOURCE_UNIT
        return cls(resources, rows, ledger.allocatable[rows[: len(weighted)]], shares)


class _KnownColumns(LRUCache[tuple[str, ...], _Columns]):
    def __init__(self) -> None:
        super().__init__(_RESOURCE_SETS)


def base_ranks(grid: Grid, allowed: Mask, preference: Numbers) -> Numbers:
    """The part of the rank that does not depend on what is charged."""
    earliest_name = RESOURCE_UNIT - 1 - grid.name_order()
    return np.where(allowed, preference * PREFERENCE_UNIT + MOST_REPLICAS * REPLICA_UNIT + earliest_name, NO_FIT)


def with_last_offers(ranks: Numbers, ledger: Ledger) -> Numbers:
    """Puts the nodes that are offered last behind all others that fit."""
    slots = ledger.grid.slots
    last = [slots[node] for node in ledger.offered_last if node in slots]
    raised: Numbers = np.where(ranks >= 0, ranks + OFFERED_FIRST, ranks)
    raised[last] = ranks[last]
    return raised


def image_bonus(points: Numbers, weight: int, strategy: Strategy) -> Numbers:
    """As in kube-scheduler, a point is worth a percent of the node. Packing gives up next to nothing for an image."""
    worth = weight * (_SHARE if strategy == "spread" else 1)
    if worth * FULL_POINTS > _MOST_FOR_IMAGES:
        points = np.minimum(points, _MOST_FOR_IMAGES // worth)
    return points * (worth * RESOURCE_UNIT)


def with_crowding(ranks: Numbers, replicas: Numbers) -> Numbers:
    lowered: Numbers = ranks - np.minimum(replicas, MOST_REPLICAS) * REPLICA_UNIT
    return lowered


class Ranking:
    def __init__(self, ledger: Ledger, base: Numbers, needs: tuple[tuple[str, int], ...], strategy: Strategy) -> None:
        amounts = {"cpu": 0, "memory": 0, OPEN: 1, **dict(needs)}
        known, needed = ledger.grid.derived(_KnownColumns), tuple(amounts)
        if (columns := known.get(needed)) is None:
            columns = known[needed] = _Columns.of(ledger, needed)
        resources, self._rows, self._allocatable, shares = columns
        self._ledger = ledger
        self._amounts = np.array([amounts[resource] for resource in resources])[:, None]
        self._weights = -shares if strategy == "pack" else shares
        self._base = base + int(shares.sum()) * _SHARE if strategy == "pack" else base
        self._largest: Numbers | None = None
        if strategy == "gather":
            self._largest = self._allocatable.max(1, keepdims=True, where=ledger.grid.present, initial=1)
        # For `_rerank`: each resource's row, the pod's amount of it, and its weight.
        self._terms = list(zip_longest(self._rows.tolist(), map(amounts.get, resources), self._weights.tolist()))
        self._ranks = base
        self._mark = -1

    def ranks(self) -> Numbers:
        """Per slot. The caller must not change it."""
        ledger = self._ledger
        free = ledger.free()
        changed, self._mark = ledger.changed_since(self._mark)
        if changed is None or len(changed) > ledger.grid.size // 2:
            self._ranks = self._rank(free, self._allocatable, self._base)
        elif self._largest is None and len(changed) <= _FEW_SLOTS:
            self._rerank(changed)
        elif changed:
            slots = np.array(changed, np.intp)
            self._ranks[slots] = self._rank(free.take(slots, 1), self._allocatable.take(slots, 1), self._base[slots])
        return self._ranks

    def _rerank(self, slots: list[int]) -> None:
        """The sum of `_rank`, in plain integers."""
        free, whole = self._ledger.free_rows, self._ledger.allocatable_rows
        base, ranks, terms = self._base.data, self._ranks.data, self._terms
        for slot in slots:
            rank = base[slot]
            for row, amount, weight in terms:
                if (left := free[row][slot] - amount) < 0:
                    rank = NO_FIT
                    break
                if weight:
                    rank += weight * (left * _SHARE // whole[row][slot])
            ranks[slot] = rank

    def _rank(self, free: Numbers, whole: Numbers, base: Numbers) -> Numbers:
        left = free.take(self._rows, 0)
        left -= self._amounts
        short = np.minimum.reduce(left) < 0
        part = left[: len(whole)]
        if self._largest is not None:
            part, whole = whole - part, self._largest
        part *= _SHARE
        part //= whole
        ranks: Numbers = self._weights.dot(part)
        ranks += base
        ranks[short] = NO_FIT
        return ranks

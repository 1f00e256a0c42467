"""Resources: whether a pod fits each node, and how well. Kept per shape, and refreshed only where nodes changed.

A node's rank is one integer, so that `argmax` picks the winner. From its high bits to its low: the preferences that
the pod states, how few of its replicas are there, the resource score, and the node's name. Below zero, it does not fit.
"""

from typing import Literal, NamedTuple

import numpy as np

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.ledger import OPEN, Ledger
from deadreckon.core.inventory.profile import PODS, VM_SLOT

# `spread` and `pack` go by the share of a node that is in use. `gather` goes by the amount, so it fills large nodes
# before small ones; consolidation uses it, because the nodes that hold most are the last that it would drain.
Strategy = Literal["spread", "pack", "gather"]

RESOURCE_UNIT = 1 << 20
REPLICA_UNIT = 1 << 37
PREFERENCE_UNIT = 1 << 47
NO_FIT = -(1 << 61)

_MOST_REPLICAS = PREFERENCE_UNIT // REPLICA_UNIT - 1
_SHARE = 1000
_TOTAL_WEIGHT = 100
# Any other resource that the pod asks for, such as GPUs, weighs as much as CPU.
_WEIGHTS = {"cpu": 4, "memory": 4, PODS: 1, "ephemeral-storage": 0, VM_SLOT: 0, OPEN: 0}


class Score(NamedTuple):
    preference: int
    replicas_there: int
    # Thousandths of a percent of the node: left free when spreading, in use when packing.
    resources: int

    @classmethod
    def of(cls, rank: int) -> "Score":
        preference, rest = divmod(rank, PREFERENCE_UNIT)
        return cls(preference, _MOST_REPLICAS - rest // REPLICA_UNIT, rest % REPLICA_UNIT // RESOURCE_UNIT)


def weights(resources: list[str]) -> list[int]:
    raw = [_WEIGHTS.get(resource, _WEIGHTS["cpu"]) for resource in resources]
    return [weight * _TOTAL_WEIGHT // sum(raw) for weight in raw]


def base_ranks(grid: Grid, allowed: Mask, preference: Numbers) -> Numbers:
    """The part of the rank that does not depend on what is charged."""
    earliest_name = RESOURCE_UNIT - 1 - grid.name_order()
    return np.where(allowed, preference * PREFERENCE_UNIT + _MOST_REPLICAS * REPLICA_UNIT + earliest_name, NO_FIT)


def with_crowding(ranks: Numbers, replicas: Numbers) -> Numbers:
    lowered: Numbers = ranks - np.minimum(replicas, _MOST_REPLICAS) * REPLICA_UNIT
    return lowered


class Ranking:
    def __init__(self, ledger: Ledger, base: Numbers, needs: tuple[tuple[str, int], ...], strategy: Strategy) -> None:
        amounts = {"cpu": 0, "memory": 0, OPEN: 1, **dict(needs)}
        self._ledger = ledger
        self._rows = np.array([ledger.row(resource) for resource in amounts])
        self._amounts = np.array(list(amounts.values()))[:, None]
        shares = np.array(weights(list(amounts))) * RESOURCE_UNIT
        self._weights = -shares if strategy == "pack" else shares
        self._base = base + int(shares.sum()) * _SHARE if strategy == "pack" else base
        self._largest: Numbers | None = None
        if strategy == "gather":
            self._largest = ledger.allocatable[self._rows].max(1, keepdims=True, where=ledger.grid.present, initial=1)
        self._ranks = base
        self._mark = -1

    def ranks(self) -> Numbers:
        """Per slot. The caller must not change it."""
        ledger = self._ledger
        changed, self._mark = ledger.changed_since(self._mark)
        if changed is None or len(changed) > ledger.grid.size // 2:
            self._ranks = self._rank(ledger.free(), ledger.allocatable, self._base)
        elif changed:
            slots = np.array(changed)
            free, allocatable = ledger.free().take(slots, 1), ledger.allocatable.take(slots, 1)
            self._ranks[slots] = self._rank(free, allocatable, self._base.take(slots))
        return self._ranks

    def _rank(self, free: Numbers, allocatable: Numbers, base: Numbers) -> Numbers:
        left = free.take(self._rows, 0)
        left -= self._amounts
        short = np.minimum.reduce(left) < 0
        whole = allocatable.take(self._rows, 0)
        part, whole = (left, whole) if self._largest is None else (whole - left, self._largest)
        part *= _SHARE
        part //= whole
        ranks: Numbers = self._weights @ part
        ranks += base
        ranks[short] = NO_FIT
        return ranks

"""Counting pods by topology domain, for the rules that look at a node's neighbours."""

from collections.abc import Iterable

import numpy as np

from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.rule import PREFERENCE, Obstacle

_WEIGHT = 2


def per_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None) -> tuple[Numbers, Numbers]:
    """The selected pods in each domain, and each node's domain. Nodes without the label are in none."""
    column = ledger.grid.column(key)
    pods = ledger.census.count(query)
    totals = np.zeros(len(column.id_of), np.int64)
    np.add.at(totals, column.ids, pods if counted is None else pods * counted)
    totals[0] = 0
    return totals, column.ids


def in_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None = None) -> Numbers:
    """For each node, the selected pods in its domain."""
    totals, domains = per_domain(ledger, key, query, counted)
    return totals.take(domains)


def labelled(ledger: Ledger, keys: Iterable[str]) -> Mask:
    found = ledger.grid.present
    for key in keys:
        found = found & (ledger.grid.column(key).ids > 0)
    return found


def scaled(values: Numbers, among: Mask) -> Numbers:
    """So that the best of these nodes gets the whole preference, and the worst none."""
    counted = values[among]
    if not counted.size or (lowest := counted.min()) == (highest := counted.max()):
        return np.zeros_like(values)
    shares: Numbers = (values - lowest) * (_WEIGHT * PREFERENCE) // (highest - lowest) * among
    return shares


def in_the_way(ledger: Ledger, obstacle: Obstacle, node: str) -> list[ChargeOwner]:
    """The obstacle's neighbours, anywhere in the node's domain."""
    if obstacle.neighbours is None:
        return []
    key, query = obstacle.neighbours
    domains = ledger.grid.column(key).ids
    if not (domain := domains[ledger.grid.slots[node]]):
        return []
    nodes = ledger.grid.names_of((domains == domain) & (ledger.census.count(query) > 0))
    loads = (load for name in nodes for load in ledger.usage(name).loads.items())
    found = (owner for owner, profile in loads if ledger.census.selects(query, profile))
    return sorted(found, key=lambda owner: (owner.full_name, owner.standing))

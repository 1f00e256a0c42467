"""Counting pods by topology domain, for the rules that look at a node's neighbours."""

from collections.abc import Hashable, Iterable

import numpy as np

from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.grid import CACHED, Column, Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.rule import PREFERENCE, Obstacle

_WEIGHT = 2


class KeyDomains:
    """What a topology key makes of the nodes. The caller must not change it."""

    def __init__(self, column: Column) -> None:
        # Copies. After a trial the grid may have another column, which numbers its values otherwise, and this one may
        # keep the trial's changes.
        self.of_node: Numbers = column.ids.copy()
        self.values = list(column.id_of)
        self.labelled: Mask = column.ids > 0
        self.unlabelled: Mask = ~self.labelled
        self.count = int(np.count_nonzero(self.labelled))
        # The numbers of those that have nodes.
        self.ids: Numbers = np.bincount(column.ids[self.labelled]).nonzero()[0]
        self.are_single_nodes = len(self.ids) == self.count


class _KnownKeys(dict[str, KeyDomains]):
    """By topology key."""


def domains_of(ledger: Ledger, key: str) -> KeyDomains:
    known = ledger.grid.derived(_KnownKeys)
    if (domains := known.get(key)) is None:
        if len(known) >= CACHED:
            known.clear()
        domains = known[key] = KeyDomains(ledger.grid.column(key))
    return domains


def per_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None) -> tuple[Numbers, Numbers]:
    """The selected pods in each domain, and each node's domain, numbered as in `domains_of`. Zero is none."""
    domains = domains_of(ledger, key)
    pods = ledger.census.count(query)
    totals = np.zeros(len(domains.values), np.int64)
    # Most nodes have none of them.
    slots = (pods > 0 if counted is None else (pods > 0) & counted).nonzero()[0]
    np.add.at(totals, domains.of_node.take(slots), pods.take(slots))
    totals[0] = 0
    return totals, domains.of_node


def per_value(ledger: Ledger, key: str, query: Query, counted: Mask | None) -> dict[Hashable, int]:
    """The selected pods under each value of the label that has any."""
    totals = per_domain(ledger, key, query, counted)[0].tolist()
    return {value: pods for value, pods in zip(domains_of(ledger, key).values, totals, strict=True) if pods}


def in_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None = None) -> Numbers:
    """For each node, the selected pods in its domain."""
    totals, domains = per_domain(ledger, key, query, counted)
    return totals.take(domains)


def occupied(ledger: Ledger, key: str, query: Query) -> Mask:
    """The nodes whose domain has any of the selected pods."""
    here = ledger.census.count(query) > 0
    domains = domains_of(ledger, key)
    if domains.are_single_nodes:
        return here & domains.labelled
    taken = np.zeros(len(domains.values), np.bool_)
    taken[domains.of_node[here]] = True
    taken[0] = False
    return taken.take(domains.of_node)


def labelled(ledger: Ledger, keys: Iterable[str]) -> Mask:
    found = ledger.grid.present
    for key in keys:
        found = found & domains_of(ledger, key).labelled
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

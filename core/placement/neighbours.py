"""Host ports, topology spread and pod affinity: the rules that depend on which other pods are where.

Each obstacle names the tags of the pods whose coming or going could lift it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.profile import Profile, Spread, Term
from deadreckon.core.inventory.selectors import Query
from deadreckon.core.placement.node_rules import PREFERENCE, NodeVerdicts

PORTS = "node(s) didn't have free ports for the requested pod ports"
SPREAD = "node(s) didn't match pod topology spread constraints"
SPREAD_LABEL = f"{SPREAD} (missing required label)"
AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
REPELLED = "node(s) didn't satisfy existing pods anti-affinity rules"

_WEIGHT = 2


class Obstacle(NamedTuple):
    reason: str
    nodes: Mask
    tags: tuple[str, ...] = ()


def port_obstacles(ledger: Ledger, profile: Profile) -> Iterator[Obstacle]:
    for rivals in profile.port_rivals:
        yield Obstacle(PORTS, ledger.census.count(rivals) > 0, rivals.tags)


def obstacles(ledger: Ledger, profile: Profile, verdicts: NodeVerdicts, about: list[Term]) -> Iterator[Obstacle]:
    """In kube-scheduler's order, which decides the reason given for a node that has several."""
    for spread in profile.hard_spread:
        yield Obstacle(SPREAD_LABEL, ledger.grid.column(spread.topology_key).ids == 0)
        yield Obstacle(SPREAD, _too_skewed(ledger, profile, spread, verdicts), spread.query.tags)
    if profile.affinity:
        yield _affinity(ledger, profile)
    for term in profile.anti_affinity:
        yield Obstacle(ANTI_AFFINITY, _in_domain(ledger, term.topology_key, term.query) > 0, term.query.tags)
    for term in sorted((term for term in about if not term.weight), key=lambda term: term.carriers.tags):
        yield Obstacle(REPELLED, _in_domain(ledger, term.topology_key, term.carriers) > 0, term.carriers.tags)


def preference(ledger: Ledger, profile: Profile, verdicts: NodeVerdicts, about: list[Term], fitting: Mask) -> Numbers:
    """Each kind of preference is scaled so that the best of the fitting nodes gets it all, and the worst none."""
    attraction = np.zeros(ledger.grid.size, np.int64)
    for term in profile.preferred_pods:
        attraction += term.weight * _in_domain(ledger, term.topology_key, term.query)
    for term in about:
        if term.weight:
            attraction += term.weight * _in_domain(ledger, term.topology_key, term.carriers)
    total = _scaled(attraction, fitting)
    if profile.soft_spread:
        labelled = _labelled(ledger, profile.soft_spread)
        sparseness = np.zeros(ledger.grid.size, np.int64)
        for spread in profile.soft_spread:
            sparseness -= _in_domain(ledger, spread.topology_key, spread.query, _counted(spread, verdicts, labelled))
        # Any node with the labels beats one without.
        total += (_scaled(sparseness, fitting & labelled) + 1) * labelled
    return total


def _scaled(values: Numbers, among: Mask) -> Numbers:
    counted = values[among]
    if not counted.size or (lowest := counted.min()) == (highest := counted.max()):
        return np.zeros_like(values)
    scaled: Numbers = (values - lowest) * (_WEIGHT * PREFERENCE) // (highest - lowest) * among
    return scaled


def _per_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None) -> tuple[Numbers, Numbers]:
    """The selected pods in each domain, and each node's domain. Nodes without the label are in none."""
    column = ledger.grid.column(key)
    pods = ledger.census.count(query)
    totals = np.zeros(len(column.id_of), np.int64)
    np.add.at(totals, column.ids, pods if counted is None else pods * counted)
    totals[0] = 0
    return totals, column.ids


def _in_domain(ledger: Ledger, key: str, query: Query, counted: Mask | None = None) -> Numbers:
    totals, domains = _per_domain(ledger, key, query, counted)
    return totals.take(domains)


def _labelled(ledger: Ledger, constraints: tuple[Spread, ...] | tuple[Term, ...]) -> Mask:
    labelled = ledger.grid.present
    for constraint in constraints:
        labelled = labelled & (ledger.grid.column(constraint.topology_key).ids > 0)
    return labelled


def _counted(spread: Spread, verdicts: NodeVerdicts, labelled: Mask) -> Mask:
    counted = labelled & verdicts.selected if spread.honor_affinity else labelled
    return counted & ~verdicts.tainted if spread.honor_taints else counted


def _too_skewed(ledger: Ledger, profile: Profile, spread: Spread, verdicts: NodeVerdicts) -> Mask:
    counted = _counted(spread, verdicts, _labelled(ledger, profile.hard_spread))
    totals, domains = _per_domain(ledger, spread.topology_key, spread.query, counted)
    exists = np.zeros(len(totals), np.bool_)
    exists[domains[counted]] = True
    fewest = totals[exists].min() if np.count_nonzero(exists) >= max(spread.min_domains, 1) else 0
    itself = ledger.census.selects(spread.query, profile)
    return (totals > fewest + spread.max_skew - itself).take(domains)


def _affinity(ledger: Ledger, profile: Profile) -> Obstacle:
    # As in kube-scheduler, a neighbour counts only if it matches every term.
    query = Query.of(*(term.query.selectors[0] for term in profile.affinity))
    near = [_in_domain(ledger, term.topology_key, query) > 0 for term in profile.affinity]
    # The first pod of a group that wants its own kind may go anywhere.
    is_first = not any(nodes.any() for nodes in near) and ledger.census.selects(query, profile)
    welcome = _labelled(ledger, profile.affinity) if is_first else np.logical_and.reduce(near)
    return Obstacle(AFFINITY, ~welcome, query.tags)

"""Topology spread: `DoNotSchedule` rejects a domain that would be too far ahead, and `ScheduleAnyway` scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodSelector, Query, frozen
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement import topology
from deadreckon.core.placement.remedy import SMALL_STEP, Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene, SpreadPolicy

TOO_SKEWED = Reason(
    "SpreadTooSkewed",
    "node(s) didn't match pod topology spread constraints",
    "does not match pod topology spread constraints",
)
LABEL_MISSING = Reason(
    "SpreadLabelMissing",
    f"{TOO_SKEWED.template} (missing required label)",
    f"{TOO_SKEWED.brief_template} (missing required label)",
)

_MOST_SKEW_ADDED = 16


class Balance(NamedTuple):
    topology_key: str
    query: Query
    max_skew: int
    min_domains: int
    # The nodes that are rejected for these do not count as domains.
    honoured: tuple[SpreadPolicy, ...]

    def counted(self, scene: Scene, labelled: Mask) -> Mask:
        for policy in self.honoured:
            if (rejected := scene.rejected_as.get(policy)) is not None:
                labelled = labelled & ~rejected
        return labelled


Balances = tuple[Balance, ...]


def _balances(profile: Profile, *, hard: bool) -> Balances | None:
    found = []
    for spread in profile.shape.get("spread", ()):
        if spread["hard"] == hard:
            # kube-scheduler counts no pods for an empty selector here.
            selector = PodSelector(frozen(spread["selector"]) if spread["selector"] else None, (profile.namespace,))
            query = Query.of(selector, skip_terminating=True)
            honoured: tuple[SpreadPolicy, ...] = ("affinity",) if spread["honorAffinity"] else ()
            honoured += ("taints",) if spread["honorTaints"] else ()
            found.append(Balance(spread["topologyKey"], query, spread["maxSkew"], spread["minDomains"], honoured))
    return tuple(found) or None


def _too_skewed(balance: Balance, scene: Scene, labelled: Mask) -> Mask:
    counted = balance.counted(scene, labelled)
    totals, domains = topology.per_domain(scene.ledger, balance.topology_key, balance.query, counted)
    every = topology.domains_of(scene.ledger, balance.topology_key)
    existing = every.ids if np.count_nonzero(counted) == every.count else np.bincount(domains[counted]).nonzero()[0]
    fewest = totals.take(existing).min() if len(existing) >= max(balance.min_domains, 1) else 0
    itself = scene.ledger.census.selects(balance.query, scene.profile)
    return (totals > fewest + balance.max_skew - itself).take(domains)


def _allow_skew(remedy: Remedy) -> bool:
    """Unless another step has dropped the constraints."""
    for added in range(1, _MOST_SKEW_ADDED + 1) if "spread" in remedy.pod["shape"] else ():
        for spread in remedy.pod["shape"]["spread"]:
            spread["maxSkew"] += 1
        if remedy.works(remedy):
            remedy.step(f"raise maxSkew by {added}", SMALL_STEP + added)
            return True
    return "spread" not in remedy.pod["shape"]


class HardSpread(LoadRule[Balances]):
    code = "spread"
    neighbour_holds = "a share of the spread"
    spans_nodes = True

    @override
    def constraint(self, profile: Profile) -> Balances | None:
        return _balances(profile, hard=True)

    @override
    def reject(self, constraint: Balances, scene: Scene) -> Iterator[Obstacle]:
        labelled = topology.labelled(scene.ledger, [balance.topology_key for balance in constraint])
        for balance in constraint:
            key, query = balance[:2]
            yield Obstacle(LABEL_MISSING, topology.domains_of(scene.ledger, key).unlabelled)
            yield Obstacle(TOO_SKEWED, _too_skewed(balance, scene, labelled), query.tags, (key, query), part=balance)

    @override
    def describe(self, constraint: Balances, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        if balance := obstacle.part:
            yield f"{words.pods_of(balance.query)} would exceed maxSkew {balance.max_skew} over {balance.topology_key}"
        else:
            yield f"they lack {' or '.join(sorted({balance.topology_key for balance in constraint}))}"

    @override
    def relax_pod(self, constraint: Balances, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        if obstacle.reason == LABEL_MISSING:
            remedy.pod["shape"].pop("spread", None)
            remedy.step("drop its topology spread constraints")
        elif _allow_skew not in remedy.last_steps:
            remedy.last_steps.append(_allow_skew)
        return True


def _occupied(balance: Balance, scene: Scene) -> tuple[Numbers, Numbers]:
    return topology.per_domain(scene.ledger, balance.topology_key, balance.query, None)


class SoftSpread(LoadRule[Balances]):
    code = "soft-spread"
    spans_nodes = True

    @override
    def constraint(self, profile: Profile) -> Balances | None:
        return _balances(profile, hard=False)

    @override
    def score(self, constraint: Balances, scene: Scene, fitting: Mask) -> Numbers:
        ledger = scene.ledger
        labelled = topology.labelled(ledger, [balance.topology_key for balance in constraint])
        sparseness = np.zeros(ledger.grid.size, np.int64)
        for balance in constraint:
            sparseness -= topology.in_domain(
                ledger, balance.topology_key, balance.query, balance.counted(scene, labelled)
            )
        # Any node with the labels beats one without.
        return (topology.scaled(sparseness, fitting & labelled) + 1) * labelled

    @override
    def baseline(self, constraint: Balances, scene: Scene, slot: int) -> list[int]:
        """How many domains have some of its pods."""
        return [int(np.count_nonzero(_occupied(balance, scene)[0])) for balance in constraint]

    @override
    def no_worse(self, constraint: Balances, scene: Scene, baseline: list[int]) -> Mask:
        nodes = scene.ledger.grid.present
        for balance, before in zip(constraint, baseline, strict=True):
            totals, domains = _occupied(balance, scene)
            if np.count_nonzero(totals) < before and scene.ledger.census.selects(balance.query, scene.profile):
                nodes = nodes & (totals.take(domains) == 0) & (domains > 0)
        return nodes

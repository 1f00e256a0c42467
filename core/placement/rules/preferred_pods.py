"""Preferred pod affinity and anti-affinity, both the pod's own and those of charged pods that select it."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm, Query
from deadreckon.core.placement import topology
from deadreckon.core.placement.rule import LoadRule, Scene

Terms = tuple[PodTerm, ...]
Near = dict[tuple[PodTerm, Query], int]


def _weighted(own: Terms, others: Sequence[PodTerm]) -> list[tuple[PodTerm, Query]]:
    """Each term, and the pods at its other end."""
    return [(term, term.query) for term in own] + [(term, term.carriers) for term in others if term.weight]


class PreferredPodAffinity(LoadRule[Terms]):
    code = "preferred-pods"
    answers_terms = True
    spans_nodes = True

    @override
    def constraint(self, profile: Profile) -> Terms:
        terms = profile.shape.get("preferredPods")
        return tuple(map(PodTerm.of, terms)) if terms else ()

    @override
    def carries(self, profile: Profile) -> Terms:
        return self.constraint(profile)

    @override
    def score(self, constraint: Terms, scene: Scene, fitting: Mask) -> Numbers | None:
        if not (weighted := _weighted(constraint, scene.ledger.census.merged_terms_about(scene.profile))):
            return None
        attraction = np.zeros(scene.ledger.grid.size, np.int64)
        for term, pods in weighted:
            attraction += term.weight * topology.in_domain(scene.ledger, term.topology_key, pods)
        return topology.scaled(attraction, fitting)

    @override
    def baseline(self, constraint: Terms, scene: Scene, slot: int) -> Near:
        """How many of each term's pods are near, the pod itself apart."""
        ledger, near = scene.ledger, {}
        for term, pods in _weighted(constraint, scene.terms_about):
            count = int(topology.in_domain(ledger, term.topology_key, pods)[slot])
            near[term, pods] = max(count - ledger.census.selects(pods, scene.profile), 0)
        return near

    @override
    def no_worse(self, constraint: Terms, scene: Scene, baseline: Near) -> Mask:
        nodes = scene.ledger.grid.present
        for term, pods in _weighted(constraint, scene.terms_about):
            near, before = topology.in_domain(scene.ledger, term.topology_key, pods), baseline.get((term, pods), 0)
            # The first of a group that wants its own kind may go anywhere, if all of it moves.
            leads = before and not near.any() and scene.ledger.census.selects(pods, scene.profile)
            if term.weight < 0 or not leads:
                nodes = nodes & (near <= before if term.weight < 0 else near >= min(before, 1))
        return nodes

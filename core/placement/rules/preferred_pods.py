"""Preferred pod affinity and anti-affinity, both the pod's own and those of charged pods that select it."""

import numpy as np
from typing_extensions import override

from deadreckon.core.inventory.grid import Mask, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm
from deadreckon.core.placement import topology
from deadreckon.core.placement.rule import LoadRule, Scene

Terms = tuple[PodTerm, ...]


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
        weighted = [(term, term.query) for term in constraint]
        weighted += [(term, term.carriers) for term in scene.terms_about if term.weight]
        if not weighted:
            return None
        attraction = np.zeros(scene.ledger.grid.size, np.int64)
        for term, pods in weighted:
            attraction += term.weight * topology.in_domain(scene.ledger, term.topology_key, pods)
        return topology.scaled(attraction, fitting)

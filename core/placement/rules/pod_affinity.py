"""Required pod affinity: the pod must share a domain with a pod that it selects."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm, Query
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement import topology
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene

NO_NEIGHBOUR = Reason("PodAffinity", "node(s) didn't match pod affinity rules", "does not match pod affinity rules")

Terms = tuple[PodTerm, ...]


class RequiredPodAffinity(LoadRule[Terms]):
    code = "pod-affinity"
    spans_nodes = True

    @override
    def constraint(self, profile: Profile) -> Terms | None:
        terms = profile.shape.get("affinity")
        return tuple(map(PodTerm.of, terms)) if terms else None

    @override
    def reject(self, constraint: Terms, scene: Scene) -> Iterator[Obstacle]:
        ledger, keys = scene.ledger, [term.topology_key for term in constraint]
        # As in kube-scheduler, a neighbour counts only if it matches every term.
        query = Query.of(*(term.query.selectors[0] for term in constraint))
        near = [topology.in_domain(ledger, key, query) > 0 for key in keys]
        # The first pod of a group that wants its own kind may go anywhere.
        is_first = not any(nodes.any() for nodes in near) and ledger.census.selects(query, scene.profile)
        welcome = topology.labelled(ledger, keys) if is_first else np.logical_and.reduce(near)
        yield Obstacle(NO_NEIGHBOUR, ~welcome, query.tags, awaited=query)

    @override
    def describe(self, constraint: Terms, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterable[str]:
        return (f"it must share a {term.topology_key} with {words.pods_of(term.query)}" for term in constraint)

    @override
    def relax_pod(self, constraint: Terms, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.pod["shape"].pop("affinity", None)
        remedy.step("drop its required pod affinity")
        return True

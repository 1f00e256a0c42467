"""Required pod anti-affinity, both the pod's own and that of charged pods against it."""

from collections.abc import Iterable, Iterator, Sequence

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodTerm, Query
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement import topology
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Scene

AVOIDED = Reason(
    "PodAntiAffinity", "node(s) didn't match pod anti-affinity rules", "does not match pod anti-affinity rules"
)
REPELLED = Reason(
    "ExistingPodsAntiAffinity",
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "does not satisfy existing pods anti-affinity rules",
)

Terms = tuple[PodTerm, ...]


class _Apart(LoadRule[Terms]):
    spans_nodes = True

    def _obstacle(self, reason: Reason, scene: Scene, key: str, pods: Query) -> Obstacle:
        return Obstacle(reason, topology.occupied(scene.ledger, key, pods), pods.tags, (key, pods))

    @override
    def relax_cluster(self, constraint: Terms, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.removed += topology.in_the_way(scene.ledger, obstacle, remedy.node["name"])
        return True


class AntiAffinity(_Apart):
    code = "anti-affinity"
    neighbour_holds = "a place that this pod avoids"

    @override
    def constraint(self, profile: Profile) -> Terms | None:
        terms = profile.shape.get("antiAffinity")
        return tuple(map(PodTerm.of, terms)) if terms else None

    @override
    def carries(self, profile: Profile) -> Terms:
        return self.constraint(profile) or ()

    @override
    def reject(self, constraint: Terms, scene: Scene) -> Iterable[Obstacle]:
        return [self._obstacle(AVOIDED, scene, term.topology_key, term.query) for term in constraint]

    @override
    def describe(self, constraint: Terms, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        assert obstacle.neighbours
        key, pods = obstacle.neighbours
        yield f"it may not share a {key} with {words.pods_of(pods)}"

    @override
    def relax_pod(self, constraint: Terms, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        remedy.pod["shape"].pop("antiAffinity", None)
        remedy.step("drop its required pod anti-affinity")
        return True


class ExistingAntiAffinity(_Apart):
    code = "existing-anti-affinity"
    neighbour_holds = "an anti-affinity against this pod"
    answers_terms = True

    @override
    def constraint(self, profile: Profile) -> Terms:
        return ()

    @override
    def reject(self, constraint: Terms, scene: Scene) -> Iterable[Obstacle]:
        required = [term for term in scene.ledger.census.merged_terms_about(scene.profile) if not term.weight]
        return [self._obstacle(REPELLED, scene, term.topology_key, term.carriers) for term in required]

    @override
    def describe(self, constraint: Terms, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        assert obstacle.neighbours
        yield f"pods in the same {obstacle.neighbours[0]} repel it"

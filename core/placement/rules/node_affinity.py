"""A pod's nodeSelector and required node affinity."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Requirement, Selector, frozen, satisfies
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import NodeRule, Obstacle, Scene
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.selectors import NODE_NAME

NOT_SELECTED = Reason(
    "NodeNotSelected",
    "node(s) didn't match Pod's node affinity/selector",
    "does not match Pod's node affinity/selector",
)

_NODES_DESCRIBED = 20


class Wanted(NamedTuple):
    selector: Selector
    # Any one must match; None leaves every node.
    terms: tuple[Selector, ...] | None

    def unmet_by(self, node: NodeFact) -> list[Requirement]:
        """Of the selector, and of the term that the node comes closest to."""
        labels = {**node["labels"], NODE_NAME: node["name"]}
        missed = [
            [wanted for wanted in selector if not satisfies(labels.get(wanted[0]), *wanted[1:])]
            for selector in (self.selector, *(self.terms or ()))
        ]
        return missed[0] + min(missed[1:], key=len, default=[])


class RequiredNodes(NodeRule[Wanted]):
    code = "node-affinity"
    counts_as = "affinity"

    @override
    def constraint(self, profile: Profile) -> Wanted | None:
        selector, terms = profile.shape.get("nodeSelector", ()), profile.shape.get("nodeAffinity")
        if not selector and terms is None:
            return None
        return Wanted(frozen(selector), None if terms is None else tuple(map(frozen, terms)))

    @override
    def reject(self, constraint: Wanted, grid: Grid) -> Obstacle:
        selected = grid.matching(constraint.selector)
        if constraint.terms is not None:
            selected &= grid.matching_any(constraint.terms)
        return Obstacle(NOT_SELECTED, ~selected)

    @override
    def describe(self, constraint: Wanted, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        facts = (scene.ledger.grid.facts[node] for node in nodes[:_NODES_DESCRIBED])
        unmet = sorted({words.requirement(wanted) for node in facts for wanted in constraint.unmet_by(node)})
        yield f"it wants {words.listed(unmet)}" if unmet else "its node affinity has no term that can match"

    @override
    def relax_pod(self, constraint: Wanted, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        shape, unmet = remedy.pod["shape"], constraint.unmet_by(remedy.original)
        shape["nodeSelector"] = [each for each in constraint.selector if each not in unmet]
        for term in shape.get("nodeAffinity", ()):
            term[:] = [each for each in frozen(term) if each not in unmet]
        for wanted in unmet:
            remedy.step(f"stop requiring {words.requirement(wanted)}")
        return True

    @override
    def relax_cluster(self, constraint: Wanted, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        for label in remedy.label(constraint.unmet_by(remedy.original)):
            remedy.step(f"label {remedy.node['name']} {label}")
        return True

    @override
    def equip_new_node(self, constraint: Wanted, remedy: Remedy) -> Iterable[str]:
        return [f"the label {label}" for label in remedy.label(constraint.unmet_by(remedy.original))]

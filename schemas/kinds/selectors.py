"""Label and node selectors, as objects state them and as facts keep them."""

from collections.abc import Mapping
from typing import Literal

from deadreckon.schemas.base import Schema
from deadreckon.schemas.kinds.metadata import Strings

# key, operator, values. A selector is all of its requirements; None selects nothing.
LabelRequirement = tuple[str, str, tuple[str, ...]]
Selector = list[LabelRequirement]
# Stands for `matchFields: metadata.name` among node requirements; no real label has a space.
NODE_NAME = "node name"


class Requirement(Schema):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class LabelSelector(Schema):
    match_labels: Strings
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Schema):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Schema):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


def equalities(labels: Mapping[str, str]) -> Selector:
    return [(key, "In", (value,)) for key, value in sorted(labels.items())]


def selector_of(selector: LabelSelector | None) -> Selector | None:
    if selector is None:
        return None
    return equalities(selector.match_labels) + [(r.key, r.operator, r.values) for r in selector.match_expressions]


def node_term(term: NodeSelectorTerm) -> Selector:
    return [
        *((r.key, r.operator, r.values) for r in term.match_expressions),
        *((NODE_NAME, r.operator, r.values) for r in term.match_fields),
    ]


def node_terms(selector: NodeSelector) -> list[Selector]:
    """An empty term matches no node, so it is left out."""
    return [term for term in map(node_term, selector.node_selector_terms) if term]

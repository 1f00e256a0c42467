"""Label selectors, and questions about which pods are where."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from deadreckon.schemas.kinds.pod_shape import Term
from deadreckon.schemas.stored.keys import canonical, key_of

Requirement = tuple[str, str, tuple[str, ...]]
Selector = tuple[Requirement, ...]

# A tag is a fact about a pod that indexes can look up. Those that are not labels start with a space.
ANY_POD = " any"
# No pod has such a tag. In a waiting line's row, it stands for the pods of the selectors that follow.
_SELECTED_BY = " selected by "

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


def label_tag(key: str, value: str) -> str:
    return f"{key}={value}"


def namespace_tag(namespace: str) -> str:
    return f" namespace {namespace}"


def frozen(selector: Iterable[tuple[str, str, Sequence[str]]]) -> Selector:
    return tuple((key, operator, tuple(values)) for key, operator, values in selector)


def _frozen(selector: Iterable[tuple[str, str, Sequence[str]]] | None) -> Selector | None:
    return None if selector is None else frozen(selector)


def satisfies(value: str | None, operator: str, values: Sequence[str]) -> bool:
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    if value is None or len(values) != 1 or not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(values[0])):
        return False
    return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def matches(selector: Iterable[tuple[str, str, Sequence[str]]] | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(satisfies(labels.get(key), op, values) for key, op, values in selector)


class PodSelector(NamedTuple):
    labels: Selector | None
    namespaces: tuple[str, ...]
    namespace_labels: Selector | None = None

    def tags(self) -> tuple[str, ...]:
        """Every pod that it selects has one of these."""
        if self.labels is None:
            return ()
        for key, operator, values in self.labels:
            if operator == "In":
                return tuple(label_tag(key, value) for value in values)
        return (ANY_POD,) if self.namespace_labels is not None else tuple(map(namespace_tag, self.namespaces))


class Query(NamedTuple):
    """The pods that have one of the tags and match all of the selectors."""

    tags: tuple[str, ...]
    selectors: tuple[PodSelector, ...] = ()
    skip_terminating: bool = False

    @classmethod
    def of(cls, *selectors: PodSelector, skip_terminating: bool = False) -> "Query":
        return cls(selectors[0].tags(), selectors, skip_terminating)

    @classmethod
    def from_tag(cls, tag: str) -> "Query | None":
        """None unless `as_tag` made it."""
        if not tag.startswith(_SELECTED_BY):
            return None
        selectors = orjson.loads(tag.removeprefix(_SELECTED_BY))
        return cls.of(
            *(PodSelector(_frozen(own), tuple(names), _frozen(of_names)) for own, names, of_names in selectors)
        )

    def as_tag(self) -> str:
        return _SELECTED_BY + canonical([tuple(selector) for selector in self.selectors]).decode()

    def tag_choices(self) -> list[tuple[str, ...]]:
        """For an index to choose from: every pod that it selects has a tag of each."""
        requirements = (each for selector in self.selectors for each in selector.labels or ())
        choices = [tuple(label_tag(key, value) for value in values) for key, op, values in requirements if op == "In"]
        return choices or [self.tags]

    def only_namespaces(self) -> tuple[str, ...] | None:
        """None if it may select pods of any."""
        return next((each.namespaces for each in self.selectors if each.namespace_labels is None), None)


class PodTerm(NamedTuple):
    """Pods that a pod wants to be near or far from."""

    topology_key: str
    query: Query
    # Zero for a required term.
    weight: int
    # The pods that carry this term.
    carriers: Query

    @classmethod
    def of(cls, term: Term) -> "PodTerm":
        selector = PodSelector(
            _frozen(term["selector"]), tuple(term["namespaces"]), _frozen(term.get("namespaceSelector"))
        )
        carriers = Query((f" carries {key_of(canonical(term))}",))
        return cls(term["topologyKey"], Query.of(selector), term.get("weight", 0), carriers)

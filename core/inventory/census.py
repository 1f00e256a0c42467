"""How many pods of a kind are on each node: the counts behind affinity, spread and host ports.

Counts are built on first use from an index of tags, then kept current as pods come and go.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from cachetools import FIFOCache

from deadreckon.core.inventory.grid import Grid, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.query_index import QueryIndex
from deadreckon.core.inventory.selectors import PodSelector, PodTerm, Query, matches, namespace_tag
from deadreckon.core.inventory.zones import Zones

CACHED = 512
# Terms with more kinds of carrier than this are not compared with each other.
_FEW_CARRIERS = 8


class _Count:
    __slots__ = ("groups", "one_by_one", "per_node", "per_zone", "query", "zones")

    def __init__(self, query: Query, size: int) -> None:
        self.query = query
        self.per_node: Numbers = np.zeros(size, np.int64)
        # A view of the same numbers, which is quicker for one of them.
        self.one_by_one = self.per_node.data
        self.groups: set[_Group] = set()
        # `per_node` summed over these zones, once that has been asked for.
        self.zones: Zones | None = None
        self.per_zone: list[int] = []


class _Group:
    """The charged pods of one profile."""

    __slots__ = ("counts", "per_node", "profile")

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.per_node: dict[str, int] = {}
        self.counts: list[_Count] = []


class _Counts(FIFOCache[Query, _Count]):
    def __init__(self, on_drop: Callable[[_Count], None]) -> None:
        super().__init__(CACHED)
        self._on_drop = on_drop

    def popitem(self) -> tuple[Query, _Count]:
        query, count = super().popitem()
        self._on_drop(count)
        return query, count


class Census:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._namespace_labels: dict[str, Mapping[str, str]] = {}
        self._groups: dict[Profile, _Group] = {}
        self._groups_by_tag: dict[str, dict[_Group, None]] = {}
        self._counts = _Counts(self._remove_count)
        self._last: _Count | None = None
        self._count_index = QueryIndex[_Count]()
        # The terms of charged pods, by the tag of their carriers.
        self._carried: dict[str, PodTerm] = {}
        self._term_index = QueryIndex[str]()
        # These last until a carrier or a namespace comes or goes.
        self._terms_about: dict[Profile, list[PodTerm]] = {}
        self._merged_about: dict[Profile, list[PodTerm]] = {}

    def adjust(self, profile: Profile, node: str, change: int) -> None:
        group = self._groups.get(profile) or self._add_group(profile)
        if (slot := self._grid.slots.get(node)) is not None:
            for count in group.counts:
                count.one_by_one[slot] += change
                if count.zones:
                    count.per_zone[count.zones.of_slot[slot]] += change
        if remaining := group.per_node.get(node, 0) + change:
            group.per_node[node] = remaining
        else:
            del group.per_node[node]
            if not group.per_node:
                self._remove_group(group)

    def set_namespace(self, namespace: str, labels: Mapping[str, str] | None) -> None:
        if labels is None:
            self._namespace_labels.pop(namespace, None)
        else:
            self._namespace_labels[namespace] = {"kubernetes.io/metadata.name": namespace, **labels}
        self.forget_counts()
        self._forget_terms()

    def forget_counts(self) -> None:
        while self._counts:
            self._counts.popitem()

    def adjust_slot(self, slot: int, charged: Iterable[Profile], change: int) -> None:
        """A node gets its slot, or loses it, with these pods charged to its name."""
        for profile in charged:
            for count in self._groups[profile].counts:
                count.per_node[slot] += change
                count.zones = None

    def count(self, query: Query) -> Numbers:
        """Per slot. The caller must not change it."""
        return self._count(query).per_node

    def _count(self, query: Query) -> _Count:
        if (count := self._last) is None or count.query != query:
            try:
                count = self._counts[query]
            except KeyError:
                count = self._counts[query] = self._add_count(query)
            self._last = count
        return count

    def per_zone(self, query: Query) -> list[int]:
        """By the numbers of `grid.zones()`. The caller must not change it."""
        count, zones = self._count(query), self._grid.zones()
        if count.zones is not zones:
            count.zones, count.per_zone = zones, zones.totals(count.per_node)
        return count.per_zone

    def terms_about(self, profile: Profile) -> list[PodTerm]:
        """The terms of charged pods that select this one, in no order. The caller must not change it."""
        if not self._carried:
            return []
        if (terms := self._terms_about.get(profile)) is None:
            if len(self._terms_about) >= CACHED:
                self._forget_terms()
            candidates = map(self._carried.__getitem__, self._term_index.candidates(profile))
            terms = self._terms_about[profile] = [term for term in candidates if self.selects(term.query, profile)]
        return terms

    def merged_terms_about(self, profile: Profile) -> list[PodTerm]:
        """Fewer terms with the same effect, in the order of their carriers' tags.

        Those with the same carriers and topology key count the same pods, so the first stands for all, with the sum of
        their weights. One whose key no node has does nothing.
        """
        if len(terms := self.terms_about(profile)) <= 1:
            return terms
        if (merged := self._merged_about.get(profile)) is None:
            merged = self._merged_about[profile] = self._merged(terms)
        return [term for term in merged if self._grid.has_label(term.topology_key)]

    def _merged(self, terms: list[PodTerm]) -> list[PodTerm]:
        alike: dict[tuple[object, ...], list[PodTerm]] = {}
        for term in sorted(terms, key=lambda term: term.carriers.tags):
            groups = self._groups_by_tag[tag := term.carriers.tags[0]]
            carriers = frozenset(groups) if len(groups) <= _FEW_CARRIERS else tag
            # Apart by sign, because a sum of zero would read as a required term.
            alike.setdefault((carriers, term.topology_key, term.weight > 0, term.weight < 0), []).append(term)
        return [each[0]._replace(weight=sum(term.weight for term in each)) for each in alike.values()]

    def _forget_terms(self) -> None:
        self._terms_about.clear()
        self._merged_about.clear()

    def adding_pods(self, queries: Iterable[Query]) -> Iterator[bool]:
        """For each query of tags alone, whether it has a charged pod that none before it has."""
        seen: set[_Group] = set()
        for query in queries:
            before = len(seen)
            for tag in query.tags:
                seen.update(self._groups_by_tag.get(tag, ()))
            yield len(seen) > before

    def selects(self, query: Query, profile: Profile) -> bool:
        if query.skip_terminating and profile.terminating:
            return False
        if not query.selectors:
            return any(tag in profile.tags for tag in query.tags)
        return all(self._selected(selector, profile) for selector in query.selectors)

    def _selected(self, selector: PodSelector, profile: Profile) -> bool:
        namespace = profile.namespace
        if namespace not in selector.namespaces:
            labels = self._namespace_labels.get(namespace) or {"kubernetes.io/metadata.name": namespace}
            if not matches(selector.namespace_labels, labels):
                return False
        return matches(selector.labels, profile.labels)

    def _add_group(self, profile: Profile) -> _Group:
        group = self._groups[profile] = _Group(profile)
        for tag in profile.tags:
            self._groups_by_tag.setdefault(tag, {})[group] = None
        for count in self._count_index.candidates(profile):
            self._enrol(group, count)
        for term in profile.carried:
            self._forget_terms()
            if (tag := term.carriers.tags[0]) not in self._carried:
                self._carried[tag] = term
                self._term_index.add(tag, term.query)
        return group

    def _remove_group(self, group: _Group) -> None:
        del self._groups[group.profile]
        for tag in set(group.profile.tags):
            del self._groups_by_tag[tag][group]
            if not self._groups_by_tag[tag]:
                del self._groups_by_tag[tag]
        for count in group.counts:
            count.groups.remove(group)
        for term in group.profile.carried:
            self._forget_terms()
            if (tag := term.carriers.tags[0]) not in self._groups_by_tag:
                del self._carried[tag]
                self._term_index.remove(tag)

    def _enrol(self, group: _Group, count: _Count) -> None:
        query, profile = count.query, group.profile
        if group not in count.groups and self.selects(query, profile) and not set(profile.tags).isdisjoint(query.tags):
            count.groups.add(group)
            if group.per_node:
                count.zones = None
            group.counts.append(count)
            slots = self._grid.slots
            for node, pods in group.per_node.items():
                if node in slots:
                    count.per_node[slots[node]] += pods

    def _add_count(self, query: Query) -> _Count:
        count, by_tag = _Count(query, self._grid.size), self._groups_by_tag
        self._count_index.add(count, query)
        choices = query.tag_choices()
        if (namespaces := query.only_namespaces()) is not None:
            choices.append(tuple(map(namespace_tag, namespaces)))
        for tag in min(choices, key=lambda tags: sum(len(by_tag.get(tag, ())) for tag in tags)):
            for group in by_tag.get(tag, ()):
                self._enrol(group, count)
        return count

    def _remove_count(self, count: _Count) -> None:
        self._last = None
        for group in count.groups:
            group.counts.remove(count)
        self._count_index.remove(count)

"""How many pods of a kind are on each node: the counts behind affinity, spread and host ports.

Counts are built on first use from an index of tags, then kept current as pods come and go.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from cachetools import LRUCache

from deadreckon.core.inventory.grid import Grid, Numbers
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import PodSelector, PodTerm, Query, matches

CACHED = 512


class _Count:
    __slots__ = ("groups", "per_node", "query")

    def __init__(self, query: Query, size: int) -> None:
        self.query = query
        self.per_node: Numbers = np.zeros(size, np.int64)
        self.groups: set[_Group] = set()


class _Group:
    """The charged pods of one profile."""

    __slots__ = ("counts", "per_node", "profile")

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.per_node: dict[str, int] = {}
        self.counts: list[_Count] = []


class _Counts(LRUCache[Query, _Count]):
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
        self._counts_by_tag: dict[str, set[_Count]] = {}
        # tag that a selected pod would have: {term: profiles that carry it}
        self._carried: dict[str, dict[PodTerm, int]] = {}

    def adjust(self, profile: Profile, node: str, change: int) -> None:
        group = self._groups.get(profile) or self._add_group(profile)
        if (slot := self._grid.slots.get(node)) is not None:
            for count in group.counts:
                count.per_node[slot] += change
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

    def forget_counts(self) -> None:
        while self._counts:
            self._counts.popitem()

    def adjust_slot(self, slot: int, charged: Iterable[Profile], change: int) -> None:
        """A node gets its slot, or loses it, with these pods charged to its name."""
        for profile in charged:
            for count in self._groups[profile].counts:
                count.per_node[slot] += change

    def count(self, query: Query) -> Numbers:
        """Per slot. The caller must not change it."""
        try:
            return self._counts[query].per_node
        except KeyError:
            count = self._counts[query] = self._add_count(query)
            return count.per_node

    def terms_about(self, profile: Profile) -> list[PodTerm]:
        """The terms of charged pods that select this one, in no order."""
        if not self._carried:
            return []
        terms = {term for tag in profile.tags for term in self._carried.get(tag, ())}
        return [term for term in terms if self.selects(term.query, profile)]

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
            for count in self._counts_by_tag.get(tag, ()):
                self._enrol(group, count)
        self._carry(profile, 1)
        return group

    def _remove_group(self, group: _Group) -> None:
        del self._groups[group.profile]
        for tag in set(group.profile.tags):
            del self._groups_by_tag[tag][group]
            if not self._groups_by_tag[tag]:
                del self._groups_by_tag[tag]
        for count in group.counts:
            count.groups.remove(group)
        self._carry(group.profile, -1)

    def _carry(self, profile: Profile, change: int) -> None:
        for term in profile.carried:
            for tag in term.query.tags:
                terms = self._carried.setdefault(tag, {})
                terms[term] = terms.get(term, 0) + change
                if not terms[term]:
                    del terms[term]
                if not terms:
                    del self._carried[tag]

    def _enrol(self, group: _Group, count: _Count) -> None:
        if group not in count.groups and self.selects(count.query, group.profile):
            count.groups.add(group)
            group.counts.append(count)
            slots = self._grid.slots
            for node, pods in group.per_node.items():
                if node in slots:
                    count.per_node[slots[node]] += pods

    def _add_count(self, query: Query) -> _Count:
        count = _Count(query, self._grid.size)
        for tag in query.tags:
            self._counts_by_tag.setdefault(tag, set()).add(count)
            for group in self._groups_by_tag.get(tag, ()):
                self._enrol(group, count)
        return count

    def _remove_count(self, count: _Count) -> None:
        for group in count.groups:
            group.counts.remove(count)
        for tag in set(count.query.tags):
            self._counts_by_tag[tag].remove(count)
            if not self._counts_by_tag[tag]:
                del self._counts_by_tag[tag]

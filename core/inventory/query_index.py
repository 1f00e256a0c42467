"""Finds the queries that may select a pod, without looking at the rest.

A query is filed under the least crowded of its requirements, and under its namespaces. So a label that every release
of a chart shares, or one selector in a thousand namespaces, makes no long list.
"""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Query

K = TypeVar("K", bound=Hashable)

# A query that would be filed in more places than this is filed for every namespace at once.
_MOST_PLACES = 64


class QueryIndex(Generic[K]):
    def __init__(self) -> None:
        # tag: {namespace, or None for all: keys}
        self._keys: dict[str, dict[str | None, set[K]]] = {}
        self._places: dict[K, list[tuple[str, str | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, key: K, query: Query) -> None:
        choices = (self._places_of(query, tags) for tags in query.tag_choices())
        self._places[key] = places = min(choices, key=self._crowd)
        for tag, namespace in places:
            self._keys.setdefault(tag, {}).setdefault(namespace, set()).add(key)

    def remove(self, key: K) -> None:
        for tag, namespace in self._places.pop(key):
            by_namespace = self._keys[tag]
            by_namespace[namespace].remove(key)
            if not by_namespace[namespace]:
                del by_namespace[namespace]
            if not by_namespace:
                del self._keys[tag]

    def candidates(self, profile: Profile) -> set[K]:
        """All whose queries select the pod, and perhaps others."""
        return set().union(*self._lists_for(profile)) if self._keys else set()

    def _lists_for(self, profile: Profile) -> Iterator[set[K]]:
        for tag in profile.tags:
            if by_namespace := self._keys.get(tag):
                yield from (by_namespace[each] for each in (None, profile.namespace) if each in by_namespace)

    @staticmethod
    def _places_of(query: Query, tags: tuple[str, ...]) -> list[tuple[str, str | None]]:
        namespaces = query.only_namespaces()
        if namespaces is None or len(namespaces) * len(tags) > _MOST_PLACES:
            return [(tag, None) for tag in set(tags)]
        return [(tag, namespace) for tag in set(tags) for namespace in set(namespaces)]

    def _crowd(self, places: list[tuple[str, str | None]]) -> int:
        return sum(len(self._keys[tag].get(namespace, ())) for tag, namespace in places if tag in self._keys)

"""Which of many node selectors each node matches, and answers that depend on nothing else about a node."""

from collections.abc import Callable, Container, Hashable, Iterable

import numpy as np
from cachetools import LRUCache

from deadreckon.core.inventory.grid import Grid, Mask, Numbers
from deadreckon.core.inventory.selectors import matches
from deadreckon.core.placement.volumes.claims import Terms
from deadreckon.schemas import names
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.selectors import NODE_NAME

Places = frozenset[Terms]

_QUESTIONS = 32
_NOWHERE: Places = frozenset()
# Every node has it. Terms that name no label's value are found by it.
_ANY_NODE = ("", "")


class NodePlaces:
    """A place is the terms of a volume, a capacity or a class. An answer is worked out again only where one changed."""

    def __init__(self, size: int, places: Iterable[Terms]) -> None:
        self.size = size
        self.at: list[Places] = [_NOWHERE] * size
        self._memo: object = None
        self._facts: list[NodeFact | None] = [None] * size
        self._slots: dict[Terms, set[int]] = {}
        self._labels: dict[Terms, set[tuple[str, str]]] = {}
        self._by_label: dict[tuple[str, str], set[Terms]] = {}
        self._changed: set[Terms] = set()
        # question: its answers by slot, and where those are out of date
        self._answers: LRUCache[Hashable, tuple[Numbers, Mask]] = LRUCache(_QUESTIONS)
        for place in places:
            self._index(place)

    def note(self, place: Terms, exists: bool) -> None:
        """It is new or gone, or what it has is changed."""
        if exists or place in self._slots:
            self._changed.add(place)
        else:
            self._changed.discard(place)

    def is_current(self, grid: Grid) -> bool:
        """As far as nodes go."""
        return grid.memo is self._memo

    def follow(self, grid: Grid, places: Container[Terms]) -> None:
        stale = [] if self.is_current(grid) else self._follow_nodes(grid)
        for place in self._changed:
            if place not in self._slots:
                self._index(place)
                for slot in np.flatnonzero(grid.matching_any(place)).tolist():
                    self._slots[place].add(slot)
                    self.at[slot] |= {place}
            stale += self._slots[place]
            if place not in places:
                self._forget(place)
        self._changed.clear()
        if stale:
            slots = np.array(stale)
            for _, is_stale in self._answers.values():
                is_stale[slots] = True

    def answers(self, question: Hashable, answer_at: Callable[[Places], int]) -> Numbers:
        """By slot. The caller must not change them."""
        if question not in self._answers:
            self._answers[question] = np.zeros(self.size, np.int64), np.ones(self.size, np.bool_)
        answers, is_stale = self._answers[question]
        if slots := np.flatnonzero(is_stale).tolist():
            places = [self.at[slot] for slot in slots]
            found = {each: answer_at(each) for each in set(places)}
            answers[slots] = [found[each] for each in places]
            is_stale[:] = False
        return answers

    def _follow_nodes(self, grid: Grid) -> list[int]:
        self._memo, moved = grid.memo, []
        for slot, (name, is_present) in enumerate(zip(grid.names, grid.present.tolist(), strict=True)):
            if (fact := grid.facts[name] if is_present else None) is self._facts[slot]:
                continue
            self._facts[slot] = fact
            if (places := self._matched_by(fact) if fact else _NOWHERE) != self.at[slot]:
                for place in self.at[slot] - places:
                    self._slots[place].remove(slot)
                for place in places:
                    self._slots[place].add(slot)
                self.at[slot] = places
                moved.append(slot)
        return moved

    def _matched_by(self, node: NodeFact) -> Places:
        labels = {**node["labels"], NODE_NAME: node["name"]}
        candidates = {place for label in (_ANY_NODE, *labels.items()) for place in self._by_label.get(label, ())}
        return frozenset([place for place in candidates if any(matches(term, labels) for term in place)])

    def _index(self, place: Terms) -> None:
        self._slots[place], labels = set(), self._labels.setdefault(place, set())
        for term in place:
            choices = [[(key, value) for value in values] for key, operator, values in term if operator == "In"]
            labels.update(min([each for each in choices if each] or [[_ANY_NODE]], key=self._crowding))
        for label in labels:
            self._by_label.setdefault(label, set()).add(place)

    def _crowding(self, labels: list[tuple[str, str]]) -> int:
        """A local volume may name its zone too, and must not be filed under that."""
        if labels[0][0] in (names.HOSTNAME, NODE_NAME):
            return -1
        return sum(len(self._by_label.get(label, ())) for label in labels)

    def _forget(self, place: Terms) -> None:
        for slot in self._slots.pop(place):
            self.at[slot] -= {place}
        for label in self._labels.pop(place):
            self._by_label[label].remove(place)
            if not self._by_label[label]:
                del self._by_label[label]

"""The nodes as columns of arrays, so that one numpy operation judges all of them.

A node's slot is an accident of history and differs after a restore. Only `name_order` may break a tie.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from deadreckon.core.inventory.selectors import Selector, satisfies
from deadreckon.core.placement.cache import Cache
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.selectors import NODE_NAME

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

TAINTS = "node taints"
_NOT_READY = ("node.kubernetes.io/not-ready", "", "NoSchedule")
_UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node unschedulable"


class Column:
    """One attribute of every node, each distinct value as a number. Zero is absence."""

    def __init__(self, size: int) -> None:
        self.ids: Numbers = np.zeros(size, np.int64)
        self.id_of: dict[Hashable, int] = {None: 0}

    def set(self, slot: int, value: Hashable) -> None:
        self.ids[slot] = self.id_of.setdefault(value, len(self.id_of))


class Grid:
    def __init__(self) -> None:
        self.facts: dict[str, NodeFact] = {}
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        self.size = 0
        self.present: Mask = np.zeros(0, np.bool_)
        # Rises whenever anything that was computed from the nodes may be out of date.
        self.epoch = 0
        self._vacant: list[int] = []
        self._columns = Cache[str, Column]()
        self._name_order: Numbers | None = None

    def put(self, fact: NodeFact) -> None:
        name = fact["name"]
        if name not in self.slots:
            if not self._vacant:
                self._grow()
            slot = self.slots[name] = self._vacant.pop()
            self.names[slot] = name
            self.present[slot] = True
            self._name_order = None
        self.facts[name] = fact
        self._write_columns(self.slots[name], fact)

    def remove(self, name: str) -> None:
        slot = self.slots.pop(name)
        del self.facts[name]
        self.present[slot] = False
        self._vacant.append(slot)
        self._write_columns(slot, None)

    def _grow(self) -> None:
        added = self.size // 4 + 8
        self._vacant = list(reversed(range(self.size, self.size + added)))
        self.size += added
        self.names += [""] * added
        self.present = np.concatenate([self.present, np.zeros(added, np.bool_)])
        self._columns.clear()

    def _write_columns(self, slot: int, fact: NodeFact | None) -> None:
        self.epoch += 1
        for key, column in list(self._columns.items()):
            column.set(slot, fact and _attribute(fact, key))
            if len(column.id_of) > 2 * self.size:
                del self._columns[key]

    def column(self, key: str) -> Column:
        column = self._columns.find(key)
        if column is None:
            column = Column(self.size)
            for name, fact in self.facts.items():
                column.set(self.slots[name], _attribute(fact, key))
            self._columns.keep(key, column)
        return column

    def name_order(self) -> Numbers:
        if self._name_order is None:
            self._name_order = np.zeros(self.size, np.int64)
            self._name_order[[self.slots[name] for name in sorted(self.slots)]] = np.arange(len(self.slots))
        return self._name_order

    def matching(self, selector: Selector) -> Mask:
        found = self.present.copy()
        for key, operator, values in selector:
            column = self.column(key)
            if operator in ("In", "NotIn"):
                accepted = np.full(len(column.id_of), operator == "NotIn")
                accepted[[column.id_of[value] for value in values if value in column.id_of]] = operator == "In"
            else:
                labels = (None if value is None else str(value) for value in column.id_of)
                accepted = np.array([satisfies(label, operator, values) for label in labels])
            found &= accepted[column.ids]
        return found

    def matching_any(self, selectors: tuple[Selector, ...]) -> Mask:
        found = np.zeros(self.size, np.bool_)
        for selector in selectors:
            found |= self.matching(selector)
        return found


def _attribute(fact: NodeFact, key: str) -> Hashable:
    if key == NODE_NAME:
        return fact["name"]
    if key == UNSCHEDULABLE:
        return fact["unschedulable"] or None
    if key == TAINTS:
        taints = [tuple(taint) for taint in fact["taints"]]
        # The node controller taints a node that is not ready, but only a moment later.
        if not fact["ready"] and all(taint[0] != _UNREACHABLE for taint in taints):
            taints.append(_NOT_READY)
        return tuple(taints) or None
    return fact["labels"].get(key)

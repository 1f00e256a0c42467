"""The nodes as columns of arrays, so that one numpy operation judges all of them.

A node's slot is an accident of history and differs after a restore. Only `name_order` may break a tie.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from deadreckon.core.inventory.images import Images
from deadreckon.core.inventory.selectors import Selector, satisfies
from deadreckon.core.inventory.zones import Zones
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.names import ZONE

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

# A label's key, NODE_NAME, or a function of the node that returns None for absence.
Attribute = str | Callable[[NodeFact], Hashable]
T = TypeVar("T")

CACHED = 256
# Slots kept vacant, so that a trial's nodes fit without resizing every array.
_SPARE = 8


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
        # What was computed from the nodes. Any change replaces it, and a trial puts the old one back.
        self.memo: dict[type, Any] = {}
        self._vacant: list[int] = []
        self._columns: LRUCache[Attribute, Column] = LRUCache(CACHED)
        self._name_order: Numbers | None = None
        self._label_keys = Counter[str]([NODE_NAME])
        self._zones: Zones | None = None
        self.images = Images()
        # image: the VM hosts that have it cached
        self.image_holders: dict[str, set[str]] = {}

    def derived(self, make: type[T]) -> T:
        """The one instance of `make` for the nodes as they are now."""
        try:
            found: T = self.memo[make]
        except KeyError:
            found = self.memo[make] = make()
        return found

    def put(self, fact: NodeFact, is_trial: bool = False) -> None:
        name = fact["name"]
        if name not in self.slots:
            if len(self._vacant) <= (0 if is_trial else _SPARE):
                self._grow()
            slot = self.slots[name] = self._vacant.pop()
            self.names[slot] = name
            self.present[slot] = True
            self._name_order = self._zones = None
        else:
            if fact["labels"].get(ZONE) != self.facts[name]["labels"].get(ZONE):
                self._zones = None
            self._unindex(self.facts[name])
        for image in fact.get("images", ()):
            self.image_holders.setdefault(image, set()).add(name)
        self._label_keys.update(fact["labels"].keys())
        self.put_images(fact)
        self._write_columns(self.slots[name], fact)

    def put_images(self, fact: NodeFact) -> None:
        """Enough for a known node of which only `imageSizes` has changed. What was derived from the nodes stays."""
        self.facts[fact["name"]] = fact
        self.images.put(self.slots[fact["name"]], fact.get("imageSizes", ""))

    def remove(self, name: str) -> None:
        slot = self.slots.pop(name)
        self._unindex(self.facts.pop(name))
        self.present[slot] = False
        self._vacant.append(slot)
        self._zones = None
        self.images.put(slot, "")
        self._write_columns(slot, None)

    def has_label(self, key: str) -> bool:
        """Whether any node has."""
        return key in self._label_keys

    def _unindex(self, fact: NodeFact) -> None:
        for image in fact.get("images", ()):
            self.image_holders[image].remove(fact["name"])
            if not self.image_holders[image]:
                del self.image_holders[image]
        for key in fact["labels"]:
            self._label_keys[key] -= 1
            if not self._label_keys[key]:
                del self._label_keys[key]

    def _grow(self) -> None:
        added = self.size // 8 + 2 * _SPARE
        self._vacant[:0] = reversed(range(self.size, self.size + added))
        self.size += added
        self.names += [""] * added
        self.present = np.concatenate([self.present, np.zeros(added, np.bool_)])
        self._columns.clear()
        self.images.grow(self.size)

    def _write_columns(self, slot: int, fact: NodeFact | None) -> None:
        self.memo = {}
        for attribute, column in list(self._columns.items()):
            column.set(slot, fact and _value(fact, attribute))
            if len(column.id_of) > 2 * self.size:
                del self._columns[attribute]

    def column(self, attribute: Attribute) -> Column:
        try:
            return self._columns[attribute]
        except KeyError:
            column = Column(self.size)
        # Keys that no node has are endless, and would push the real ones out of the cache.
        if isinstance(attribute, str) and not self.has_label(attribute):
            return column
        self._columns[attribute] = column
        for name, fact in self.facts.items():
            column.set(self.slots[name], _value(fact, attribute))
        return column

    def names_of(self, nodes: Mask) -> list[str]:
        return sorted(self.names[slot] for slot in np.flatnonzero(nodes).tolist())

    def name_order(self) -> Numbers:
        if self._name_order is None:
            self._name_order = np.zeros(self.size, np.int64)
            self._name_order[[self.slots[name] for name in sorted(self.slots)]] = np.arange(len(self.slots))
        return self._name_order

    def mask_of(self, names: Iterable[str]) -> Mask:
        """Those of these nodes that exist."""
        mask = np.zeros(self.size, np.bool_)
        mask[[self.slots[name] for name in names if name in self.slots]] = True
        return mask

    def zones(self) -> Zones:
        if self._zones is None:
            self._zones = Zones(self.column(ZONE).ids, self.present)
        return self._zones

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


def _value(fact: NodeFact, attribute: Attribute) -> Hashable:
    if callable(attribute):
        return attribute(fact)
    return fact["name"] if attribute == NODE_NAME else fact["labels"].get(attribute)

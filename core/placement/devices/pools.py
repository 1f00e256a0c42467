"""The devices that drivers publish, by pool and by node. Only a pool's highest generation counts."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from deadreckon.core.inventory.selectors import Selector, frozen
from deadreckon.schemas.base import Json, compact
from deadreckon.schemas.kinds.selectors import NODE_NAME
from deadreckon.schemas.stored.rows import ObjectRow

# Names of attributes and capacities, without their domains. None for all.
Reads = frozenset[str] | None


class Device(NamedTuple):
    # DRIVER/POOL/NAME
    id: str
    driver: str
    fact: Json
    # Where it is reached: from this node, else from those that match one of the terms, else from all.
    node: str
    terms: tuple[Selector, ...] | None

    @property
    def reach(self) -> tuple[Selector, ...] | None:
        return (((NODE_NAME, "In", (self.node,)),),) if self.node else self.terms

    def traits(self, reads: Reads) -> bytes:
        """All that a selector which reads these can tell of it."""
        parts = self.fact["attributes"], self.fact["capacity"]
        if reads is not None:
            parts = _only(parts[0], reads), _only(parts[1], reads)
        return compact(orjson.dumps((self.driver, *parts), option=orjson.OPT_SORT_KEYS))

    def attribute(self, qualified: str) -> tuple[type, object] | None:
        """With its type, since 1 is not True."""
        attributes, (domain, _, name) = self.fact["attributes"], qualified.rpartition("/")
        value = attributes.get(qualified, attributes.get(name) if domain == self.driver else None)
        return None if value is None else (type(value), value)


def _only(traits: Json, names: frozenset[str]) -> Json:
    return {name: value for name, value in traits.items() if name.rpartition("/")[2] in names} if names else {}


class Slice(NamedTuple):
    # DRIVER/POOL
    pool: str
    name: str
    node: str
    terms: tuple[Selector, ...] | None
    devices: tuple[Device, ...]
    # Of its pool: "incomplete"; or "invalid", and then it has no devices.
    flaw: str


def pool_of(fact: Json) -> str:
    return f"{fact['driver']}/{fact['pool']}"


class DevicePools:
    """Call `refresh` before reading it."""

    def __init__(self, rows: Mapping[str, ObjectRow]) -> None:
        self._rows = rows
        self._names: dict[str, set[str]] = {}
        self._slices: dict[str, list[Slice]] = {}
        self.stale: set[str] = set()
        self.devices: dict[str, Device] = {}
        # node: {name: slice}. Those that no one node has to itself are under "".
        self.by_node: dict[str, dict[str, Slice]] = {}
        for name in rows:
            self.slice_changed(name, None)

    def slice_changed(self, name: str, before: Json | None) -> None:
        if before:
            self._names[pool_of(before)].discard(name)
            self.stale.add(pool_of(before))
        if row := self._rows.get(name):
            self._names.setdefault(pool_of(row.fact), set()).add(name)
            self.stale.add(pool_of(row.fact))

    def refresh(self) -> set[str]:
        """Returns the keys of `by_node` that have changed."""
        old = [each for pool in self.stale for each in self._slices.pop(pool, ())]
        for each in old:
            del self.by_node[each.node][each.name]
            if not self.by_node[each.node]:
                del self.by_node[each.node]
            for device in each.devices:
                self.devices.pop(device.id, None)
        changed = {each.node for each in old}
        for pool in self.stale:
            if not self._names[pool]:
                del self._names[pool]
                continue
            self._slices[pool] = slices = _current(pool, [self._rows[name].fact for name in self._names[pool]])
            for each in slices:
                self.by_node.setdefault(each.node, {})[each.name] = each
                self.devices |= {device.id: device for device in each.devices}
                changed.add(each.node)
        self.stale = set()
        return changed


def _current(pool: str, facts: list[Json]) -> list[Slice]:
    generation = max(fact["generation"] for fact in facts)
    facts = [fact for fact in facts if fact["generation"] == generation]
    names = [device["name"] for fact in facts for device in fact["devices"]]
    is_invalid = len(set(names)) < len(names) or any("unreadable" in fact for fact in facts)
    is_incomplete = any(fact["sliceCount"] != len(facts) for fact in facts)
    slices = []
    for fact in facts:
        node, terms = fact.get("node", ""), tuple(map(frozen, fact["nodeTerms"])) if "nodeTerms" in fact else None
        offered = () if is_invalid else fact["devices"]
        devices = tuple([Device(f"{pool}/{each['name']}", fact["driver"], each, node, terms) for each in offered])
        flaw = "invalid" if is_invalid else "incomplete" if is_incomplete else ""
        slices.append(Slice(pool, fact["name"], node, terms, devices, flaw))
    return slices

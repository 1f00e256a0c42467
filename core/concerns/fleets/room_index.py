"""Keeps every ready or busy room in an index, by all that a request can select or rank it by."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core.concerns.fleets.bitmap_index import BitmapIndex
from deadreckon.core.concerns.fleets.contents import Contents
from deadreckon.core.concerns.fleets.node_standing import node_standing
from deadreckon.core.concerns.fleets.room_values import RoomValues
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact

# Tags. The others are "ready", "occupied", ("fleet", FLEET), ("version", FLEET, VERSION), ("node", NODE),
# ("label", KEY), ("label", KEY, VALUE), ("counters" or "lists", NAME) and ("value", LIST, VALUE).
OFFERED_LAST = "offered last"
UNREACHABLE = "are on unreachable nodes"
DRAINED = "are on nodes that are being drained"
UNSURE = "are silent, not Ready, or not accounted for since history was lost"
BACKLOGGED = "have too many allocations that their servers have not reported"
WITHHELD = (UNREACHABLE, DRAINED, UNSURE, BACKLOGGED)
# A number. The others are ("counters" or "lists", NAME, "count" or "available").
MATCHES_ON_NODE = "matches on its node"


class _Indexed(NamedTuple):
    tags: tuple[Hashable, ...]
    node: str
    has_match: bool
    values: RoomValues


_ABSENT = _Indexed((), "", False, RoomValues({}, {}, {}, {}))


class RoomIndex(Listener):
    def __init__(self, state: State, rooms: Rooms, contents: Contents) -> None:
        self._state = state
        self._rooms = rooms
        self._contents = contents
        self._index = BitmapIndex()
        self._indexed: dict[str, tuple[int, _Indexed]] = {}
        self._on_node: defaultdict[str, set[str]] = defaultdict(set)
        # By node, as the index has them.
        self._matches: dict[str, int] = {}
        self._stale = set(rooms.rows)
        contents.observers.append(self._room_changed)

    def _room_changed(self, key: str) -> None:
        if key in self._rooms.rows or key in self._indexed:
            self._stale.add(key)
        else:
            self._stale.discard(key)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if name in self._on_node and node_standing(before) != node_standing(self._state.nodes.get(name)):
            self._stale.update(self._on_node[name])

    def current(self) -> BitmapIndex:
        if self._stale:
            for key in sorted(self._stale):
                self._update(key)
            self._stale.clear()
        return self._index

    def _update(self, key: str) -> None:
        index, new = self._index, self._describe(key)
        if new is _ABSENT and key not in self._indexed:
            return
        slot, old = self._indexed.get(key) or (index.add(key), _ABSENT)
        if old.tags != new.tags:
            index.flip(slot, set(old.tags).symmetric_difference(new.tags))
        if old.node != new.node:
            self._move(key, slot, old.node, new.node)
        if old.has_match != new.has_match or old.node != new.node:
            if old.has_match:
                self._count_match(old.node, -1)
            if new.has_match:
                self._count_match(new.node, 1)
        had, has = old.values, new.values
        if had.labels != has.labels:
            index.flip(slot, _differing_labels(had.labels, has.labels))
        if had.counters != has.counters:
            self._update_counted(slot, "counters", had.counters, has.counters)
        if had.lists != has.lists:
            self._update_counted(slot, "lists", had.lists, has.lists)
        self._indexed[key] = slot, new
        if new is _ABSENT:
            del self._indexed[key]
            index.remove(key)

    def _move(self, key: str, slot: int, before: str, node: str) -> None:
        self._index.renumber(1 << slot, MATCHES_ON_NODE, self._matches.get(before, 0), self._matches.get(node, 0))
        self._index.flip(slot, [("node", each) for each in (before, node) if each])
        if before:
            self._on_node[before].remove(key)
            if not self._on_node[before]:
                del self._on_node[before]
        if node:
            self._on_node[node].add(key)

    def _count_match(self, node: str, gain: int) -> None:
        before = self._matches.pop(node, 0)
        self._index.renumber(self._index.tagged(("node", node)), MATCHES_ON_NODE, before, before + gain)
        if before + gain:
            self._matches[node] = before + gain

    def _update_counted(self, slot: int, kind: str, old: Json, new: Json) -> None:
        index, room = self._index, 1 << slot
        for name in old | new:
            before, after = old.get(name, {}), new.get(name, {})
            if not (before and after):
                index.flip(slot, [(kind, name)])
            (count_before, available_before), (count, available) = _numbers(before), _numbers(after)
            index.renumber(room, (kind, name, "count"), count_before, count)
            index.renumber(room, (kind, name, "available"), available_before, available)
            if kind == "lists":
                values: Iterable[str] = set(before.get("values", ())).symmetric_difference(after.get("values", ()))
                index.flip(slot, (("value", name, value) for value in values))

    def _describe(self, key: str) -> _Indexed:
        room = self._rooms.rows.get(key)
        pod = self._rooms.pod_of(room) if room and room.state in ("ready", "busy") else None
        if room is None or pod is None:
            return _ABSENT
        fleet, row = fleet_key(room), self._contents.row(key)
        has_match = room.state == "busy" and bool(room.report != "reserved" or room.claimed or room.request)
        standing = node_standing(self._state.nodes.get(pod.node))
        is_unsure = has_match and (room.warned or not row.is_heard or row.unsure_until_at or "ready" not in pod.fact)
        tags: list[Hashable] = [("fleet", fleet), ("version", fleet, room.version)]
        if room.state == "ready":
            tags.append("ready")
        if has_match:
            tags.append("occupied")
        if standing != "fine":
            tags.append(OFFERED_LAST if standing == "leaving" else UNREACHABLE)
        if room.drain:
            tags.append(DRAINED)
        if is_unsure:
            tags.append(UNSURE)
        if self._contents.is_backlogged(key):
            tags.append(BACKLOGGED)
        return _Indexed(tuple(tags), pod.node, has_match and bool(pod.node), self._contents.values(key))


def _differing_labels(old: Json, new: Json) -> list[Hashable]:
    """The tags that only one of the two gives a room."""
    tags: list[Hashable] = []
    for these, others in ((old, new), (new, old)):
        for name, value in these.items():
            if name not in others:
                tags += ("label", name), ("label", name, value)
            elif others[name] != value:
                tags.append(("label", name, value))
    return tags


def _numbers(counted: Json) -> tuple[int, int]:
    """How much a counter or a list holds, and how much more it can."""
    count = len(counted["values"]) if "values" in counted else counted.get("count", 0)
    return count, max(counted.get("capacity", 0) - count, 0)

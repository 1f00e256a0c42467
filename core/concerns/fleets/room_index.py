"""Keeps every ready or busy room in an index, by all that a request can select or rank it by."""

from collections import Counter, defaultdict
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

# Tags. The others are "ready", "occupied", ("fleet", FLEET), ("version", FLEET, VERSION), ("label", KEY),
# ("label", KEY, VALUE), ("counters" or "lists", NAME) and ("value", LIST, VALUE).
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
        # node: {room: slot}
        self._on_node: defaultdict[str, dict[str, int]] = defaultdict(dict)
        # By node, as the index has them.
        self._matches = Counter[str]()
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
            gains = Counter[str]()
            for key in sorted(self._stale):
                self._update(key, gains)
            for node, gain in gains.items():
                before = self._matches.pop(node, 0)
                self._index.renumber(self._on_node.get(node, {}).values(), MATCHES_ON_NODE, before, before + gain)
                if before + gain:
                    self._matches[node] = before + gain
            self._stale.clear()
            self._index.commit()
        return self._index

    def _update(self, key: str, gains: Counter[str]) -> None:
        index, new = self._index, self._describe(key)
        if new is _ABSENT and key not in self._indexed:
            return
        slot, old = self._indexed.get(key) or (index.add(key), _ABSENT)
        if old.tags != new.tags:
            index.flip(slot, set(old.tags).symmetric_difference(new.tags))
        if (old.node, old.has_match) != (new.node, new.has_match):
            gains[old.node] -= old.has_match
            gains[new.node] += new.has_match
        if old.node != new.node:
            self._move(key, slot, old.node, new.node)
        if old.values.labels != new.values.labels:
            index.flip(slot, (("label", *label) for label in old.values.labels.items() ^ new.values.labels.items()))
            index.flip(slot, (("label", name) for name in old.values.labels.keys() ^ new.values.labels.keys()))
        self._update_counted(slot, "counters", old.values.counters, new.values.counters)
        self._update_counted(slot, "lists", old.values.lists, new.values.lists)
        self._indexed[key] = slot, new
        if new is _ABSENT:
            del self._indexed[key]
            index.remove(key)

    def _move(self, key: str, slot: int, before: str, node: str) -> None:
        self._index.renumber([slot], MATCHES_ON_NODE, self._matches[before], self._matches[node])
        if before:
            del self._on_node[before][key]
            if not self._on_node[before]:
                del self._on_node[before]
        if node:
            self._on_node[node][key] = slot

    def _update_counted(self, slot: int, kind: str, old: Json, new: Json) -> None:
        index = self._index
        for name in old.keys() | new.keys() if old != new else ():
            before, after = old.get(name, {}), new.get(name, {})
            if not (before and after):
                index.flip(slot, [(kind, name)])
            for number, was, now in zip(("count", "available"), _numbers(before), _numbers(after), strict=True):
                index.renumber([slot], (kind, name, number), was, now)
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
        conditions = (
            ("ready", room.state == "ready"),
            ("occupied", has_match),
            (OFFERED_LAST, standing == "leaving"),
            (UNREACHABLE, standing == "unreachable"),
            (DRAINED, room.drain),
            (UNSURE, is_unsure),
            (BACKLOGGED, self._contents.is_backlogged(key)),
        )
        tags = (("fleet", fleet), ("version", fleet, room.version), *(tag for tag, holds in conditions if holds))
        return _Indexed(tags, pod.node, has_match and bool(pod.node), self._contents.values(key))


def _numbers(counted: Json) -> tuple[int, int]:
    """How much a counter or a list holds, and how much more it can."""
    count = len(counted["values"]) if "values" in counted else counted.get("count", 0)
    return count, max(counted.get("capacity", 0) - count, 0)

"""Publishes each room's state and contents: for its own server, for kubectl and for matchmakers."""

import hashlib

import orjson
from typing_extensions import override

from deadreckon.core.concerns.fleets.contents import Contents, key_of
from deadreckon.core.concerns.fleets.room_values import RoomValues
from deadreckon.core.concerns.fleets.rooms import Rooms, room_key
from deadreckon.core.concerns.fleets.timers import ROOM_STATUS
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.fleet_commands import RoomPhase, RoomStatus
from deadreckon.schemas.fleet_rows import ContentsRow, RoomRow
from deadreckon.schemas.kinds.node import NodeFact

_PHASES: dict[str, RoomPhase] = {
    "stray": "missing",
    "starting": "starting",
    "unknown": "starting",
    "ready": "ready",
    "failed": "failed",
    "deleting": "deleting",
}
_MISSING = {"version": "", "state": "missing", "node": "", "host": "", "ports": [], "allocations": 0, "pending": []}
# As a row's `sent`: equal to no status.
_SEND_AGAIN = "again"


def phase_of(room: RoomRow, row: ContentsRow) -> RoomPhase:
    if room.state != "busy":
        return _PHASES[room.state]
    unconfirmed = (pending for pending in row.pending if row.seen is not None or pending["holds"])
    if room.request or any(not pending["backfill"] for pending in unconfirmed):
        return "allocated"
    return "reserved" if room.report == "reserved" and not room.claimed else "occupied"


def _as_published(pending: Json) -> Json:
    return {
        "number": pending["number"],
        "counters": pending.get("counters", {}),
        "lists": pending.get("lists", {}),
        "metadata": pending.get("metadata", {}),
    }


class RoomStatuses(Listener):
    def __init__(self, state: State, rooms: Rooms, contents: Contents) -> None:
        self._state = state
        self._rooms = rooms
        self._contents = contents
        # For this step, in order. room: (its names, the command's reason)
        self._urgent: dict[str, tuple[Json, str]] = {}
        contents.observers.append(self.changed)

    def place_of(self, room: RoomRow) -> Json:
        pod = self._rooms.pod_of(room)
        name = pod.node if pod else ""
        node = self._state.nodes.get(name)
        return {"node": name, "host": (node and node["address"]) or name, "ports": self._rooms.ports_of(room)}

    def status(self, key: str) -> Json:
        """Without the room's names."""
        if (room := self._rooms.rows.get(key)) is None:
            return _MISSING | RoomValues({}, {}, {}, {}).as_fields()
        row = self._contents.row(key)
        return {
            **({"uid": room.uid} if room.uid else {}),
            "version": room.version,
            "state": phase_of(room, row),
            **self.place_of(room),
            **self._contents.values(key).as_fields(),
            "allocations": row.allocations,
            "pending": list(map(_as_published, row.pending)),
        }

    def changed(self, key: str) -> None:
        state, room = self._state, self._rooms.rows.get(key)
        if not state.logic.matches_rooms:
            return
        if row := self._contents.ensure_row(key, room) if room else self._contents.rows.get(key):
            state.timers.no_later_than(ROOM_STATUS, key, max(state.now, row.sent_at + SECOND))

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        node = self._state.nodes.get(name)
        if (before and before["address"]) != (node and node["address"]):
            for room in filter(None, map(self._rooms.of_pod, self._state.pods.on(name))):
                self.changed(room_key(room.namespace, room.fleet, room.name))

    @override
    def start_over(self) -> None:
        for key in sorted(self._rooms.rows):
            self.changed(key)

    def asked(self, data: Json) -> None:
        self._urgent[key_of(data)] = data, "asked"

    def send_in_this_step(self, key: str, reason: str) -> None:
        room = self._rooms.rows[key]
        self._urgent.setdefault(key, ({"namespace": room.namespace, "fleet": room.fleet, "room": room.name}, reason))

    def server_is_behind(self, key: str) -> None:
        if self._contents.has_sdk(self._rooms.rows[key]) and not self._state.cluster.shadow:
            self.send_in_this_step(key, "its server is behind")
        else:
            self._contents.rows[key].sent = _SEND_AGAIN
            self._contents.rows.touch(key)
            self.changed(key)

    def send_urgent(self) -> None:
        urgent, self._urgent = self._urgent, {}
        for key, (names, reason) in urgent.items():
            self._send(key, names, reason, unless="")

    def publish(self, key: str) -> None:
        state, rows, room = self._state, self._contents.rows, self._rooms.rows.get(key)
        row = rows[key]
        if state.now < row.sent_at + SECOND:
            self.changed(key)
            return
        is_ours = room and room.state != "stray" and self._contents.declared(room)
        if (is_ours or row.sent) and not state.cluster.shadow:
            self._send(key, {"namespace": row.namespace, "fleet": row.fleet, "room": row.name}, "changed", row.sent)
        if room is None:
            rows.drop(key)

    def _send(self, key: str, names: Json, reason: str, unless: str) -> None:
        encoded = orjson.dumps(self.status(key), option=orjson.OPT_SORT_KEYS)
        if (digest := hashlib.blake2b(encoded, digest_size=8).hexdigest()) == unless:
            return
        namespace, fleet, room = names["namespace"], names["fleet"], names["room"]
        self._state.emit(
            RoomStatus, namespace=namespace, fleet=fleet, room=room, **orjson.loads(encoded), reason=reason
        )
        if (row := self._contents.rows.get(key)) and not self._state.cluster.shadow:
            row.sent, row.sent_at = digest, self._state.now
            self._contents.rows.touch(key)

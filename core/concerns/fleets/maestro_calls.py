"""What Maestro's calls mean for a room: the order of those in one second, its matches, its players and its metadata."""

import orjson

from deadreckon.core.concerns.fleets.contents import Contents, key_of
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.forwarding import Forwarding
from deadreckon.core.concerns.fleets.pending import PendingAllocations
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.concerns.fleets.unknown_fleets import UnknownFleets
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import RoomRow
from deadreckon.schemas.maestro import MATCHES, METADATA, PLAYER_JOIN, PLAYERS, RUNNING_MATCHES
from deadreckon.schemas.room_contents import MOST_LIST_VALUES


class MaestroCalls:
    def __init__(
        self,
        fleets: Declarations,
        rooms: Rooms,
        contents: Contents,
        pending: PendingAllocations,
        forwarding: Forwarding,
        unknown: UnknownFleets,
    ) -> None:
        self._fleets = fleets
        self._rooms = rooms
        self._contents = contents
        self._pending = pending
        self._forwarding = forwarding
        self._unknown = unknown

    def reported(self, data: Json) -> None:
        """Every report comes through here, since matchmakers hear of those from any sender."""
        key, room = self._rooms.get_or_add(data["namespace"], data["fleet"], data["room"])
        self._unknown.reported(room)
        report = self._as_report(key, room, data) if "maestro" in data else data
        is_late = room.sequence is not None and report.get("sequence", room.sequence) < room.sequence
        self._pending.reported(report)
        if not is_late:
            self._forwarding.reported(room, data["status"], data.get("maestro", {}))

    def _as_report(self, key: str, room: RoomRow, data: Json) -> Json:
        report, details, sequence = dict(data), data["maestro"], data.get("sequence")
        running = details["runningMatches"]
        if counters := self._declared_set(key, room, "counters", MATCHES):
            if running and data["status"] == "ready" and counters[MATCHES]["capacity"] > 1:
                # Such a server says `ready` for as long as it can take another match.
                report["status"] = "occupied"
            count = max(running, int(report["status"] == "occupied"))
            report.setdefault("counters", counters | {MATCHES: counters[MATCHES] | {"count": count}})
        has_ended = room.report == "occupied" and report["status"] == "ready"
        if has_ended and (lists := self._declared_set(key, room, "lists", PLAYERS)):
            # Not every server says that each player has left.
            report.setdefault("lists", _with_players(lists, []))
        annotations = self._contents.row(key).annotations
        updated = {name: value for name, value in annotations.items() if name != RUNNING_MATCHES}
        if running and not counters:
            updated[RUNNING_MATCHES] = str(running)
        # The client's own pings have none, which is no change.
        if details.get("metadata"):
            updated[METADATA] = orjson.dumps(details["metadata"], option=orjson.OPT_SORT_KEYS).decode()
        if updated != annotations:
            report.setdefault("annotations", updated)
        if sequence is None:
            return report
        if details["call"] == "status":
            room.change_sequence = max(sequence, room.change_sequence or sequence)
        elif sequence == room.change_sequence and report["status"] in {"starting", "ready"} - {room.report}:
            # Timestamps are whole seconds, and the client pings from another thread. This one left before the change.
            report["sequence"] = sequence - 1
        return report

    def announced(self, data: Json) -> None:
        key = key_of(data)
        room = self._rooms.rows.get(key) or RoomRow(data["namespace"], data["fleet"], data["room"], heard_at=0)
        self._forwarding.announced(room, data)
        if "player" in data and room.report and (lists := self._declared_set(key, room, "lists", PLAYERS)):
            players = [each for each in lists[PLAYERS]["values"] if each != data["player"]]
            players += [data["player"]] if data["event"] == PLAYER_JOIN else []
            names = {name: data[name] for name in ("namespace", "fleet", "room")}
            self._pending.reported(names | {"status": room.report, "lists": _with_players(lists, players)})

    def _declared_set(self, key: str, room: RoomRow, kind: str, name: str) -> Json:
        """The room's counters or lists as last reported, or nothing unless its fleet declares the one of this name."""
        fleet = self._fleets.rows.get(fleet_key(room))
        declared: Json = (fleet.declared.get(kind, {}) if fleet else {}) | (room.settings or {}).get(kind, {})
        return declared | (getattr(self._contents.row(key), kind) or {}) if name in declared else {}


def _with_players(lists: Json, players: list[str]) -> Json:
    return lists | {PLAYERS: lists[PLAYERS] | {"values": players[-MOST_LIST_VALUES:]}}

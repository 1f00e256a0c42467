"""What each room holds: its server's last report, plus the allocations that the report does not include yet."""

from collections.abc import Callable

from deadreckon.core.concerns.fleets import room_values
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.room_values import RoomValues
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key, room_key
from deadreckon.core.concerns.fleets.timers import ROOM_HOLD
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import ROOM_CONTENTS, ContentsRow, RoomRow, RoomState
from deadreckon.schemas.limits import size_of
from deadreckon.schemas.room_contents import BACKLOG_BYTES, MOST_LABELS, MOST_PENDING

CHANGES = ("counters", "lists", "metadata")
COUNTED = {"counters": room_values.changed_counters, "lists": room_values.changed_lists}
IDLE = ("starting", "ready")
_EMPTY = ContentsRow("", "", "")


class Contents:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self.rows = state.store.table(ROOM_CONTENTS)
        # Told the key of a room whose state or contents may have changed, or that is gone.
        self.observers: list[Callable[[str], None]] = []
        self._counted: dict[str, RoomValues] = {}
        # Most refreshes of a room, such as for a ping, change none of this.
        self._outlines = {key: _outline(room) for key, room in rooms.rows.items()}
        rooms.on_refresh, rooms.on_drop = self._room_refreshed, self._room_dropped

    def row(self, key: str) -> ContentsRow:
        """For reading only."""
        return self.rows.get(key, _EMPTY)

    def ensure_row(self, key: str, room: RoomRow) -> ContentsRow:
        return self.rows.get(key) or self.rows.put(key, ContentsRow(room.namespace, room.fleet, room.name))

    def declared(self, room: RoomRow) -> Json | None:
        fleet = self._fleets.rows.get(fleet_key(room))
        return fleet.declared if fleet else None

    def has_sdk(self, room: RoomRow) -> bool:
        return "sdk" in (room.settings or self.declared(room) or ())

    def values(self, key: str) -> RoomValues:
        """As the model counts them. Not to be changed."""
        if known := self._counted.get(key):
            return known
        room, row = self._rooms.rows[key], self.row(key)
        pod = self._rooms.pod_of(room)
        # A room that was found busy may hold anything.
        initial = room.settings if room.settings and room.state in IDLE else {}
        values = RoomValues(
            {**(pod.fact.get("labels", {}) if pod else {}), **row.labels, **row.given.get("labels", {})},
            row.annotations | row.given.get("annotations", {}),
            initial.get("counters", {}) if row.counters is None else row.counters,
            initial.get("lists", {}) if row.lists is None else row.lists,
        )
        for pending in row.pending:
            values = room_values.changed(values, pending)
        self._counted[key] = values
        return values

    def is_backlogged(self, key: str) -> bool:
        """Too much awaits its server's report for it to take another allocation."""
        row = self.row(key)
        if not row.pending and not row.given:
            return False
        return len(row.pending) >= MOST_PENDING or size_of((row.pending, row.given)) > BACKLOG_BYTES

    def changed(self, key: str) -> None:
        """Call after any change to its row."""
        self._counted.pop(key, None)
        for observer in self.observers:
            observer(key)

    def note_values(self, key: str, values: RoomValues) -> None:
        """From a caller that has counted them already."""
        self._counted[key] = values

    def _room_refreshed(self, key: str, before: RoomState, pod_changed: bool) -> None:
        room = self._rooms.rows[key]
        outline = _outline(room)
        if self._outlines.get(key) == outline and not pod_changed:
            return
        self._outlines[key] = outline
        if before == "busy" and room.state in IDLE and (row := self.rows.get(key)):
            # The next match starts afresh. Agones keeps an allocation's labels, so its servers expect that.
            row.pending, row.given = [], row.given if self.has_sdk(room) and _leaves_space(row.given) else {}
            for kind in COUNTED.keys() - row.reported:
                setattr(row, kind, None)
            self.rows.touch(key)
        self.changed(key)

    def _room_dropped(self, key: str) -> None:
        self._outlines.pop(key, None)
        self._state.timers.cancel(ROOM_HOLD, key)
        if row := self.rows.get(key):
            # It stays until the room's last status is out.
            self.rows.put(key, ContentsRow(row.namespace, row.fleet, row.name, sent=row.sent, sent_at=row.sent_at))
        self.changed(key)


def _leaves_space(given: Json) -> bool:
    """Matches that each bring new keys would otherwise fill a ready room, until no allocation could have it."""
    return max(map(len, given.values()), default=0) <= MOST_LABELS and size_of(given) <= BACKLOG_BYTES // 2


def _outline(room: RoomRow) -> tuple[object, ...]:
    initial = (room.settings.get("counters"), room.settings.get("lists")) if room.settings else (None, None)
    return room.state, room.report, room.version, room.drain, room.warned, room.claimed, bool(room.request), initial


def key_of(data: Json) -> str:
    return room_key(data["namespace"], data["fleet"], data["room"])

"""What each room holds: its server's last report, plus the allocations that the report does not include yet.

A server that sends `seen` says which those are. For any other, an addition is pending until a report accounts for it
or its hold lapses.
"""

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
from deadreckon.schemas.room_contents import BACKLOG_BYTES, MOST_PENDING

CHANGES = ("counters", "lists", "metadata")
_COUNTED = {"counters": room_values.changed_counters, "lists": room_values.changed_lists}
_METADATA = ("labels", "annotations")
_IDLE = ("starting", "ready")
_WITHOUT_MATCH = ("starting", "ready", "reserved")
_EMPTY = ContentsRow("", "", "")


class Contents:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self.rows = state.store.table(ROOM_CONTENTS)
        # Told the key of a room whose state or contents may have changed, or that is gone.
        self.observers: list[Callable[[str], None]] = []
        # Told of a report whose `seen` is behind.
        self.on_behind: Callable[[str], None] = lambda _: None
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
        initial = room.settings if room.settings and room.state in _IDLE else {}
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

    def _changed(self, key: str) -> None:
        self._counted.pop(key, None)
        for observer in self.observers:
            observer(key)

    def _room_refreshed(self, key: str, before: RoomState, pod_changed: bool) -> None:
        room = self._rooms.rows[key]
        outline = _outline(room)
        if self._outlines.get(key) == outline and not pod_changed:
            return
        self._outlines[key] = outline
        if before == "busy" and room.state in _IDLE and (row := self.rows.get(key)):
            # The next match starts afresh. Agones keeps an allocation's labels, so its servers expect that.
            row.pending, row.given = [], row.given if self.has_sdk(room) else {}
            for kind in _COUNTED.keys() - row.reported:
                setattr(row, kind, None)
            self.rows.touch(key)
        self._changed(key)

    def _room_dropped(self, key: str) -> None:
        self._outlines.pop(key, None)
        self._state.timers.cancel(ROOM_HOLD, key)
        if row := self.rows.get(key):
            # It stays until the room's last status is out.
            self.rows.put(key, ContentsRow(row.namespace, row.fleet, row.name, sent=row.sent, sent_at=row.sent_at))
        self._changed(key)

    def _begin_match(self, room: RoomRow, row: ContentsRow) -> None:
        """From here on it keeps the counters and lists that it was made with."""
        for kind in _COUNTED:
            if room.state in _IDLE and getattr(row, kind) is None:
                setattr(row, kind, (room.settings or {}).get(kind))

    def allocate(self, key: str, request: str, changes: Json) -> int:
        """Returns the allocation's number."""
        room = self._rooms.rows[key]
        row = self.ensure_row(key, room)
        after = room_values.changed(self.values(key), changes)
        self._begin_match(room, row)
        self._add_pending(key, request, row.allocations + 1, changes, is_backfill=room.state == "busy")
        self._counted[key] = after
        return row.allocations

    def restore(self, allocation: Json) -> None:
        """Count again an allocation that was published before history was lost."""
        key, room = self._rooms.get_or_add(allocation["namespace"], allocation["fleet"], allocation["room"])
        row, number = self.ensure_row(key, room), allocation.get("number")
        if number is not None and row.seen is not None and number <= row.seen:
            return
        if number is not None and "changes" in allocation:
            self._add_pending(
                key, allocation["request"], number, allocation["changes"], allocation.get("backfill", False)
            )
            return
        self._rooms.hold(key, allocation["request"])
        row.allocations, row.unsure_until_at = max(row.allocations, number or 0), room.held_until_at
        self._settle(key)

    def _add_pending(self, key: str, request: str, number: int, changes: Json, is_backfill: bool) -> None:
        room, row = self._rooms.rows[key], self.rows[key]
        has_sdk = self.has_sdk(room)
        if (has_sdk or row.seen is not None) and room.report in ("", *_WITHOUT_MATCH):
            # No hold lapses for it: it is occupied until its server says otherwise.
            room.report = "occupied"
        self._rooms.hold(key, request)
        row.allocations = max(row.allocations, number)
        terms = {"until": room.held_until_at, "backfill": is_backfill, "holds": is_backfill or has_sdk}
        row.pending.append({"number": number, **terms, **changes})
        row.pending.sort(key=lambda pending: pending["number"])
        self._settle(key)

    def reported(self, data: Json) -> None:
        if not self._state.logic.matches_rooms:
            self._rooms.room_reported(data)
            return
        key, room = self._rooms.get_or_add(data["namespace"], data["fleet"], data["room"])
        row, status, seen = self.ensure_row(key, room), data["status"], data.get("seen")
        if room.sequence is not None and data.get("sequence", room.sequence) < room.sequence:
            self._rooms.room_reported(data)
            return
        before = _stored(row)
        row.is_heard = True
        if status in ("occupied", "reserved"):
            self._begin_match(room, row)
        if seen is None and row.seen is None:
            self._account_by_values(row, data)
            is_premature = self.has_sdk(room) and any(pending["holds"] for pending in row.pending)
        else:
            included = (row.seen or 0) if seen is None else seen
            self._account_by_number(row, data, included)
            is_premature = included < row.allocations
            if not is_premature and not row.unsure_until_at:
                room.request = ""
        if is_premature and status in _WITHOUT_MATCH and room.report == "occupied":
            data = {**data, "status": "occupied"}
        room.claimed = _is_claimed(row)
        if _stored(row) != before:
            self._arm(key, row)
            self.rows.touch(key)
            self._changed(key)
        self._rooms.room_reported(data)
        if seen is not None and seen < row.allocations:
            self.on_behind(key)

    def _account_by_number(self, row: ContentsRow, report: Json, seen: int) -> None:
        if seen < (row.seen or 0):
            # Its values lack changes that are no longer pending.
            return
        row.seen, row.allocations = seen, max(row.allocations, seen)
        _take_report(row, report)
        for pending in row.pending:
            if pending["number"] <= seen:
                _keep_changes(row, pending, but=report)
        row.pending = [pending for pending in row.pending if pending["number"] > seen]

    def _account_by_values(self, row: ContentsRow, report: Json) -> None:
        counters, earlier = report.get("counters", {}), row.counters or {}
        rises = {
            name: max(now["count"] - earlier[name]["count"], 0) for name, now in counters.items() if name in earlier
        }
        _take_report(row, report)
        left = []
        for pending in row.pending:
            rest = dict(pending)
            if not rest["backfill"]:
                # The room was empty.
                rises = {name: now["count"] for name, now in counters.items()} | rises
            if "counters" in rest:
                rest["counters"] = room_values.unaccounted_counters(rest["counters"], counters, rises)
            if "lists" in rest:
                rest["lists"] = room_values.unaccounted_lists(rest["lists"], report.get("lists", {}))
            if report["status"] == "occupied":
                _keep_metadata(row, rest.pop("metadata", {}), but={})
                changes = (change for kind in _COUNTED for change in rest.get(kind, {}).values())
                rest["holds"] = rest["backfill"] and any(change.get("add") for change in changes)
            if report["status"] != "occupied" or rest.get("counters") or rest.get("lists"):
                left.append(rest)
        row.pending = left

    def lapse(self, key: str) -> None:
        row, now = self.rows[key], self._state.now
        if row.unsure_until_at <= now:
            row.unsure_until_at = 0
        if row.seen is None:
            for pending in row.pending:
                if pending["until"] <= now:
                    # What the server never reports, only we count.
                    _keep_changes(row, pending, but=dict.fromkeys(row.reported))
            row.pending = [pending for pending in row.pending if pending["until"] > now]
        self._settle(key)

    def _settle(self, key: str) -> None:
        room, row = self._rooms.rows[key], self.rows[key]
        self._arm(key, row)
        self.rows.touch(key)
        self._changed(key)
        if room.claimed != _is_claimed(row):
            room.claimed = not room.claimed
            self._rooms.refresh(key)

    def _arm(self, key: str, row: ContentsRow) -> None:
        due = [pending["until"] for pending in row.pending] if row.seen is None else []
        if due := [*due, row.unsure_until_at] if row.unsure_until_at else due:
            self._state.timers.no_later_than(ROOM_HOLD, key, min(due))


def _outline(room: RoomRow) -> tuple[object, ...]:
    initial = tuple(map((room.settings or {}).get, _COUNTED))
    return room.state, room.report, room.version, room.drain, room.warned, room.claimed, bool(room.request), initial


def _stored(row: ContentsRow) -> tuple[object, ...]:
    """All that a report can change. It replaces these, and never changes one in place."""
    values = row.labels, row.annotations, row.counters, row.lists
    return row.is_heard, row.seen, row.reported, row.given, row.pending, values


def _is_claimed(row: ContentsRow) -> bool:
    if row.seen is None:
        return any(pending["holds"] for pending in row.pending)
    return row.seen < row.allocations or bool(row.unsure_until_at)


def _take_report(row: ContentsRow, report: Json) -> None:
    for kind in _COUNTED:
        if kind in report:
            setattr(row, kind, report[kind])
            row.reported = sorted({*row.reported, kind})
    for kind in _METADATA:
        if kind in report and (before := getattr(row, kind)) != (now := report[kind]):
            if given := row.given.get(kind):
                # Whoever wrote a key last has it.
                row.given = row.given | {kind: {k: v for k, v in given.items() if before.get(k) == now.get(k)}}
            setattr(row, kind, now)


def _keep_changes(row: ContentsRow, pending: Json, but: Json) -> None:
    """Make an allocation's changes a part of the row, except where the report `but` has its own values."""
    for kind, apply in _COUNTED.items():
        if kind not in but and (result := apply(getattr(row, kind) or {}, pending.get(kind, {}))):
            setattr(row, kind, result)
    _keep_metadata(row, pending.get("metadata", {}), but)


def _keep_metadata(row: ContentsRow, metadata: Json, but: Json) -> None:
    for kind, values in metadata.items():
        merged = row.given.get(kind, {}) | values
        row.given = row.given | {
            kind: {k: v for k, v in merged.items() if k not in values or k not in but.get(kind, ())}
        }


def key_of(data: Json) -> str:
    return room_key(data["namespace"], data["fleet"], data["room"])

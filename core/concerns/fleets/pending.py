"""Adds allocations to a room's contents, and settles them against its server's reports.

A server that sends `seen` says which allocations a report includes. For any other, an addition is pending until a
report accounts for it or its hold lapses.
"""

from collections.abc import Callable
from operator import itemgetter

from deadreckon.core.concerns.fleets import room_values
from deadreckon.core.concerns.fleets.contents import COUNTED, IDLE, Contents
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.timers import ROOM_HOLD
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import ContentsRow, RoomRow

_METADATA = ("labels", "annotations")
_WITHOUT_MATCH = ("starting", "ready", "reserved")


class PendingAllocations:
    def __init__(self, state: State, rooms: Rooms, contents: Contents, on_behind: Callable[[str], None]) -> None:
        """`on_behind` is told the key of a room whose report has a `seen` that is behind."""
        self._state = state
        self._rooms = rooms
        self._contents = contents
        self._rows = contents.rows
        self._on_behind = on_behind

    def _begin_match(self, room: RoomRow, row: ContentsRow) -> None:
        """From here on it keeps the counters and lists that it was made with."""
        for kind in COUNTED if room.state in IDLE else ():
            if getattr(row, kind) is None:
                setattr(row, kind, (room.settings or {}).get(kind))

    def allocate(self, key: str, request: str, changes: Json) -> int:
        """Returns the allocation's number."""
        room = self._rooms.rows[key]
        row = self._contents.ensure_row(key, room)
        after = room_values.changed(self._contents.values(key), changes)
        self._begin_match(room, row)
        is_backfill = room.state == "busy"
        if (is_backfill or row.seen is not None) and span(self._rooms.timeouts(room).hold_seconds):
            # Ahead of its hold, which keeps it busy either way. `_settle` would have to refresh it again.
            room.claimed = True
        self._add_pending(key, request, row.allocations + 1, changes, is_backfill)
        self._contents.note_values(key, after)
        return row.allocations

    def restore(self, allocation: Json) -> None:
        """Count again an allocation that was published before history was lost."""
        key, room = self._rooms.get_or_add(allocation["namespace"], allocation["fleet"], allocation["room"])
        row, number = self._contents.ensure_row(key, room), allocation.get("number")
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
        room, row = self._rooms.rows[key], self._rows[key]
        has_sdk = self._contents.has_sdk(room)
        if (has_sdk or row.seen is not None) and room.report in ("", *_WITHOUT_MATCH):
            # No hold lapses for it: it is occupied until its server says otherwise.
            room.report = "occupied"
        self._rooms.hold(key, request)
        row.allocations = max(row.allocations, number)
        terms = {"until": room.held_until_at, "backfill": is_backfill, "holds": is_backfill or has_sdk}
        row.pending.append({"number": number, **terms, **changes})
        row.pending.sort(key=itemgetter("number"))
        self._settle(key)

    def reported(self, data: Json) -> None:
        if not self._state.logic.matches_rooms:
            self._rooms.room_reported(data)
            return
        key, room = self._rooms.get_or_add(data["namespace"], data["fleet"], data["room"])
        row, status, seen = self._contents.ensure_row(key, room), data["status"], data.get("seen")
        if room.sequence is not None and data.get("sequence", room.sequence) < room.sequence:
            self._rooms.room_reported(data)
            return
        before = _stored(row)
        row.is_heard = True
        if status in ("occupied", "reserved"):
            self._begin_match(room, row)
        if seen is None and row.seen is None:
            self._account_by_values(row, data)
            is_premature = self._contents.has_sdk(room) and any(pending["holds"] for pending in row.pending)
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
            self._rows.touch(key)
            self._contents.changed(key)
        self._rooms.room_reported(data)
        if seen is not None and seen < row.allocations:
            self._on_behind(key)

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
                changes = (change for kind in COUNTED for change in rest.get(kind, {}).values())
                rest["holds"] = rest["backfill"] and any(change.get("add") for change in changes)
            if report["status"] != "occupied" or rest.get("counters") or rest.get("lists"):
                left.append(rest)
        row.pending = left

    def lapse(self, key: str) -> None:
        row, now = self._rows[key], self._state.now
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
        room, row = self._rooms.rows[key], self._rows[key]
        self._arm(key, row)
        self._rows.touch(key)
        self._contents.changed(key)
        if room.claimed != _is_claimed(row):
            room.claimed = not room.claimed
            self._rooms.refresh(key)

    def _arm(self, key: str, row: ContentsRow) -> None:
        due = [pending["until"] for pending in row.pending] if row.seen is None else []
        if due := [*due, row.unsure_until_at] if row.unsure_until_at else due:
            self._state.timers.no_later_than(ROOM_HOLD, key, min(due))


def _stored(row: ContentsRow) -> tuple[object, ...]:
    """All that a report can change. It replaces these, and never changes one in place."""
    values = row.labels, row.annotations, row.counters, row.lists
    return row.is_heard, row.seen, row.reported, row.given, row.pending, values


def _is_claimed(row: ContentsRow) -> bool:
    if row.seen is None:
        return any(pending["holds"] for pending in row.pending)
    return row.seen < row.allocations or bool(row.unsure_until_at)


def _take_report(row: ContentsRow, report: Json) -> None:
    for kind in COUNTED:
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
    for kind, apply in COUNTED.items():
        if kind not in but and (result := apply(getattr(row, kind) or {}, pending.get(kind, {}))):
            setattr(row, kind, result)
    _keep_metadata(row, pending.get("metadata", {}), but)


def _keep_metadata(row: ContentsRow, metadata: Json, but: Json) -> None:
    for kind, values in metadata.items():
        merged = row.given.get(kind, {}) | values
        row.given = row.given | {
            kind: {k: v for k, v in merged.items() if k not in values or k not in but.get(kind, ())}
        }

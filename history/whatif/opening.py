"""The snapshot that a history continues, retold as the events that would lead to it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

import orjson

from deadreckon.core.concerns.fleets.room_values import RoomValues, changed
from deadreckon.history.history import History
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_rows import ContentsRow
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.schemas.stored.rows import decode_row

_Rows = dict[str, list[tuple[str, Any]]]


def opening_entries(history: History) -> list[Entry]:
    """One entry, or none for a history that starts from nothing."""
    if history.start is None:
        return []
    rows: _Rows = defaultdict(list)
    for (_, full_key), stored in sorted(history.start.rows()):
        section, _, key = full_key.partition("/")
        rows[section].append((key, decode_row(section, stored)))
    facts: list[Fact] = [{"type": event_type, "data": data} for event_type, data in _events(rows)]
    return [Entry(history.cluster, history.start.offset, history.start.time, facts, live=True)]


def _events(rows: _Rows) -> Iterator[tuple[str, Json]]:
    for _, cluster in rows["cluster"]:
        yield "policy.changed", cluster.policy
        if cluster.paused:
            yield "acting.paused", {}
        for kind in (kind for kind, state in sorted(cluster.lists.items()) if state.complete):
            for change in ("started", "ended"):
                yield f"list.{change}", {"kind": kind, "list": "snapshot", "resourceVersion": ""}
        yield "mode.changed", {"mode": "shadow" if cluster.shadow else "live"}
    for each in KINDS.values():
        yield from ((f"{each.word}.observed", row.fact) for _, row in rows[each.name])
    for pod in (*(pod for _, row in rows["bound"] for pod in row.pods), *(row for _, row in rows["pod"])):
        yield "pod.observed", pod.fact
    for key, row in rows["verdicts"]:
        version = dict(zip(("namespace", "workload", "version"), orjson.loads(key), strict=True))
        for check, verdict in sorted(row.checks.items()):
            yield "check.reported", {**version, "check": check, "status": verdict.status}
    for _, pool in rows["pool"]:
        yield "pool.declared", pool.declared
        if pool.deleted:
            yield "pool.deleted", {"name": pool.declared["name"]}
    for _, fleet in rows["fleet"]:
        if fleet.declared and not fleet.deleted:
            yield "fleet.declared", fleet.declared
    contents = {key: _contents(row) for key, row in rows["contents"]}
    for key, room in rows["room"]:
        if room.state == "busy" or (room.state == "ready" and contents.get(key)):
            name = {"namespace": room.namespace, "fleet": room.fleet, "room": room.name}
            status = "occupied" if room.state == "busy" else "ready"
            yield "room.reported", {**name, "status": status, **contents.get(key, {})}


def _contents(row: ContentsRow) -> Json:
    labels, annotations = row.labels | row.given.get("labels", {}), row.annotations | row.given.get("annotations", {})
    values = reduce(changed, row.pending, RoomValues(labels, annotations, row.counters or {}, row.lists or {}))
    return {part: held for part, held in values._asdict().items() if held}

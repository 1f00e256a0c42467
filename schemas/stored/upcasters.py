"""Records of older formats, brought up to date as they are read, a version at a time.

Each step also has its inverse, because a cluster whose logic is not yet raised is still written in the old format.
Digests are of the stored bytes, so they are checked before any of this.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from deadreckon.schemas.base import Json
from deadreckon.schemas.stored.versions import check_format

ENTRY = "entry"
CHECKPOINT = "checkpoint"
EXPORT = "export"


def row_of(section: str) -> str:
    return f"row {section}"


class Migration(NamedTuple):
    # ENTRY, CHECKPOINT (a snapshot's closing record is one), EXPORT (its header), or `row_of` a section.
    record: str
    # The format that `up` leads to, from the one before.
    format: int
    up: Callable[[Json], Json]
    down: Callable[[Json], Json]


# Format 1 kept the version at which a barrier was reached in the place of the barrier's name.
_REACHED = "reached at "


def _split_barrier(row: Json) -> Json:
    if row["barrier"].startswith(_REACHED):
        return {**row, "barrier": "", "barrier_version": int(row["barrier"].removeprefix(_REACHED))}
    return {**row, "barrier_version": 0}


def _join_barrier(row: Json) -> Json:
    joined = dict(row)
    if version := joined.pop("barrier_version"):
        joined["barrier"] = f"{_REACHED}{version}"
    return joined


def _without(row: Json, *fields: str) -> Json:
    return {key: row[key] for key in row if key not in fields}


def _added(section: str, since: int, *fields: str) -> Migration:
    """Fields with defaults, which an older format's rows lack."""
    return Migration(row_of(section), since, dict, lambda row: _without(row, *fields))


def _host_without_images(row: Json) -> Json:
    holders = {uid: _without(each, "image") for uid, each in row["holders"].items()}
    return _without(row, "failed_images", "started_images") | {"holders": holders}


# Oldest first. A kind of record that a format left unchanged has no line.
MIGRATIONS = (
    Migration(row_of("cluster"), 2, _split_barrier, _join_barrier),
    _added("drain", 2, "workloads", "returned", "progressed_at", "emptied_at"),
    _added(
        "room",
        3,
        "claimed",
        "change_sequence",
        "revision",
        "is_fallback",
        "settings",
        "pulling_at",
        "watched_since",
        "node_standing",
        "arrival_standing",
        "is_refused",
        "serving_since_at",
        "maturity",
        "has_had_match",
    ),
    Migration(row_of("host"), 3, dict, _host_without_images),
    _added(
        "fleet",
        3,
        "last_served",
        "fallback",
        "crashes",
        "crash_count",
        "answers",
        "stall_warned_at",
        "early_crashes",
        "is_crash_looping",
    ),
    _added("verdicts", 3, "images"),
    _added("drain", 4, "cause"),
    _added("dry", 4, "cause", "saving", "partners", "new_nodes"),
)


def upcast(record: str, stored: Json, found: Any) -> Json:
    """`found` is the format that it states. Raises TooNew."""
    check_format(found)
    for migration in MIGRATIONS:
        if migration.record == record and migration.format > found:
            stored = migration.up(stored)
    return stored


def downcast(record: str, current: Json, wanted: int) -> Json:
    for migration in reversed(MIGRATIONS):
        if migration.record == record and migration.format > wanted:
            current = migration.down(current)
    return current


def differs_in(record: str, wanted: int) -> bool:
    return any(migration.record == record and migration.format > wanted for migration in MIGRATIONS)

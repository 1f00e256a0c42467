"""Table rows: everything that can influence a command. The core works on these same objects.

A row's key starts with its section's name. Times named `*_at` are on the model's clock, which stands still while
we are absent or paused. Nothing may depend on the order of a dict's keys: stored rows have them sorted.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from deadreckon.schemas.base import Json, compact
from deadreckon.schemas.concerns.permits import Permit
from deadreckon.schemas.concerns.registry import CONCERN_SCHEMAS
from deadreckon.schemas.declarations import ChunkRow, RowSection
from deadreckon.schemas.heartbeats import HEARTBEAT_ROWS
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.upcasters import differs_in, downcast, row_of, upcast
from deadreckon.schemas.stored.versions import FORMAT

# table, key
RowKey = tuple[str, str]
TABLES = ("nodes", "pods", "launches", "permits", "rooms", "revision")


@dataclass(slots=True)
class ListState:
    complete: bool = False
    # list id: the number of that list among all that have started
    open: dict[str, int] = field(default_factory=dict)
    # open list id: the resourceVersion that its start stated, or zero
    versions: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class ClusterRow:
    offset: int = -1
    time: int = 0
    # How far the model's clock is behind the journal's.
    stood_still: int = 0
    logic: int = 0
    live: bool = False
    revision: int = 0
    revised_at: int = 0
    # As it was stated. What it leaves out takes the default of the logic.
    policy: Json = field(default_factory=dict)
    shadow: bool = False
    paused: bool = False
    # After lost history, going live or a new kind: what we still need before acting, and when to ask again.
    awaiting: Literal["", "barrier", "lists", "promotion"] = ""
    barrier: str = ""
    ask_again: int = 0
    lists: dict[str, ListState] = field(default_factory=dict)
    lists_started: int = 0
    arrivals: int = 0
    # The highest resourceVersion among the deleted pods whose tombstones were dropped.
    forgotten_version: int = 0
    # "partition:topic": offset, and position within the record
    sources: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The resourceVersion at which the barrier was reached. An older list of pods does not end the wait.
    barrier_version: int = 0


@dataclass(slots=True)
class TimerRow:
    due_at: int


@dataclass(slots=True)
class NoticeRow:
    """A command that waits until we may act."""

    type: str
    data: Json
    reason: str


@dataclass(slots=True)
class ObjectRow:
    fact: Json
    # How many lists had started when it was last seen during one.
    seen: int = 0


Stage = Literal[
    "gated", "queued", "stuck", "backoff", "reserved", "parked", "nominated", "preparing", "assumed", "grouped"
]


@dataclass(slots=True)
class Scheduling:
    """Our work on a pod that is not yet seen bound."""

    stage: Stage
    # Its age in the queue, on the journal's clock.
    since: int
    # The node that it is charged to.
    target: str = ""
    message: str = ""
    rejections: int = 0
    # The id of the latest copy of its bind, and whether the API server accepted one.
    command: str = ""
    accepted: bool = False
    shadow: bool = False
    victims: list[str] = field(default_factory=list)
    evicted_at: int = 0


@dataclass(slots=True)
class PodRow:
    fact: PodFact
    seen: int = 0
    # Its place among all pods seen arriving on nodes.
    arrival: int = 0
    vm_ended: bool = False
    scheduling: Scheduling | None = None
    permit: Permit | None = None


@dataclass(slots=True)
class NodePodsRow:
    """The bound, unfinished pods of one node."""

    changed_at: int
    pods: list[PodRow]


@dataclass(slots=True)
class LineRow:
    """What could help a line of identical pods that did not fit."""

    awake: bool = False
    # Nodes changed, so every pod's message may be out of date.
    stale: bool = False
    wants_room: bool = False
    wants_neighbours: bool = False
    tags: list[str] = field(default_factory=list)


CLUSTER = RowSection("cluster", "revision", ClusterRow)
TIMERS = RowSection("timer", "revision", TimerRow)
NOTICES = RowSection("notice", "revision", NoticeRow)
OFF_NODE = RowSection("pod", "pods", PodRow)
BY_NODE = RowSection("bound", "pods", NodePodsRow)
LINES = RowSection("line", "pods", LineRow)
TOMBSTONES = RowSection("tombstones", "pods", ChunkRow)
OBJECTS = {name: RowSection(name, kind.topic, ObjectRow) for name, kind in KINDS.items() if name != "Pod"}

_OF_KERNEL = (CLUSTER, TIMERS, NOTICES, HEARTBEAT_ROWS, OFF_NODE, BY_NODE, LINES, TOMBSTONES)
_OF_CONCERNS = (section for concern in CONCERN_SCHEMAS for section in concern.rows)
# section: (table, row)
SECTIONS: dict[str, tuple[str, type]] = {
    section.name: (section.table, section.row) for section in (*_OF_KERNEL, *OBJECTS.values(), *_OF_CONCERNS)
}
ROWS: dict[str, type] = {row.__name__: row for _, row in SECTIONS.values()}


def encode_row(row: object, section: str = "", stored_format: int = FORMAT) -> bytes:
    encoded = orjson.dumps({"format": stored_format, "row": row}, option=orjson.OPT_SORT_KEYS)
    if stored_format == FORMAT or not differs_in(row_of(section), stored_format):
        return compact(encoded)
    older = downcast(row_of(section), orjson.loads(encoded)["row"], stored_format)
    return compact(orjson.dumps({"format": stored_format, "row": older}))


def decode_row(section: str, stored: bytes) -> Any:
    return validated_row(section, parsed_row(section, stored))


def parsed_row(section: str, stored: bytes) -> Json:
    """In the current format, but not yet validated."""
    envelope = orjson.loads(stored)
    return upcast(row_of(section), envelope.get("row"), envelope.get("format"))


def validated_row(section: str, parsed: Json) -> Any:
    return _adapter(section).validate_python(parsed)


@cache
def _adapter(section: str) -> TypeAdapter[Any]:
    return TypeAdapter(SECTIONS[section][1])

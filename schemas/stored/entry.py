"""A journal entry, and its stored form on Kafka and in exports."""

from dataclasses import dataclass, field
from typing import NotRequired

import orjson
from typing_extensions import TypedDict

from deadreckon.schemas.base import BadInput, Json, format_time, parse_time
from deadreckon.schemas.stored.upcasters import ENTRY, downcast, upcast
from deadreckon.schemas.stored.versions import LOGIC, format_of, logic_numbered


class Fact(TypedDict):
    """One validated event in a journal entry."""

    type: str
    data: Json
    # topic, partition, offset, and position within that record
    source: NotRequired[tuple[str, int, int, int]]


@dataclass(slots=True)
class Entry:
    cluster: str
    # The record's offset in the journal topic; in a file of events, the entry's number.
    offset: int
    time: int
    events: list[Fact] = field(default_factory=list)
    # We were absent or lagging, so the time since the previous entry counts against no deadline.
    behind: bool = False
    # Made by a sequencer. A live model waits for its lists, and bounds its work per step.
    live: bool = False
    # What the sequencer knew the cluster's logic to be. A zombie's may be lower, and then the cluster's counts.
    logic: int = LOGIC

    def to_json(self) -> Json:
        """Without the offset, which Kafka assigns on appending. An export adds it."""
        stored_format = format_of(self.logic)
        entry = {
            "format": stored_format,
            "logic": self.logic,
            "cluster": self.cluster,
            "time": format_time(self.time),
            "behind": self.behind,
            "live": self.live,
            "events": self.events,
        }
        return downcast(ENTRY, entry, stored_format)

    def encode(self) -> bytes:
        return orjson.dumps(self.to_json())

    @classmethod
    def from_json(cls, stored: Json, offset: int) -> "Entry":
        stored = upcast(ENTRY, stored, stored.get("format"))
        try:
            logic = logic_numbered(stored["logic"]).number
            time = parse_time(stored["time"])
            events = _without_overtaken_reset(stored["events"], offset)
            return cls(stored["cluster"], offset, time, events, stored["behind"], stored["live"], logic)
        except KeyError as error:
            raise BadInput(error.args[0], "is required in a journal entry") from None

    @classmethod
    def decode(cls, stored: bytes, offset: int) -> "Entry":
        return cls.from_json(orjson.loads(stored), offset)


def _without_overtaken_reset(events: list[Fact], offset: int) -> list[Fact]:
    """A `history.lost` that names an offset counts only there. Elsewhere, its sequencer had missed some entries."""
    match events:
        case [{"type": "history.lost", "data": {"offset": expected}}, *_] if expected != offset:
            return events[1:]
    return events

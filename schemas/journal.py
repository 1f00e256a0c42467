"""A journal entry, and its stored form on Kafka and in exports."""

from dataclasses import dataclass, field

import orjson

from deadreckon.schemas.base import BadInput, Json, format_time, parse_time, quoted
from deadreckon.schemas.facts import Fact

# Of every stored record: entries, rows, markers and snapshots.
FORMAT = 1
# Raise this with any change that can alter a decision.
LOGIC = 1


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
    logic: int = LOGIC

    def to_json(self) -> Json:
        """Without the offset, which Kafka assigns on appending. An export adds it."""
        return {
            "format": FORMAT,
            "logic": self.logic,
            "cluster": self.cluster,
            "time": format_time(self.time),
            "behind": self.behind,
            "live": self.live,
            "events": self.events,
        }

    def encode(self) -> bytes:
        return orjson.dumps(self.to_json())

    @classmethod
    def from_json(cls, stored: Json, offset: int) -> "Entry":
        check_format(stored.get("format"))
        try:
            time = parse_time(stored["time"])
            events = _without_overtaken_reset(stored["events"], offset)
            return cls(stored["cluster"], offset, time, events, stored["behind"], stored["live"], stored["logic"])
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


def check_format(found: object) -> None:
    if found != FORMAT:
        raise BadInput("format", f"this release reads format {FORMAT}, not {quoted(found)}; upgrade deadreckon")

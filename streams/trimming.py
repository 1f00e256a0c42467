"""A copy of somebody else's record with only what we read, so that no `env` value reaches our topics."""

from collections.abc import Sequence
from typing import Any

import orjson

from deadreckon.schemas.base import BadInput, Json, compact
from deadreckon.schemas.intake import Admitted, trimmed_event
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.streams.log import Record
from deadreckon.streams.records import ReadInPart, events_in, parse_json, readable_rest, to_journal


def trimmed_record(record: Record, results: Sequence[Admitted | BadInput]) -> Record:
    """Any release reads the same facts from it, at the same positions. Raises BadInput if it outgrew a limit."""
    pairs = zip(events_in(record.value, record.headers), results, strict=True)
    events = [_trimmed(event, result, record.key or DEFAULT_CLUSTER.encode()) for event, result in pairs]
    try:
        value = orjson.dumps(events[0] if len(events) == 1 else events)
    except orjson.JSONEncodeError as error:
        raise BadInput("", str(error)) from None
    parse_json(value)
    headers = [(name, text) for name, text in record.headers if name.startswith("deadreckon-")]
    return record._replace(value=compact(value), headers=headers)


def _trimmed(event: Any, result: Admitted | BadInput, key: bytes) -> Json | None:
    """None keeps the place of an event that was refused."""
    if (admitted := to_journal(result)) is None:
        return None
    trimmed = trimmed_event(readable_rest(event) if isinstance(result, ReadInPart) else event, admitted)
    return trimmed if admitted.cluster.encode() == key else trimmed | {"cluster": admitted.cluster}

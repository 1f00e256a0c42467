"""From one Kafka record to its events: CloudEvents in structured or binary mode, arrays, and watch events.

Nothing here raises for bad input, and nothing here knows a Kafka client.
"""

import base64
import codecs
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import orjson

from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.intake import Admitted, admit
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.objects import stand_in
from deadreckon.schemas.unwrapping import OnSkipped, Unreadable, unwrap
from deadreckon.streams.limits import MAX_EVENTS_PER_RECORD, MAX_NESTING, MAX_RECORD_BYTES

Headers = Iterable[tuple[str, bytes | None]] | Mapping[str, bytes] | None

_BINARY_ATTRIBUTES = ("ce_type", "ce_time", "ce_cluster")
_ORJSON_NESTING = 254
# A longer text is all but sure to have more brackets than the limit on nesting.
_WORTH_COUNTING = 8 * 1024
_SLICE_BYTES = 8 * 1024
# As long as `[{"type":"pod.`, which no list within an object starts with.
_START_OF_ITEM = 14
_POD_EVENTS = ("pod.observed", "pod.deleted")


class ReadInPart(BadInput):
    """A pod with a field that cannot be read. Its sender is told, and the rest counts: it may be filling a node."""

    def __init__(self, error: BadInput, rest: Admitted) -> None:
        super().__init__(error.field, error.problem)
        self.rest = rest


def to_journal(result: Admitted | BadInput) -> Admitted | None:
    if isinstance(result, BadInput):
        return result.rest if isinstance(result, ReadInPart) else None
    return result


def read_record(
    key: bytes | None, value: bytes | None, headers: Headers = None, on_skipped: OnSkipped = None
) -> list[Admitted | BadInput]:
    """One result per event; its index is the event's position. A record that is wrong as a whole gives one."""
    try:
        if value and len(value) > _SLICE_BYTES and not _binary_attributes(headers):
            with contextlib.suppress(BadInput):
                return _read_in_slices(key, value, on_skipped)
        events = events_in(value, headers, on_skipped)
    except BadInput as error:
        return [error]
    return [_admit(event, key) for event in events]


def _read_in_slices(key: bytes | None, value: bytes, on_skipped: OnSkipped) -> list[Admitted | BadInput]:
    """Each slice is freed before the next is parsed, so the work stays in the processor's cache.

    Raises BadInput without the particulars, which only reading the record whole gives.
    """
    results: list[Admitted | BadInput] = []
    skipped: list[str] = []
    for document in _slices(value):
        results += [_admit(event, key) for event in _events_within(document, skipped.append, len(results))]
        del document
    for kind in skipped:
        if on_skipped:
            on_skipped(kind)
    return results


def _slices(text: bytes) -> Iterator[object]:
    """An array as several short ones, cut where an item seems to start as the first does.

    A cut within an item leaves a slice that is not JSON. Then the rest comes in one.
    """
    start, boundary = 1, b"}," + text[1:_START_OF_ITEM]
    if text.startswith(b"[{") and len(text) <= MAX_RECORD_BYTES:
        with contextlib.suppress(BadInput):
            while (end := text.find(boundary, start + _SLICE_BYTES) + 1) > 0:
                yield parse_json(b"[%b]" % text[start:end])
                start = end + 1
    yield parse_json(text[:1] + text[start:])


def events_in(value: bytes | None, headers: Headers = None, on_skipped: OnSkipped = None) -> list[object]:
    """The record's events, not yet validated."""
    attributes = _binary_attributes(headers)
    if not (attributes or value):
        raise BadInput("", "the record is empty")
    content = parse_json(value) if value else None
    document = {**attributes, "data": content} if attributes else content
    return _events_within(document, on_skipped)


def _events_within(document: object, on_skipped: OnSkipped, earlier: int = 0) -> list[object]:
    events = list(islice(decoded_events(document, on_skipped), MAX_EVENTS_PER_RECORD + 1 - earlier))
    if earlier + len(events) > MAX_EVENTS_PER_RECORD:
        raise BadInput("", f"the record holds more than the limit of {MAX_EVENTS_PER_RECORD} events")
    return events


def decoded_events(document: object, on_skipped: OnSkipped = None) -> Iterator[object]:
    """As `unwrap`, with `data` in place of CloudEvents' `data_base64`."""
    for event in unwrap(document, on_skipped):
        if isinstance(event, dict) and event.get("data_base64") is not None:
            try:
                yield from unwrap(_with_data(event), on_skipped)
            except BadInput as error:
                yield Unreadable(event, error.within("data_base64"))
        else:
            yield event


def _with_data(event: Json) -> Json:
    rest = dict(event)
    encoded = rest.pop("data_base64")
    if rest.get("data") is not None:
        raise BadInput("", "cannot stand beside `data`; give one of them")
    try:
        # MIME encoders break their lines.
        text = base64.b64decode("".join(str.split(encoded)), validate=True)
    except (TypeError, ValueError):
        raise BadInput("", f"{quoted(encoded)} is not base64") from None
    return rest | {"data": parse_json(text) if text else None}


def is_tombstone(value: bytes | None, headers: Headers) -> bool:
    """Kafka's mark that a key is deleted. A binary CloudEvent without data has no value either."""
    return value is None and not any(name.lower() == "ce_type" for name in dict(headers or ()))


def parse_json(text: bytes) -> object:
    """Parse within the limits on size and nesting."""
    if len(text) > MAX_RECORD_BYTES:
        raise BadInput("", f"{len(text)} bytes is above the limit of {MAX_RECORD_BYTES}")
    try:
        document = orjson.loads(text.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise BadInput("", f"not JSON: {error}") from None
    if len(text) > _WORTH_COUNTING or text.count(b"{") + text.count(b"[") > MAX_NESTING:
        check_nesting(document)
    return document


def check_nesting(document: object) -> None:
    # orjson refuses to write beyond a fixed depth, and finds that far sooner than a walk in Python would.
    for _ in range(_ORJSON_NESTING - MAX_NESTING):
        document = [document]
    try:
        orjson.dumps(document)
    except orjson.JSONEncodeError:
        raise BadInput("", f"nested deeper than the limit of {MAX_NESTING} levels") from None


def _binary_attributes(headers: Headers) -> dict[str, str]:
    if not headers:
        return {}
    found = {name.lower(): value for name, value in dict(headers).items() if value is not None}
    if "ce_type" not in found or found.get("content-type", b"").lower().startswith(b"application/cloudevents"):
        return {}
    try:
        return {name.removeprefix("ce_"): found[name].decode() for name in _BINARY_ATTRIBUTES if name in found}
    except UnicodeDecodeError:
        raise BadInput("", "a ce_ header is not UTF-8") from None


def _admit(event: object, key: bytes | None) -> Admitted | BadInput:
    try:
        named = isinstance(event, dict) and event.get("cluster")
        return _admit_or_salvage(event, key.decode() if key and not named else DEFAULT_CLUSTER)
    except BadInput as error:
        return error
    except UnicodeDecodeError:
        return BadInput("cluster", "is missing, and the record's key is not UTF-8")
    except Exception as error:  # Even an event that trips a fault of ours must not stop the stream.
        return BadInput("", f"cannot be read: {type(error).__name__}")


def _admit_or_salvage(event: object, cluster: str) -> Admitted | ReadInPart:
    try:
        return admit(event, cluster)
    except BadInput as error:
        if isinstance(event, dict) and event.get("type") in _POD_EVENTS and isinstance(event.get("data"), dict):
            with contextlib.suppress(BadInput):
                return ReadInPart(error, admit(readable_rest(event), cluster))
        raise


def readable_rest(pod_event: Json) -> Json:
    pod = pod_event["data"]
    return {**pod_event, "data": stand_in("Pod", pod) | {"list": pod.get("list")}}

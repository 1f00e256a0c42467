"""A refused record as it is kept on the dead-letters topic. Nothing here knows a Kafka client.

The key, value and headers are the original's, and headers named `deadreckon.*` add its origin and cause. A record too
large for that is packed whole and cut into parts, so it fits whatever topic it came from.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import orjson

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import Admitted
from deadreckon.streams.limits import BATCH_BYTES

Header = tuple[str, bytes | None]

_ORIGIN, _CAUSE, _POSITIONS, _PART = (f"deadreckon.{name}" for name in ("origin", "cause", "positions", "part"))
_CAUSES_KEPT = 10
_LONGEST_CAUSE = 500


class RefusedRecord(Protocol):
    """aiokafka's ConsumerRecord and Faust's Message are both this."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Iterable[Header] | None: ...


@dataclass(frozen=True)
class DeadLetter:
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    cause: str
    # Which of its events were refused, when others were admitted. Empty when all were refused.
    positions: tuple[int, ...] = ()

    @classmethod
    def of(cls, record: RefusedRecord, results: Sequence[Admitted | BadInput]) -> "DeadLetter | None":
        """One letter for all that `read_record` refused in a record, or None if it refused nothing."""
        refused = {position: result for position, result in enumerate(results) if isinstance(result, BadInput)}
        if not refused:
            return None
        causes = [
            (f"event {position}: {error}" if len(results) > 1 else str(error))[:_LONGEST_CAUSE]
            for position, error in list(refused.items())[:_CAUSES_KEPT]
        ]
        if len(refused) > _CAUSES_KEPT:
            causes.append(f"and {len(refused) - _CAUSES_KEPT} more")
        positions = tuple(refused) if len(refused) < len(results) else ()
        original = (record.key, record.value, tuple(record.headers or ()))
        return cls(record.topic, record.partition, record.offset, *original, "; ".join(causes), positions)

    @property
    def origin(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"

    def records(self) -> list[tuple[bytes | None, bytes | None, list[Header]]]:
        """Each key, value and headers to publish, in order and all to one partition."""
        ours: list[Header] = [
            (_ORIGIN, self.origin.encode()),
            (_CAUSE, self.cause.encode(errors="backslashreplace")),
            (_POSITIONS, orjson.dumps(self.positions)),
            (_PART, b""),
        ]
        headers_size = sum(len(name) * 4 + len(value or b"") + 8 for name, value in self.headers)
        if len(self.key or b"") + len(self.value or b"") + headers_size <= BATCH_BYTES:
            return [(self.key, self.value, [*ours, *self.headers])]
        head = [_text(self.key), [(name, _text(value)) for name, value in self.headers]]
        packed = orjson.dumps(head) + b"\n" + (self.value or b"")
        starts = range(0, len(packed), BATCH_BYTES)
        return [
            (None, packed[start : start + BATCH_BYTES], [*ours[:-1], (_PART, b"%d/%d" % (number, len(starts)))])
            for number, start in enumerate(starts, start=1)
        ]


class Assembler:
    """Fed the topic's records, it gives back their letters. One that a restart wrote twice comes once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._unfinished: dict[str, dict[int, bytes]] = {}

    def add(self, records: Iterable[RefusedRecord]) -> Iterator[DeadLetter]:
        for record in records:
            try:
                letter = _read(record, self._unfinished)
            except (KeyError, TypeError, ValueError):
                continue  # Not written by us.
            if letter and letter.origin not in self._seen:
                self._seen.add(letter.origin)
                yield letter


def assemble(records: Iterable[RefusedRecord]) -> Iterator[DeadLetter]:
    return Assembler().add(records)


def _read(record: RefusedRecord, unfinished: dict[str, dict[int, bytes]]) -> DeadLetter | None:
    headers = tuple(record.headers or ())
    ours = {name: (value or b"").decode() for name, value in headers[:4]}
    topic, partition, offset = ours[_ORIGIN].split("/")
    positions = tuple(orjson.loads(ours[_POSITIONS]))
    letter = DeadLetter(
        topic, int(partition), int(offset), record.key, record.value, headers[4:], ours[_CAUSE], positions
    )
    if not ours[_PART]:
        return letter
    number, count = map(int, ours[_PART].split("/"))
    parts = unfinished.setdefault(letter.origin, {})
    parts[number] = record.value or b""
    if len(parts) < count:
        return None
    head, _, value = b"".join(part for _, part in sorted(unfinished.pop(letter.origin).items())).partition(b"\n")
    key, packed_headers = orjson.loads(head)
    original_headers = tuple((name, _bytes(text)) for name, text in packed_headers)
    return replace(letter, key=_bytes(key), value=value, headers=original_headers)


def _text(raw: bytes | None) -> str | None:
    return None if raw is None else b64encode(raw).decode()


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else b64decode(text)

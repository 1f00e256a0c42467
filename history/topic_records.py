"""A history from the records of input topics, read as a worker reads them."""

from collections.abc import AsyncIterable
from dataclasses import replace

from deadreckon.history.history import History, history_of
from deadreckon.history.notes import SourceNotes
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.intake import Admitted
from deadreckon.streams.keys import KeyRule, KeySurvey, ObjectsByKey
from deadreckon.streams.log import Record
from deadreckon.streams.records import is_tombstone, read_record, to_journal

# Marks the sequencer's copy of a record that came on the wrong partition.
_FORWARDED = "deadreckon-origin"


class TopicReader:
    def __init__(self, keys: KeyRule) -> None:
        self._keys = keys
        self._survey = KeySurvey()
        self._notes = SourceNotes()
        self._sequences: list[list[tuple[Json, Admitted]]] = []
        self._malformed, self._first_fault = 0, ""

    async def add_partition(self, records: AsyncIterable[Record], is_extra: bool) -> None:
        objects = ObjectsByKey() if is_extra and self._keys.is_ignored else None
        self._sequences.append([])
        async for record in records:
            if any(name == _FORWARDED for name, _ in record.headers):
                continue
            if objects and is_tombstone(record.value, record.headers):
                if (deletion := objects.deletion(record)) is None:
                    continue
                record = deletion
            keyed = self._keys.keyed(record, is_extra=is_extra)
            results = read_record(keyed.key, keyed.value, keyed.headers, self._notes.skipped)
            (objects or self._survey).add(record.key, results)
            for position, result in enumerate(results):
                self._add(record, position, result)

    def _add(self, record: Record, position: int, result: Admitted | BadInput) -> None:
        if isinstance(result, BadInput):
            self._malformed += 1
            where = f"{record.topic} partition {record.partition} offset {record.offset}"
            self._first_fault = self._first_fault or f"{where}: {result}"
        if event := to_journal(result):
            event.fact["source"] = (record.topic, record.partition, record.offset, position)
            self._sequences[-1].append(({}, event._replace(time=max(record.time, 0))))

    def history(self, cluster: str | None) -> History:
        warning = f"Record {finding}. If they are, add --ignore-keys." if (finding := self._survey.finding()) else ""
        try:
            history = history_of(self._sequences, cluster)
        except BadInput as error:
            raise (BadInput(error.field, f"{error.problem}. {warning}") if warning else error) from None
        if warning:
            self._notes.add(warning)
        if self._malformed:
            self._notes.add(f"Left out {self._malformed:,} malformed events. The first is in {self._first_fault}")
        return replace(history, notes=[*self._notes.sentences(), *history.notes])

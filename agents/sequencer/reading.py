"""Reading a worker's input records, and logging once what their producers should know."""

import logging

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.intake import Admitted
from deadreckon.streams.keys import KeyRule, KeySurvey, Results
from deadreckon.streams.log import Record
from deadreckon.streams.records import read_record

logger = logging.getLogger(__name__)

_MOST_KINDS_NAMED = 100
_REMEDY = (
    "Key records by cluster, or read them from an --input-topic with --ignore-keys. What was read is not read again: "
    "after adding the flag, have the watcher publish everything again, or stop all workers and delete their group's "
    "offsets in that topic (docs/reference/existing-topics.md#if-you-forgot-the-flag)"
)


class InputReader:
    def __init__(self, keys: KeyRule | None = None) -> None:
        self.keys = keys or KeyRule()
        # The extra topics on which some key was certainly its record's object.
        self.keyed_by_object: set[str] = set()
        # None once it has warned.
        self._survey: KeySurvey | None = KeySurvey()
        self._skipped_kinds: set[str] = set()
        self._topics_with_stray_tombstones: set[str] = set()

    def read(self, record: Record) -> list[Admitted | BadInput]:
        results = self.results_of(record)
        self.survey(record, results)
        return results

    def results_of(self, record: Record) -> list[Admitted | BadInput]:
        return read_record(record.key, record.value, record.headers, self._skipped)

    def survey(self, record: Record, results: Results) -> None:
        if self._survey:
            self._survey.add(record.key, results)
            if finding := self._survey.finding():
                self._survey = None
                logger.warning("on %s, %s. %s", record.topic, finding, _REMEDY)

    def _skipped(self, kind: str) -> None:
        if kind not in self._skipped_kinds and len(self._skipped_kinds) < _MOST_KINDS_NAMED:
            self._skipped_kinds.add(kind)
            logger.info("skipping objects of the kind %s, which deadreckon does not read", kind)

    def warn_of_tombstone(self, record: Record) -> None:
        if record.topic not in self._topics_with_stray_tombstones:
            self._topics_with_stray_tombstones.add(record.topic)
            logger.warning(
                "%s has a tombstone for %s, but no longer the record before it, so nothing is deleted. If that object "
                "is still in the model, send its deletion. Raise the topic's min.compaction.lag.ms to avoid this",
                record.topic,
                quoted((record.key or b"").decode(errors="replace")),
            )

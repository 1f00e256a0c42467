"""Dumps of one cluster at several times. A dump says nothing of what it lacks, so together they keep what is gone."""

from deadreckon.history.documents import Document
from deadreckon.history.notes import SourceNotes
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.intake import Admitted


class MergedDumps:
    def __init__(self, notes: SourceNotes) -> None:
        self._notes = notes
        # By cluster, kind, namespace and name. None once the note is made.
        self._first_files: dict[tuple[str, str, str, str], str] | None = {}

    def add(self, document: Document, admitted: Admitted) -> None:
        kind, fact = EVENTS[admitted.fact["type"]].kind, admitted.fact["data"]
        if self._first_files is None or not kind or _holds_changes(document.value):
            return
        key = admitted.cluster, kind + fact.get("api", ""), fact.get("namespace", ""), fact["name"]
        if (first := self._first_files.setdefault(key, document.file)) != document.file:
            self._first_files = None
            self._notes.add(
                f"The same objects occur in several files, such as {first} and {document.file}, which were merged: "
                "an object that a later file lacks is kept. If they are dumps of different times, give only one."
            )


def _holds_changes(value: object) -> bool:
    """Events tell of deletions too, so they may be spread over files."""
    first = value[0] if isinstance(value, list) else value
    return isinstance(first, dict) and ("type" in first or "event" in first)

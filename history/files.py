"""The events in files, and the policy in a file. A fault raises BadInput that names the file, line and field."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from deadreckon.history.documents import Document, read_documents
from deadreckon.history.folders import FoundFile, files_at
from deadreckon.history.merged_dumps import MergedDumps
from deadreckon.history.notes import SourceNotes
from deadreckon.history.redactions import drop_placeholders
from deadreckon.history.shared_uids import SharedUids
from deadreckon.history.text import TextFile
from deadreckon.schemas.base import BadInput, Json, validate
from deadreckon.schemas.intake import Admitted, admit
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.policy import Policy
from deadreckon.schemas.unwrapping import Unreadable, unwrap
from deadreckon.streams.records import decoded_events

# Of a file in a folder, before it is taken for something else, such as a log.
_DOCUMENTS_TRIED = 1000


def read_events(path: str | os.PathLike[str], cluster: str = DEFAULT_CLUSTER) -> Iterator[tuple[Json, Admitted]]:
    """Each event as it was written, and validated. `cluster` is for events that name none; `-` is standard input."""
    return EventReader(cluster).events_at(path)


def events_in(documents: Iterable[Document], cluster: str = DEFAULT_CLUSTER) -> Iterator[tuple[Json, Admitted]]:
    return EventReader(cluster).events_in(documents)


class EventReader:
    """Reads the files of one source. `notes` is complete once all their events have been taken."""

    def __init__(self, cluster: str = DEFAULT_CLUSTER) -> None:
        self.notes = SourceNotes()
        self._cluster = cluster
        self._uids = SharedUids(self.notes)
        self._dumps = MergedDumps(self.notes)

    def events_at(self, path: str | os.PathLike[str]) -> Iterator[tuple[Json, Admitted]]:
        return chain.from_iterable(self.sequences_at(path))

    def sequences_at(self, path: str | os.PathLike[str]) -> Iterator[Iterator[tuple[Json, Admitted]]]:
        """The events of each file that `path` stands for. Take all of one before asking for the next."""
        with files_at(path, self.notes) as files:
            for found in files:
                yield self.events_in(self.documents_of(found))

    def documents_of(self, found: FoundFile) -> Iterator[Document]:
        """None at all from a file that merely lay in a folder, and holds something else."""
        documents = read_documents(found.open())
        leading = []
        for document in islice(documents, _DOCUMENTS_TRIED):
            leading.append(document)
            if not found.is_incidental or _is_meant_for_us(document):
                yield from chain(leading, documents)
                return
        if leading:
            self.notes.left_out(leading[0].file)

    def events_in(self, documents: Iterable[Document]) -> Iterator[tuple[Json, Admitted]]:
        for document in documents:
            document.check_depth()
            if is_export_header(document):
                raise document.fault("starts an exported journal, which can only be replayed, and only on its own")
            drop_placeholders(document.value, self.notes)
            event: Any
            for event in decoded_events(document.value, self.notes.skipped):
                try:
                    admitted = admit(event, self._cluster)
                except BadInput as error:
                    raise _located(document, event, error) from None
                self._dumps.add(document, admitted)
                yield self._uids.told_apart(event, admitted)


def is_export_header(document: Document) -> bool:
    return isinstance(document.value, dict) and document.value.get("export") == "deadreckon"


def _is_meant_for_us(document: Document) -> bool:
    """Whether it holds events or objects, sound or not."""
    document.check_depth()
    skipped: list[str] = []
    for event in unwrap(document.value, skipped.append):
        if isinstance(event, Unreadable):
            # Many files have `metadata` or `items`. Without a kind, they are no objects.
            if (event.error.field, event.error.problem) != ("kind", "is required"):
                return True
        elif isinstance(event, dict) and isinstance(name := event.get("type"), str) and "." in name:
            return True
    return bool(skipped) or is_export_header(document) or _is_empty_list(document.value)


def _is_empty_list(value: object) -> bool:
    return value == [] or (isinstance(value, dict) and value.get("items", True) in ([], None))


def _located(document: Document, event: object, error: BadInput) -> BadInput:
    if isinstance(event, Unreadable):
        return document.fault(error, event.part)
    if not isinstance(event, dict):
        return document.fault(error, event)
    data = event.get("data")
    # An event that `unwrap` made is not in the file: its author wrote `spec`, not `data.spec`.
    if isinstance(data, dict) and error.field.startswith("data.") and not document.holds(event):
        error = BadInput(error.field.removeprefix("data."), error.problem)
    return document.fault(error, event, data)


def read_policy(path: str | os.PathLike[str]) -> Policy:
    """A whole policy in YAML or JSON. What it leaves out takes its default."""
    file = TextFile.at(path)
    documents = read_documents(file)
    document = next(documents, None)
    if document is None:
        raise BadInput("", f"{file.name}: holds no policy; write {{}} to mean every default")
    if second := next(documents, None):
        raise second.fault("starts a second document, and a policy is one")
    document.check_depth()
    try:
        return validate(Policy, document.value)
    except BadInput as error:
        raise document.fault_at(error.field.split("."), error) from None

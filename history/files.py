"""The events in a file, and the policy in a file. A fault raises BadInput that names the file, line and field."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from deadreckon.history.documents import Document, read_documents
from deadreckon.history.text import TextFile
from deadreckon.schemas.base import BadInput, Json, quoted, validate
from deadreckon.schemas.intake import Admitted, admit, unwrap
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.policy import Policy

_SPELLINGS = {kind.casefold(): kind for kind in (*KINDS, *(f"{kind}List" for kind in KINDS), "List")}


def read_events(path: str | os.PathLike[str], cluster: str = DEFAULT_CLUSTER) -> Iterator[tuple[Json, Admitted]]:
    """Each event as it was written, and validated. `cluster` is for events that name none; `-` is standard input."""
    return events_in(read_documents(TextFile.at(path)), cluster)


def events_in(documents: Iterable[Document], cluster: str = DEFAULT_CLUSTER) -> Iterator[tuple[Json, Admitted]]:
    for document in documents:
        document.check_depth()
        if is_export_header(document):
            raise document.fault("starts an exported journal, which can only be replayed, and only on its own")
        _check_kinds(document, document.value)
        event: Any
        for event in unwrap(document.value):
            try:
                admitted = admit(event, cluster)
            except BadInput as error:
                raise _located(document, event, error) from None
            yield event, admitted


def is_export_header(document: Document) -> bool:
    return isinstance(document.value, dict) and document.value.get("export") == "deadreckon"


def _check_kinds(document: Document, found: object) -> None:
    """Kinds that we do not read are skipped, so a hand-written `kind: pod` would vanish without a word."""
    if isinstance(found, list):
        for item in found:
            _check_kinds(document, item)
    elif isinstance(found, dict):
        kind = found.get("kind")
        if isinstance(kind, str) and kind not in KINDS:
            meant = _SPELLINGS.get(unicodedata.normalize("NFKC", kind).strip(" .,").casefold(), kind)
            if meant != kind:
                raise document.fault(f"kind: {quoted(kind)} is not a kind; did you mean {meant}?", found)
        _check_kinds(document, found.get("items") or found.get("object"))


def _located(document: Document, event: object, error: BadInput) -> BadInput:
    if not isinstance(event, dict):
        return document.fault(error, event)
    if "metadata" in event and "type" not in event:
        error = BadInput("kind", "is required")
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

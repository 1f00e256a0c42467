"""Folding a history through the core, as the live decider does. Nothing is published."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from deadreckon.core.model import Model
from deadreckon.history.documents import read_documents
from deadreckon.history.exports import read_export
from deadreckon.history.files import events_in, is_export_header, read_events
from deadreckon.history.history import History, history_of
from deadreckon.history.text import STANDARD_INPUT, TextFile
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.plugins import installed_plugin

# What malformed data makes Python raise.
_DATA_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def read_history(
    paths: Sequence[str | os.PathLike[str]],
    cluster: str | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> History:
    """The history in some files of events, or in one export."""
    if [os.fspath(path) for path in paths].count(STANDARD_INPUT) > 1:
        raise BadInput("", "standard input can be read only once")
    if len(paths) != 1:
        return history_of((read_events(path) for path in paths), cluster, progress)
    file = TextFile.at(paths[0])
    documents = read_documents(file)
    first = list(islice(documents, 1))
    if first and is_export_header(first[0]):
        return read_export(file, cluster)
    return history_of([events_in(chain(first, documents))], cluster, progress)


def starting_model(history: History) -> Model:
    if history.start is None:
        return Model(history.cluster, plugins=installed_plugin)
    try:
        return Model.restore(history.cluster, history.start.rows(), installed_plugin)
    except BadInput:
        raise
    except _DATA_ERRORS as error:
        raise BadInput("", f"the snapshot that this history starts from cannot be read: {error!r}") from None


def replay(history: History, model: Model | None = None) -> Iterator[tuple[Entry, list[Command]]]:
    """Each entry with the commands it leads to. To watch the model, pass `starting_model(history)` or a later one."""
    model = model or starting_model(history)
    for entry in history.entries():
        if entry.offset <= model.offset:
            continue
        try:
            commands = model.step(entry)
        except _DATA_ERRORS:
            if fault := history.diagnose(entry):
                raise fault from None
            raise
        yield entry, commands


def final_model(history: History) -> Model:
    model = starting_model(history)
    for _ in replay(history, model):
        pass
    return model

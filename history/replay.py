"""Folding a history through the core, as the live decider does. Nothing is published."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from deadreckon.core.model import Model
from deadreckon.core.placement.plugins.building import PluginFinder
from deadreckon.history.exports import read_export
from deadreckon.history.files import EventReader, is_export_header
from deadreckon.history.folders import files_at
from deadreckon.history.history import History, history_of
from deadreckon.history.text import STANDARD_INPUT
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.plugins import installed_plugin

# What malformed data makes Python raise.
_DATA_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def read_history(
    paths: Sequence[str | os.PathLike[str]],
    cluster: str | None = None,
    progress: Callable[[int], None] = lambda _: None,
    *,
    ignore_keys: bool = False,
) -> History:
    """The history in some files, folders or archives of events, or in one export.

    With `ignore_keys`, events that name no cluster belong to `cluster`, as they would on a topic.
    """
    if [os.fspath(path) for path in paths].count(STANDARD_INPUT) > 1:
        raise BadInput("", "standard input can be read only once")
    reader = EventReader(cluster if cluster and ignore_keys else DEFAULT_CLUSTER)
    if len(paths) == 1:
        with files_at(paths[0], reader.notes) as files:
            documents = reader.documents_of(files[0])
            first = list(islice(documents, 1))
            if len(files) == 1 and first and is_export_header(first[0]):
                return read_export(files[0].open(), cluster)
            each_file = chain([chain(first, documents)], map(reader.documents_of, files[1:]))
            history = history_of(map(reader.events_in, each_file), cluster, progress)
    else:
        history = history_of((events for path in paths for events in reader.sequences_at(path)), cluster, progress)
    return replace(history, notes=[*reader.notes.sentences(), *history.notes])


def starting_model(history: History, plugins: PluginFinder = installed_plugin) -> Model:
    if history.start is None:
        return Model(history.cluster, plugins=plugins)
    try:
        return Model.restore(history.cluster, history.start.rows(), plugins)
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

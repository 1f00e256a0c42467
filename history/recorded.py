"""A replay in step with the commands that were recorded, so that the two are never confused."""

from collections.abc import Iterator

from deadreckon.core.explain.decisions import Decision, reconcile
from deadreckon.core.model import Model
from deadreckon.history.history import History
from deadreckon.history.replay import replay
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry


def decisions(history: History, model: Model | None = None) -> Iterator[tuple[Entry, list[Decision]]]:
    """As `replay`, but each command says whether it was sent."""
    record = history.commands()
    upcoming = next(record, None)
    # Retention may have taken commands up to here.
    complete_after = upcoming.offset if upcoming and history.commands_expired else -1
    for entry, replayed in replay(history, model):
        sent: dict[int, Command] = {}
        # Deciders publish in order, so a command of an earlier entry is a repeat.
        while upcoming and upcoming.offset <= entry.offset:
            if upcoming.offset == entry.offset:
                sent.setdefault(upcoming.index, upcoming)
            upcoming = next(record, None)
        is_complete = upcoming is not None and entry.offset > complete_after
        yield entry, reconcile(replayed, list(sent.values()), is_complete) if replayed or sent else []

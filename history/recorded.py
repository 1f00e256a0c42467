"""A replay in step with the commands that were recorded, so that the two are never confused."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from deadreckon.core.explain.decisions import Decision, content_of, reconcile
from deadreckon.core.model import Model
from deadreckon.history.command_copy import CommandCopy
from deadreckon.history.history import History
from deadreckon.history.replay import replay
from deadreckon.schemas.base import BadInput, quoted, validate
from deadreckon.schemas.commands import COMMAND_TYPES, Command
from deadreckon.schemas.declarations import CommandData
from deadreckon.schemas.stored.entry import Entry


class MalformedCommand(BadInput):
    """A recorded command that no replay leads to, and that lacks what its type needs."""

    def __init__(self, command: Command, error: BadInput) -> None:
        super().__init__("", f"the recorded command {quoted(command.id)}: {error.within('data')}")
        self.offset = command.offset


@dataclass
class Reconciler:
    """Give it recorded commands until it `is_past` an entry, or there are no more; then ask about that entry.

    A decider publishes in the journal's order. So once a later entry has a command, what is missing was never sent.
    """

    # The entries up to this offset are done with.
    closed: int
    # Commands of the entries up to this offset may be missing, as after retention. None: up to the first one added.
    whole_after: int | None
    # The replay ends at this time, though the record may go on.
    stops_at: int | None = None
    # The highest id added, as offset and index.
    newest: tuple[int, int] = (-1, 0)
    _recorded: dict[int, list[Command]] = field(default_factory=dict)

    def copy(self) -> "Reconciler":
        return replace(self, _recorded={offset: list(each) for offset, each in self._recorded.items()})

    def add(self, command: Command) -> None:
        if self.whole_after is None:
            self.whole_after = command.offset
        if command.offset > self.closed:
            self._recorded.setdefault(command.offset, []).append(command)
            self.newest = max(self.newest, (command.offset, command.index))

    def is_past(self, offset: int) -> bool:
        return self.newest[0] > offset

    def so_far(self, entry: Entry, replayed: Sequence[Command]) -> list[Decision]:
        """Until the record is past the entry, a later call may find more of its commands sent."""
        return self._decisions(entry, self._recorded.get(entry.offset, []), replayed)

    def close(self, entry: Entry, replayed: Sequence[Command]) -> list[Decision]:
        """The last word on an entry. It also takes the commands that name an earlier offset, where no entry was."""
        strays = self._close_before(entry, entry.offset)
        self.closed = max(self.closed, entry.offset)
        return strays + self._decisions(entry, self._recorded.pop(entry.offset, []), replayed)

    def close_rest(self, last: Entry) -> list[Decision]:
        """The commands that name an offset beyond the history's last entry."""
        return self._close_before(last, self.newest[0] + 1)

    def _close_before(self, entry: Entry, end: int) -> list[Decision]:
        offsets = sorted([offset for offset in self._recorded if offset < end])
        return [each for offset in offsets for each in self._decisions(entry, self._recorded.pop(offset), ())]

    def _decisions(self, entry: Entry, recorded: list[Command], replayed: Sequence[Command]) -> list[Decision]:
        if self.stops_at is not None:
            recorded = [command for command in recorded if command.time <= self.stops_at]
        if recorded == replayed:
            return [Decision(command, "sent") for command in replayed]
        # The entry that lets time pass up to the stop was never in the journal, so no record can contradict it.
        is_made_up = entry.time == self.stops_at and not entry.events
        may_lack = self.whole_after is None or entry.offset <= self.whole_after or not self.is_past(entry.offset)
        chosen, conflicting = _one_for_each_id(recorded, replayed)
        found = reconcile(replayed, chosen, not (is_made_up or may_lack))
        found += [Decision(command, "sent-only") for command in conflicting]
        for decision in found:
            if decision.provenance == "sent-only":
                check_data(decision.command)
        return sorted(found, key=lambda decision: decision.command.index)


def _one_for_each_id(recorded: list[Command], replayed: Sequence[Command]) -> tuple[list[Command], list[Command]]:
    """Of an id that was sent with several contents, the one that the replay has, else the first; and the others."""
    contents: dict[int, dict[bytes, Command]] = {}
    for command in recorded:
        contents.setdefault(command.index, {}).setdefault(content_of(command), command)
    expected = {command.index: command for command in replayed}
    chosen: list[Command] = []
    conflicting: list[Command] = []
    for index, versions in contents.items():
        if index in expected and (content := content_of(expected[index])) in versions:
            del versions[content]
            chosen.append(expected[index])
        else:
            chosen.append(versions.pop(next(iter(versions))))
        conflicting += versions.values()
    return chosen, conflicting


def check_data(command: Command) -> None:
    """Only the record vouches for it, so it may lack what its readers need."""
    try:
        validate(COMMAND_TYPES.get(command.type, CommandData), command.data)
    except BadInput as error:
        raise MalformedCommand(command, error) from None


def decisions(history: History, model: Model | None = None) -> Iterator[tuple[Entry, list[Decision]]]:
    """As `replay`, but each command says whether it was sent."""
    with closing(CommandCopy(history)) as copy:
        yield from decisions_against(copy, history, model)


def decisions_against(
    copy: CommandCopy, history: History, model: Model | None = None
) -> Iterator[tuple[Entry, list[Decision]]]:
    reconciler = Reconciler(history.start.offset if history.start else -1, copy.whole_after, history.stops_at)
    recorded, entry = copy.read(), None
    for entry, replayed in replay(history, model):
        while not reconciler.is_past(entry.offset) and (command := next(recorded, None)):
            reconciler.add(command)
        yield entry, reconciler.close(entry, replayed)
    for command in recorded if history.stops_at is None else ():
        reconciler.add(command)
    if entry and (surplus := reconciler.close_rest(entry)):
        yield replace(entry, events=[]), surplus


def first_dispute(copy: CommandCopy, history: History, model: Model) -> int | None:
    """The first offset at which a replay and the record disagree. `model` is stepped no further than that."""
    try:
        for entry, decided in decisions_against(copy, history, model):
            if any(decision.is_disputed for decision in decided):
                return entry.offset
    except MalformedCommand as error:
        return error.offset
    return None

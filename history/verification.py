"""Comparing a replay with the commands that were recorded for the same entries."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from deadreckon.core.explain.decisions import content_of
from deadreckon.history.history import History
from deadreckon.history.replay import replay, starting_model
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command

# Differences are all counted, but only the first few are kept.
MAX_SHOWN = 10

Kind = Literal["conflict", "different", "missing", "extra"]


@dataclass
class Difference:
    """`conflict`: one id was recorded with two contents. `missing`: only replayed. `extra`: only recorded."""

    kind: Kind
    offset: int
    index: int
    replayed: Command | None = None
    recorded: list[Command] = field(default_factory=list)


@dataclass
class Verification:
    entries: int = 0
    matched: int = 0
    repeats: int = 0
    differing: int = 0
    # The first few, in the order of their ids.
    differences: list[Difference] = field(default_factory=list)
    # What could not be compared: replayed commands beyond the last recorded one, and before the oldest that is left.
    undecided: int = 0
    expired: int = 0
    # Those that the entries were decided under.
    logics: set[int] = field(default_factory=set)

    def add(self, difference: Difference) -> None:
        self.differing += 1
        self.differences.append(difference)
        self.differences.sort(key=lambda each: (each.offset, each.index))
        del self.differences[MAX_SHOWN:]


def verify(history: History) -> Verification:
    """Raises BadInput when nothing could be compared, because that proves nothing."""
    verdict = Verification()
    recorded: dict[tuple[int, int], bytes] = {}
    conflicts: set[tuple[int, int]] = set()
    starts_after = history.start.offset if history.start else -1
    oldest = None
    for command in history.commands():
        key = (command.offset, command.index)
        # Not the lowest id: a restarted decider may have repeated some commands whose neighbours are gone.
        oldest = oldest or key
        if command.offset <= starts_after:
            continue
        if key not in recorded:
            recorded[key] = _digest(command)
        elif recorded[key] == _digest(command):
            verdict.repeats += 1
        else:
            conflicts.add(key)
    if not recorded or oldest is None:
        raise BadInput("", "the source has no recorded commands to compare with; verify a journal or an export")
    newest = max(recorded)

    model = starting_model(history)
    for _, commands in replay(history, model):
        verdict.logics.add(model.logic)
        verdict.entries += 1
        for command in commands:
            key = (command.offset, command.index)
            digest = recorded.pop(key, None)
            if key in conflicts:
                conflicts.remove(key)
                verdict.add(Difference("conflict", *key, command))
            elif digest == _digest(command):
                verdict.matched += 1
            elif digest is not None:
                verdict.add(Difference("different", *key, command))
            elif key > newest:
                verdict.undecided += 1
            elif history.commands_expired and key < oldest:
                verdict.expired += 1
            else:
                verdict.add(Difference("missing", *key, command))
    for key in recorded:
        verdict.add(Difference("conflict" if key in conflicts else "extra", *key))
    _attach_recorded(history, verdict.differences)
    return verdict


def _digest(command: Command) -> bytes:
    return hashlib.blake2b(content_of(command), digest_size=16).digest()


def _attach_recorded(history: History, differences: list[Difference]) -> None:
    """A second pass, so that the first need keep only digests."""
    wanted = {(each.offset, each.index): each.recorded for each in differences}
    for command in history.commands() if wanted else ():
        found = wanted.get((command.offset, command.index))
        if found is not None and len(found) < MAX_SHOWN and command not in found:
            found.append(command)

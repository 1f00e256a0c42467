"""`deadreckon replay`."""

import sys
from collections import Counter
from contextlib import closing
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.command_lines import describe
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.console.logs import printable
from deadreckon.core import words
from deadreckon.core.explain.decisions import Decision
from deadreckon.history.command_copy import CommandCopy
from deadreckon.history.command_filter import CommandFilter
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions_against
from deadreckon.history.replay import starting_model
from deadreckon.schemas.commands import COMMAND_TYPES, Command

_MARKS = {"sent-only": "sent; a replay differs", "never-sent": "never sent", "recomputed": "not on record"}


def _checked(option: typer.CallbackParam, values: list[str] | None) -> list[str] | None:
    """A mistake is named before a long history is read."""
    CommandFilter(**{str(option.name): values or ()})
    return values


Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="TYPE",
        autocompletion=lambda: sorted(COMMAND_TYPES),
        callback=_checked,
        help="Only this type, such as pod.evict, or family, such as node. Repeatable.",
    ),
]
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", "-n", metavar="NAME", callback=_checked, help="Only in this namespace. Repeatable."),
]
Subjects = Annotated[
    list[str] | None,
    typer.Option(
        "--subject", metavar="KIND/NAME", callback=_checked, help="Only about this, spelt as for why. Repeatable."
    ),
]


@with_history
def command(
    history: History,
    policy: PolicyFile = None,
    as_json: options.JsonOutput = False,
    types: Types = None,
    namespaces: Namespaces = None,
    subjects: Subjects = None,
) -> None:
    """Print a history's commands, one a line, and mark any that a replay and the record disagree on.

    Nothing is published.
    """
    if policy is not None:
        history = history.under(read_policy(policy))
    # What was sent belongs to the past; what another policy would have sent is the question.
    left_out = "never-sent" if policy is None else "sent-only"
    out = sys.stdout.buffer
    printed, unrecorded, first_unrecorded, disputed_from = 0, 0, "", None
    wanted, model = CommandFilter(types or (), namespaces or (), subjects or ()), starting_model(history)
    wanted.note_model(model)
    misses = _Misses(wanted)
    with closing(CommandCopy(history)) as recorded:
        has_record = len(recorded) > 0
        for entry, decided in decisions_against(recorded, history, model):
            wanted.note_entry(entry)
            has_record |= entry.live
            if disputed_from is None and any(decision.is_disputed for decision in decided):
                disputed_from = entry.offset
            # Programs get plain CloudEvents for as long as the replay agrees with the record.
            may_mark = has_record and (not as_json or disputed_from is not None)
            for decision in decided:
                if decision.command.time < history.since or decision.provenance == left_out:
                    continue
                if not wanted.matches(decision.command):
                    if not printed:
                        misses.add(decision.command)
                else:
                    out.write(_line(decision, may_mark, as_json) + b"\n")
                    printed += 1
                    if decision.provenance == "recomputed":
                        unrecorded, first_unrecorded = unrecorded + 1, first_unrecorded or decision.command.id
    out.flush()
    if disputed_from is not None:
        _say(_disagreement(disputed_from, policy is not None))
    if misses.total and not printed:
        _say(misses.explanation())
    elif not printed and (wanted or not (as_json or disputed_from is not None)):
        _say("This history leads to no commands.")
    if unrecorded and has_record:
        _say(f"Recomputed, and not on record as sent: {unrecorded:,} of these commands, first {first_unrecorded}.")
    elif unrecorded and not as_json:
        _say("The source has no recorded commands: these are recomputed, and none was sent.")


class _Misses:
    """The commands that a filter left out, to say why it left nothing."""

    def __init__(self, wanted: CommandFilter) -> None:
        self._wanted = wanted
        self.total = 0
        self._meeting = Counter[str]()

    def add(self, command: Command) -> None:
        self.total += 1
        self._meeting.update(criterion for criterion, met in self._wanted.verdicts(command) if met)

    def explanation(self) -> str:
        wanted = self._wanted
        criteria = {
            "type": ("of type", wanted.types),
            "namespace": ("in namespace", wanted.namespaces),
            "subject": ("about", wanted.subjects),
        }
        counts = ", ".join(
            f"{self._meeting[criterion] or 'none'} {phrase} {' or '.join(map(str, values))}"
            for criterion, (phrase, values) in criteria.items()
            if values
        )
        return f"No command matches. This history has {words.counted(self.total, 'command')}: {counts}."


def _line(decision: Decision, may_mark: bool, as_json: bool) -> bytes:
    is_marked = may_mark and decision.provenance != "sent"
    if as_json:
        return orjson.dumps(decision.command.to_json() | ({"provenance": decision.provenance} if is_marked else {}))
    return (describe(decision.command) + (f"  [{_MARKS[decision.provenance]}]" if is_marked else "")).encode()


def _disagreement(offset: int, is_other_policy: bool) -> str:
    if is_other_policy:
        return f"This policy decides otherwise than was recorded, from offset {offset} on. Unsent commands are marked."
    return (
        f"A replay decides otherwise than was recorded, from offset {offset} on. "
        "Its commands that were never sent are left out; `deadreckon verify` shows both."
    )


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)

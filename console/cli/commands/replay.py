"""`deadreckon replay`."""

import sys
from contextlib import closing

import orjson

from deadreckon.console.cli import options
from deadreckon.console.cli.command_lines import describe
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.console.logs import printable
from deadreckon.core.explain.decisions import Decision
from deadreckon.history.command_copy import CommandCopy
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions_against

_MARKS = {"sent-only": "sent; a replay differs", "never-sent": "never sent", "recomputed": "not on record"}


@with_history
def command(history: History, policy: PolicyFile = None, as_json: options.JsonOutput = False) -> None:
    """Print a history's commands, one a line, and mark any that a replay and the record disagree on.

    Nothing is published.
    """
    if policy is not None:
        history = history.under(read_policy(policy))
    # What was sent belongs to the past; what another policy would have sent is the question.
    left_out = "never-sent" if policy is None else "sent-only"
    out = sys.stdout.buffer
    printed, unrecorded, first_unrecorded, disputed_from = 0, 0, "", None
    with closing(CommandCopy(history)) as recorded:
        has_record = len(recorded) > 0
        for entry, decided in decisions_against(recorded, history):
            has_record |= entry.live
            if disputed_from is None and any(decision.is_disputed for decision in decided):
                disputed_from = entry.offset
            # Programs get plain CloudEvents for as long as the replay agrees with the record.
            may_mark = has_record and (not as_json or disputed_from is not None)
            for decision in decided:
                if decision.command.time >= history.since and decision.provenance != left_out:
                    out.write(_line(decision, may_mark, as_json) + b"\n")
                    printed += 1
                    if decision.provenance == "recomputed":
                        unrecorded, first_unrecorded = unrecorded + 1, first_unrecorded or decision.command.id
    out.flush()
    if disputed_from is not None:
        _say(_disagreement(disputed_from, policy is not None))
    elif not printed and not as_json:
        _say("This history leads to no commands.")
    if unrecorded and has_record:
        _say(f"Recomputed, and not on record as sent: {unrecorded:,} of these commands, first {first_unrecorded}.")
    elif unrecorded and not as_json:
        _say("The source has no recorded commands: these are recomputed, and none was sent.")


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

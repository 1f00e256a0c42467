"""`deadreckon replay`."""

import sys
from collections import Counter

import orjson

from deadreckon.console.cli import options
from deadreckon.console.cli.command_lines import describe
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.core.explain.decisions import Decision
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.recorded import decisions

_MARKS = {"sent-only": "sent; a replay differs", "never-sent": "never sent", "recomputed": "not on record"}


@with_history
def command(history: History, policy: PolicyFile = None, as_json: options.JsonOutput = False) -> None:
    """Print a history's commands, one a line, and mark any that a replay and the record disagree on.

    Nothing is published.
    """
    if policy is not None:
        history = history.under(read_policy(policy))
    out = sys.stdout.buffer
    printed = Counter[str]()
    disputed = None
    has_record = None
    for entry, decided in decisions(history):
        if has_record is None:
            has_record = entry.live or next(history.commands(), None) is not None
        for decision in (each for each in decided if each.command.time >= history.since):
            if disputed is None and decision.is_disputed:
                disputed = entry.offset
            # What was sent belongs to the past; what another policy would have sent is the question.
            if decision.provenance != ("never-sent" if policy is None else "sent-only"):
                out.write(_line(decision, has_record, as_json) + b"\n")
                printed[decision.provenance] += 1
    out.flush()
    if disputed is not None and policy is None:
        warning = f"A replay decides otherwise from offset {disputed} on. These are the commands that were sent"
        print(f"{warning}; `deadreckon verify` shows both.", file=sys.stderr)
    elif not printed and not as_json:
        print("This history leads to no commands.", file=sys.stderr)
    elif not has_record and not as_json:
        print("The source has no recorded commands: these are recomputed, and none was sent.", file=sys.stderr)


def _line(decision: Decision, has_record: bool, as_json: bool) -> bytes:
    is_marked = has_record and decision.provenance != "sent"
    if as_json:
        return orjson.dumps(decision.command.to_json() | ({"provenance": decision.provenance} if is_marked else {}))
    return (describe(decision.command) + (f"  [{_MARKS[decision.provenance]}]" if is_marked else "")).encode()

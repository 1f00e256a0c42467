"""`deadreckon replay`."""

import sys

import orjson

from deadreckon.console.cli import options
from deadreckon.console.cli.command_lines import describe
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.replay import replay


@with_history
def command(history: History, policy: PolicyFile = None, as_json: options.JsonOutput = False) -> None:
    """Print the commands that a history leads to, one a line. Nothing is published."""
    if policy is not None:
        history = history.under(read_policy(policy))
    out = sys.stdout.buffer
    printed = 0
    for _, commands in replay(history):
        for each in commands:
            if each.time >= history.since:
                out.write((orjson.dumps(each.to_json()) if as_json else describe(each).encode()) + b"\n")
                printed += 1
    out.flush()
    if not printed and not as_json:
        print("This history leads to no commands.", file=sys.stderr)

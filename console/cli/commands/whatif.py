"""`deadreckon whatif`."""

from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.disputes import warn_of_dispute
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.source import PolicyFile, with_history
from deadreckon.console.cli.whatif_text import describe
from deadreckon.history.files import read_policy
from deadreckon.history.history import History
from deadreckon.history.whatif.comparison import compare, record

WithoutNodes = Annotated[
    list[str] | None,
    typer.Option("--without-node", metavar="NODE", help="As if this node had never been there. Repeatable."),
]


@with_history
def command(
    history: History, policy: PolicyFile = None, without_node: WithoutNodes = None, as_json: options.JsonOutput = False
) -> None:
    """Run a history's workload again under another policy or without some nodes. Exits 1 if anything differs."""
    other_policy = None if policy is None else read_policy(policy)
    recording = record(history)
    with Counter(f"of {2 * len(recording.moments):,} entries run again") as counter:
        report = compare(recording, other_policy, without_node or (), lambda: counter.add(1))
    warn_of_dispute(history)
    print(orjson.dumps(report).decode() if as_json else "\n".join(describe(report)))
    raise typer.Exit(1 if report["different"] else 0)

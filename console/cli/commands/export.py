"""`deadreckon export`."""

import sys
from typing import Annotated

import typer

from deadreckon.console.cli.exporting import save_export
from deadreckon.console.cli.source import with_history
from deadreckon.history.history import History

Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="Written whole or not at all; gzipped if it ends in .gz.")
]


@with_history(need="recorded")
def command(history: History, output: Output = "-") -> None:
    """Write a cluster's journal and its recorded commands as JSON lines, for replay anywhere."""
    entries, commands = save_export(history, output)
    start = f", after a snapshot at offset {history.start.offset}" if history.start else ""
    print(
        f"Exported {entries:,} entries and {commands:,} commands of cluster {history.cluster}{start}.", file=sys.stderr
    )

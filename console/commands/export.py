"""`deadreckon export`."""

import gzip
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from deadreckon.console.source import with_history
from deadreckon.schemas.base import BadInput
from deadreckon.streams.exports import write_export
from deadreckon.streams.history import History

Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="Written whole or not at all; gzipped if it ends in .gz.")
]


@with_history(need="recorded")
def command(history: History, output: Output = "-") -> None:
    """Write a cluster's journal and its recorded commands as JSON lines, for replay anywhere."""
    if output == "-":
        entries, commands = write_export(history, sys.stdout.buffer)
    else:
        try:
            with _replacing(Path(output)) as file:
                entries, commands = _write(history, file, compress=output.endswith(".gz"))
        except OSError as error:
            raise BadInput("--output", f"{output}: {error.strerror}") from None
    start = f", after a snapshot at offset {history.start.offset}" if history.start else ""
    print(
        f"Exported {entries:,} entries and {commands:,} commands of cluster {history.cluster}{start}.", file=sys.stderr
    )


def _write(history: History, file: Any, *, compress: bool) -> tuple[int, int]:
    if not compress:
        return write_export(history, file)
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed:
        return _write(history, compressed, compress=False)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():
        # A device or a pipe must be written to, never replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)

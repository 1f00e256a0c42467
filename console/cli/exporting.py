"""Saving a history or a report as a file that is there whole, or not at all."""

import gzip
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from deadreckon.history.exports import write_export
from deadreckon.history.history import History
from deadreckon.schemas.base import BadInput


def save_export(history: History, path: str, option: str = "--output") -> tuple[int, int]:
    """Returns the number of entries and of commands. `-` is standard output, and a name in .gz is gzipped."""
    if path == "-":
        return write_export(history, sys.stdout.buffer)
    try:
        with _replacing(Path(path)) as file:
            return _write(history, file, compress=path.endswith(".gz"))
    except OSError as error:
        raise BadInput(option, f"{path}: {error.strerror}") from None


def save_html(text: str, path: str | os.PathLike[str], option: str) -> None:
    """A forgotten file name makes the history that follows it the output, and that may be the only copy."""
    try:
        if Path(path).is_file():
            with open(path, "rb") as old:
                if old.read(256).lstrip()[:1] not in (b"", b"<"):
                    raise BadInput(option, f"{path}: exists and is not HTML, so it is not replaced")
        with _replacing(Path(path)) as file:
            file.write(text.encode())
    except OSError as error:
        raise BadInput(option, f"{path}: {error.strerror}") from None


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

"""Opening a file as text, however it was saved: gzipped or not, in any Unicode encoding, with any line ending.

A pipe can be read only once, so it is copied to an unnamed temporary file, which goes away with its `TextFile`.
Every `open` has its own position, so several threads may read one `TextFile` at once.
"""

import codecs
import gzip
import io
import json
import os
import shutil
import stat
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TextIO

from deadreckon.schemas.base import BadInput, quoted

STANDARD_INPUT = "-"
# Of one JSON document or one YAML file. `kubectl get pods -A -o json` for 50,000 pods is about this large.
MAX_CHARACTERS = 2**30

# Bytes that do not decode become a character that no parser accepts, so that the error can name their line.
_UNDECODABLE = "\udcff"
codecs.register_error("deadreckon-mark", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))


def fault(name: str, line: int, error: BadInput | str) -> BadInput:
    """The one-line form of every complaint about a file."""
    return BadInput("", f"{name}, line {line}: {error}")


def printable_path(path: str) -> str:
    return path if path.isprintable() else quoted(path)


def check_decoded(name: str, text: str, first_line: int) -> None:
    if (position := text.find(_UNDECODABLE)) >= 0:
        line = first_line + text.count("\n", 0, position)
        raise fault(name, line, "is not UTF-8, UTF-16 or UTF-32 text; save the file as UTF-8")


class TextFile:
    def __init__(self, name: str, content: IO[bytes]) -> None:
        """Takes over `content`, which must be seekable."""
        self.name = name
        self._descriptor = content.fileno()
        weakref.finalize(self, content.close)

    @classmethod
    def at(cls, path: str | os.PathLike[str], name: str = "") -> "TextFile":
        """The file at `path`, or standard input for `-`."""
        given = os.fspath(path)
        name = "standard input" if given == STANDARD_INPUT else printable_path(name or given)
        try:
            if given == STANDARD_INPUT:
                return cls(name, _copy_of(sys.stdin.buffer))
            content = open(given, "rb")  # noqa: SIM115 - the TextFile closes it
            if stat.S_ISREG(os.fstat(content.fileno()).st_mode):
                return cls(name, content)
            with content:
                return cls(name, _copy_of(content))
        except OSError as error:
            raise BadInput("", f"{name}: {error.strerror}") from None

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self.open_bytes() as stream:
            encoding = json.detect_encoding(stream.read(4))
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding, errors="deadreckon-mark") as text:
                yield text

    @contextmanager
    def open_bytes(self) -> Iterator[Any]:
        try:
            stream: Any = io.BufferedReader(_Cursor(self._descriptor), 2**20)
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BadInput("", f"{self.name}: the gzip data is damaged or cut short ({error})") from None


class _Cursor(io.RawIOBase):
    """A position of its own in an open file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._descriptor, len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _copy_of(pipe: IO[bytes]) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - the TextFile closes it
    shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy

"""A pod's output on disk, in the format of a container runtime's logs, and its reader.

    2026-01-02T03:04:05.123456000Z stdout F a whole line, or the end of one
    2026-01-02T03:04:05.123456000Z stderr P the start of a line

A full file is renamed to NAME.1, replacing the one before. The next starts with `TIME rotated N`, from which a reader
can tell that it has missed a file.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Literal

Stream = Literal["stdout", "stderr"]

MOST_FILE_BYTES = 16 * 2**20
_READ_BYTES = 2**18
_ROTATED = re.compile(rb"([0-9TZ:.-]{30}) rotated ([0-9]{1,18})")
_DROPPED = b"deadreckon: output is missing here, because the host keeps only the end of a long log\n"


@dataclass(frozen=True, slots=True)
class LogEntry:
    # RFC 3339 in UTC with nine decimals, so text order is time order.
    time: str
    stream: str
    # Ends with a newline, unless a later entry continues the line.
    text: bytes


def append(path: Path, data: bytes) -> bool:
    """True if that filled the file, and it was rotated."""
    # A full disk costs output, not the VM.
    with suppress(OSError):
        with path.open("ab") as file:
            file.write(data)
            full = file.tell() >= MOST_FILE_BYTES
        if full:
            path.replace(_older(path))
        return full
    return False


def append_entries(path: Path, stream: Stream, data: bytes) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}000Z"
    prefix = f"{now} {stream} ".encode()
    *lines, rest = data.split(b"\n")
    entries = [b"%bF %b\n" % (prefix, line) for line in lines]
    if append(path, b"".join([*entries, b"%bP %b\n" % (prefix, rest)] if rest else entries)):
        with suppress(OSError), _older(path).open("rb") as full:
            before = _ROTATED.match(full.readline(100))
            append(path, f"{now} rotated {int(before[2]) + 1 if before else 1}\n".encode())


class LogReader:
    """Reads from the oldest entry that is kept, and follows the log through its rotations."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._unfinished = b""
        # How many rotations came before the open file, if none was missed.
        self._rotations = -1

    def read(self) -> list[LogEntry]:
        """The next entries, about 256 KiB at most. Empty when there is nothing more for now."""
        while self._file or self._open_next():
            assert self._file
            # Asked first: only a file that was already renamed is known to be complete.
            rotated = not self._is_reading(self._path)
            if data := self._file.read(_READ_BYTES):
                *lines, self._unfinished = (self._unfinished + data).split(b"\n")
                if entries := [entry for line in lines if (entry := _parse(line) or self._note_of_gap(line))]:
                    return entries
            elif not rotated or not self._open_next():
                break
        return []

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _note_of_gap(self, line: bytes) -> LogEntry | None:
        if (rotated := _ROTATED.fullmatch(line)) and int(rotated[2]) > self._rotations:
            self._rotations = int(rotated[2])
            return LogEntry(rotated[1].decode(), "stderr", _DROPPED)
        return None

    def _open_next(self) -> bool:
        for path in (_older(self._path), self._path):
            if not self._is_reading(path):
                with suppress(FileNotFoundError):
                    opened = path.open("rb")
                    self.close()
                    self._file, self._unfinished = opened, b""
                    self._rotations += 1
                    return True
        return False

    def _is_reading(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            return self._file is not None and os.path.samestat(os.fstat(self._file.fileno()), path.stat())
        return False


def _parse(line: bytes) -> LogEntry | None:
    match line.split(b" ", 3):
        case [time, b"stdout" | b"stderr" as stream, b"F" | b"P" as tag, text] if time.isascii():
            return LogEntry(time.decode(), stream.decode(), text + b"\n" if tag == b"F" else text)
    # The mark of a rotation, or torn by a crash or a full disk.
    return None


def _older(path: Path) -> Path:
    return path.with_name(f"{path.name}.1")

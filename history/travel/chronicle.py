"""Every entry that the page has replayed, with its decisions, compressed in unnamed temporary files.

Finding a name here takes a small fraction of the time that replaying does, so an answer can draw on all of it.
"""

import logging
import os
import tempfile
import weakref
from collections.abc import Iterable
from typing import NamedTuple

import cramjam
import orjson

from deadreckon.core.explain.decisions import Decision
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry

log = logging.getLogger(__name__)

MOST_BYTES = 256 * 2**20
_BLOCK_BYTES = 2**19
_FILE_BYTES = 16 * 2**20
# Compact JSON holds neither byte.
_FIELD, _LINE = b"\t", b"\n"


class Remarks(NamedTuple):
    """What only the model could tell of an entry."""

    # namespace/name, UID, and whether it only took up its own reservation
    placed: list[tuple[str, str, bool]]
    # Of those that were seen bound: namespace/name, UID, and whether the model takes it for another scheduler's bind
    landed: list[tuple[str, str, bool]]
    # By launch, the standing of those just ordered.
    plans: Json
    # namespace/name and launch, for each pending pod that has just been given space on one
    reserved: list[tuple[str, str]]
    # The names of the pods that it gives only a UID of, and of their owners. None if the model lacks one of them.
    aliases: list[str] | None


class Line(NamedTuple):
    """One entry. It is parsed only as far as it is wanted."""

    offset: int
    time: int
    # It may bear on a subject that it does not name.
    is_general: bool
    text: bytes

    @classmethod
    def of(cls, entry: Entry, decisions: list[Decision], remarks: Remarks, is_general: bool) -> "Line":
        decided = [(c.type, c.data, c.cluster, c.offset, c.index, c.time, c.shadow, mark) for c, mark in decisions]
        fields = (decided, tuple(remarks), (entry.cluster, entry.behind, entry.live, entry.logic, entry.events))
        return cls(entry.offset, entry.time, is_general, _FIELD.join(map(orjson.dumps, fields)))

    def decisions(self) -> list[Decision]:
        return [Decision(Command(*each[:-1]), each[-1]) for each in orjson.loads(self.text[: self.text.index(_FIELD)])]

    def remarks(self) -> Remarks:
        return Remarks(*orjson.loads(self.text.split(_FIELD)[1]))

    def entry(self) -> Entry:
        cluster, behind, live, logic, events = orjson.loads(self.text.rpartition(_FIELD)[2])
        return Entry(cluster, self.offset, self.time, events, behind, live, logic)


def spelt(name: str) -> bytes:
    """As it stands in a line."""
    return orjson.dumps(name.encode(errors="replace").decode())[1:-1]


class _File:
    """It goes with its last block."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by the finalizer
        self._number, self.size = file.fileno(), 0
        weakref.finalize(self, file.close)

    def write(self, content: bytes) -> range:
        packed = bytes(cramjam.zstd.compress(content, level=1))
        if os.pwrite(self._number, packed, self.size) < len(packed):
            raise OSError("the disk is full")
        self.size += len(packed)
        return range(self.size - len(packed), self.size)

    def read(self, place: range) -> bytes:
        return bytes(cramjam.zstd.decompress(os.pread(self._number, len(place), place.start)))


class Block:
    """Some consecutive lines, and the subjects that came or went in them. In memory until it is sealed."""

    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self._lines: list[Line] = []
        self._subjects: dict[str, int] = {}
        self._sealed: tuple[_File, range, range, range] | None = None
        self.first_offset = self.last_offset = self.first_time = self.last_time = self.size = 0
        self.has_general = self.has_decisions = False
        for line in lines:
            self.add(line)

    def add(self, line: Line, subjects: Iterable[str] = ()) -> None:
        if not self._lines:
            self.first_offset, self.first_time = line.offset, line.time
        self._lines.append(line)
        self.last_offset, self.last_time = line.offset, line.time
        self.size += len(line.text)
        self.has_general |= line.is_general
        self.has_decisions |= not line.text.startswith(b"[]")
        for subject in subjects:
            self._subjects.setdefault(subject, line.time)

    def copy(self) -> "Block":
        block = Block(self._lines)
        block._subjects = dict(self._subjects)
        return block

    def seal(self, file: _File) -> None:
        heads, start = orjson.dumps([line[:3] for line in self._lines]), file.size
        self._sealed = file, file.write(heads), file.write(self.text()), file.write(self.subjects().encode())
        self._lines, self._subjects, self.size = [], {}, file.size - start

    def text(self) -> bytes:
        if self._sealed:
            return self._sealed[0].read(self._sealed[2])
        return _LINE.join([line.text for line in self._lines])

    def lines(self, text: bytes) -> list[Line]:
        """`text` is its own, which the caller has looked through already."""
        if self._sealed is None:
            return list(self._lines)
        heads = orjson.loads(self._sealed[0].read(self._sealed[1]))
        return [Line(head[0], head[1], head[2], each) for head, each in zip(heads, text.split(_LINE), strict=True)]

    def subjects(self) -> str:
        """A line for each: its time, a space and the subject."""
        if self._sealed:
            return self._sealed[0].read(self._sealed[3]).decode()
        return "".join([f"{time} {subject}\n" for subject, time in self._subjects.items() if "\n" not in subject])


class Chronicle:
    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._newest = Block()
        self._file: _File | None = None
        self.size = 0
        # Once it has had to drop its oldest lines: the time of the last of them.
        self.dropped_until: int | None = None
        # Why some entries could not be replayed, if so. They are left out.
        self.halted = ""

    def add(self, line: Line, subjects: Iterable[str]) -> None:
        self._newest.add(line, subjects)
        if self._newest.size > _BLOCK_BYTES:
            self._seal()

    def _seal(self) -> None:
        block, self._newest = self._newest, Block()
        try:
            if self._file is None or self._file.size > _FILE_BYTES:
                self._file = _File()
            block.seal(self._file)
        except OSError as error:
            log.warning("the page forgets the history that it has read, for want of a temporary file: %s", error)
            self._blocks, self._file, self.size, self.dropped_until = [], None, 0, block.last_time
            return
        self._blocks.append(block)
        self.size += block.size
        self._trim()

    def _trim(self) -> None:
        while self.size > MOST_BYTES:
            oldest = self._blocks.pop(0)
            self.size, self.dropped_until = self.size - oldest.size, oldest.last_time

    def prepend(self, earlier: "Chronicle") -> None:
        """It must end where this one starts."""
        if self.dropped_until is not None:
            return
        if earlier._newest.size:
            earlier._seal()
        self._blocks[:0], self.halted = earlier._blocks, earlier.halted or self.halted
        self.size, self.dropped_until = self.size + earlier.size, earlier.dropped_until
        self._trim()

    def blocks(self) -> list[Block]:
        """As they are now, oldest first."""
        return [*self._blocks, self._newest.copy()] if self._newest.size else list(self._blocks)

"""Rows in memory, and which of them have changed since the last checkpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.declarations import ChunkRow, RowSection
from deadreckon.schemas.stored.rows import SECTIONS, RowKey, decode_row, encode_row
from deadreckon.schemas.stored.versions import FORMAT, TooNew

R = TypeVar("R")


class Detached(NamedTuple):
    """A row that no later step can change, so that encoding it can wait."""

    row: Any
    section: str
    format: int

    def encoded(self) -> bytes:
        return encode_row(self.row, self.section, self.format)


# A row as it was at some moment. None is a deletion.
FrozenRow = bytes | Detached | None
# What a model is restored from.
Rows = Iterable[tuple[RowKey, bytes | Detached]]


def thawed(row: FrozenRow) -> bytes | None:
    return row.encoded() if isinstance(row, Detached) else row


class Table(dict[str, R], Generic[R]):
    """One section of a table. Write with `put` and `drop`, and `touch` a row after changing it in place."""

    # Without slots, the attributes of a dict's subclass are slow to read.
    __slots__ = ("changed",)

    def __init__(self) -> None:
        super().__init__()
        # None until someone asks for changes, so that a plain replay keeps no list of them.
        self.changed: set[str] | None = None

    def touch(self, key: str) -> None:
        if self.changed is not None:
            self.changed.add(key)

    def put(self, key: str, row: R) -> R:
        self[key] = row
        if self.changed is not None:
            self.changed.add(key)
        return row

    def drop(self, key: str) -> R | None:
        row = self.pop(key, None)
        if row is not None and self.changed is not None:
            self.changed.add(key)
        return row

    def stored(self, key: str) -> object:
        """The row as it is written."""
        return self[key]

    def is_detached(self, stored: Any) -> bool:
        """Whether no later step can change this result of `stored`, so that encoding it can wait."""
        return False


T = TypeVar("T", bound=Table[Any])


class Store:
    """Every section of one model."""

    def __init__(self, rows: Rows | None = None) -> None:
        self._sections: dict[str, Table[Any]] = {}
        self._format = FORMAT
        self._tracking = rows is not None
        self._restored: dict[str, dict[str, bytes | Detached]] = {}
        for (_, full_key), stored in rows or ():
            section, _, key = full_key.partition("/")
            if section not in SECTIONS:
                raise TooNew("row", f"this release does not know the section {quoted(section)}")
            self._restored.setdefault(section, {})[key] = stored

    def write_in(self, stored_format: int, is_change: bool = False) -> None:
        """After a change every row is written again, so that equal models always have equal digests."""
        if is_change and stored_format != self._format:
            for table in self._sections.values():
                if table.changed is not None:
                    table.changed.update(table)
        self._format = stored_format

    def restored(self, section: RowSection[R]) -> Iterator[tuple[str, R]]:
        for key, row in self.undecoded(section):
            yield key, decode_row(section.name, row.encoded() if isinstance(row, Detached) else row)

    def undecoded(self, section: RowSection[object]) -> Iterator[tuple[str, bytes | Detached]]:
        rows = self._restored.pop(section.name, {})
        for key in sorted(rows):
            yield key, rows.pop(key)

    def attach(self, section: RowSection[object], table: T) -> T:
        if section.name not in SECTIONS:
            raise TypeError(f"the row section {section.name} is in no concern's schemas in CONCERN_SCHEMAS")
        if section.name in self._sections:
            raise TypeError(f"the row section {section.name} is opened twice")
        table.changed = set() if self._tracking else None
        self._sections[section.name] = table
        return table

    def table(self, section: RowSection[R]) -> Table[R]:
        table = self.attach(section, Table[R]())
        table.update(self.restored(section))
        return table

    def is_open(self, section: RowSection[object]) -> bool:
        return section.name in self._sections

    def keys(self) -> set[RowKey]:
        """Of every row that a checkpoint may hold."""
        return {
            _row_key(section, key)
            for section, table in self._sections.items()
            for key in (*table, *(table.changed or ()))
        }

    def rows(self) -> Iterator[tuple[RowKey, bytes]]:
        for section, table in self._sections.items():
            for key in sorted(table):
                yield _row_key(section, key), encode_row(table.stored(key), section, self._format)

    def frozen_rows(self, every: bool) -> dict[RowKey, FrozenRow]:
        """Those that have changed since the last call, or every one that exists."""
        rows: dict[RowKey, FrozenRow] = {}
        for section, table in self._sections.items():
            for key in sorted(table if every or table.changed is None else table.changed):
                rows[_row_key(section, key)] = self._frozen(section, table, key) if key in table else None
            table.changed = set()
        return rows

    def _frozen(self, section: str, table: Table[Any], key: str) -> FrozenRow:
        frozen = Detached(table.stored(key), section, self._format)
        return frozen if table.is_detached(frozen.row) else frozen.encoded()


def _row_key(section: str, key: str) -> RowKey:
    return SECTIONS[section][0], f"{section}/{key}"


class Recent:
    """Remembers the newest `capacity` keys. Rows hold them in chunks, so that one write covers many."""

    CHUNK = 128

    def __init__(self, store: Store, section: RowSection[ChunkRow], capacity: int) -> None:
        self._chunks = store.table(section)
        self._most_chunks = capacity // self.CHUNK + 1
        numbers = sorted(map(int, self._chunks))
        self._newest = numbers[-1] if numbers else 0
        # key: (its chunk, its value)
        self._index = {key: (number, value) for number in numbers for key, value in self._chunks[str(number)].items}

    def __contains__(self, key: str) -> bool:
        return key in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __getitem__(self, key: str) -> Any:
        return self._index[key][1]

    def get(self, key: str) -> Any:
        return self._index.get(key, (0, None))[1]

    def add(self, key: str, value: Any) -> list[Any]:
        """Returns the values that were forgotten in its place."""
        chunk = self._chunks.get(name := str(self._newest))
        if chunk is None or len(chunk.items) >= self.CHUNK:
            self._newest += 1
            name, chunk = str(self._newest), ChunkRow()
        chunk.items.append((key, value))
        self._chunks.put(name, chunk)
        self._index[key] = (self._newest, value)
        oldest = self._newest - self._most_chunks
        dropped = self._chunks.drop(str(oldest))
        if dropped is None:
            return []
        return [self._index.pop(old)[1] for old, _ in dropped.items if self._index.get(old, (None,))[0] == oldest]


def canonical_copy(value: Json) -> Json:
    """With its keys sorted, as a restored row has them, so that commands come out the same."""
    copy: Json = orjson.loads(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
    return copy

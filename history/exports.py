"""An exported journal: a header, a snapshot's rows, entries, commands and an end mark, as JSON lines."""

from collections.abc import Iterator
from typing import IO

import orjson
from pydantic import TypeAdapter, ValidationError

from deadreckon.history.documents import Document, read_documents
from deadreckon.history.history import History, Start, choose_cluster
from deadreckon.history.json_documents import UNREAD
from deadreckon.history.text import TextFile
from deadreckon.schemas.base import BadInput, Json, Name, Schema, format_time, parse_time, quoted, validate
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import EVENTS
from deadreckon.schemas.kinds.metadata import Time
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.schemas.stored.upcasters import EXPORT, upcast
from deadreckon.schemas.stored.versions import OLDEST_FORMAT, TooNew

# The key that tells each kind of line from the others.
_HEADER, _ROW, _ENTRY, _COMMAND, _END = _LINE_KEYS = ("export", "row", "events", "specversion", "end")
# How `ExportWriter` starts each.
_STARTS = {'{"row":': _ROW, '{"offset":': _ENTRY, '{"specversion":': _COMMAND}
_ENTRY_FIELDS = {"offset": int, "logic": int, "behind": bool, "live": bool, "events": list}


class _Snapshot(Schema):
    offset: int
    time: Time
    rows: int


class _Header(Schema):
    cluster: Name
    snapshot: _Snapshot | None = None
    commands_expired: bool = False


class _Row(Schema):
    row: tuple[str, str]
    value: str


class ExportWriter:
    """Writes the header at once. Give it every entry, then every command, then call `end`."""

    def __init__(self, out: IO[bytes], cluster: str, start: Start | None, commands_expired: bool) -> None:
        self.entries = 0
        self.commands = 0
        self._out = out
        # Each row and entry states its own format.
        header: Json = {_HEADER: "deadreckon", "format": OLDEST_FORMAT, "cluster": cluster}
        if commands_expired:
            header["commandsExpired"] = True
        if start:
            rows = sum(1 for _ in start.rows())
            header["snapshot"] = {"offset": start.offset, "time": format_time(start.time), "rows": rows}
        self._write(header)
        for key, value in start.rows() if start else ():
            self._write({_ROW: key, "value": value.decode()})

    def entry(self, entry: Entry) -> None:
        self.entries += 1
        self._write({"offset": entry.offset, **entry.to_json()})

    def command(self, command: Command) -> None:
        self.commands += 1
        self._write(command.to_json())

    def end(self) -> None:
        self._write({_END: True})
        self._out.flush()

    def _write(self, line: Json) -> None:
        self._out.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


def write_export(history: History, out: IO[bytes]) -> tuple[int, int]:
    """Returns the number of entries and of commands written."""
    writer = ExportWriter(out, history.cluster, history.start, history.commands_expired)
    for entry in history.entries():
        writer.entry(entry)
    for command in history.commands():
        writer.command(command)
    writer.end()
    return writer.entries, writer.commands


def read_export(file: TextFile, cluster: str | None = None) -> History:
    """Reads only the header now. The rest is streamed from the file each time it is asked for."""
    first = next(read_documents(file))
    try:
        header = validate(_Header, upcast(EXPORT, first.value, first.value.get("format")))
    except BadInput as error:
        raise first.fault(error) from None
    export = _Export(file, header)
    snapshot = header.snapshot
    return History(
        choose_cluster([header.cluster], cluster),
        export.entries,
        export.commands,
        Start(snapshot.offset, parse_time(snapshot.time), export.rows) if snapshot else None,
        header.commands_expired,
        diagnose=export.diagnose,
    )


class _Export:
    def __init__(self, file: TextFile, header: _Header) -> None:
        self._file = file
        self._header = header

    def _lines(self, wanted: str) -> Iterator[Document]:
        # Each kind of line has a pass of its own, which finds its faults. So the others need not parse it.
        others = {start: kind for start, kind in _STARTS.items() if kind != wanted}
        documents = read_documents(self._file, tuple(others))
        document, kind = next(documents), _HEADER
        for document in documents:
            if kind == _END:
                raise document.fault("follows the end of the export")
            fields = document.value if isinstance(document.value, dict) else ()
            if document.value is UNREAD:
                fields = {kind: None for start, kind in others.items() if document.text.startswith(start)}
            kind = next((key for key in _LINE_KEYS if key in fields), _HEADER)
            if kind == _HEADER:
                raise document.fault("is neither a row, an entry nor a command")
            if kind == wanted:
                yield document
            elif wanted == _ROW:
                return
        if kind != _END:
            raise document.fault('the export is cut short after this; if that is meant, add the line {"end": true}')

    def rows(self) -> Iterator[tuple[tuple[str, str], bytes]]:
        count = 0
        for document in self._lines(_ROW):
            try:
                row = validate(_Row, document.value)
            except BadInput as error:
                raise document.fault(error) from None
            count += 1
            yield row.row, row.value.encode()
        if self._header.snapshot and count != (expected := self._header.snapshot.rows):
            raise next(read_documents(self._file)).fault(f"snapshot.rows: is {expected}, but {count} rows follow")

    def entries(self) -> Iterator[Entry]:
        previous = self._header.snapshot.offset if self._header.snapshot else -1
        for document in self._lines(_ENTRY):
            try:
                entry = _entry_of(document.value, previous)
                if entry.cluster != self._header.cluster:
                    raise BadInput("cluster", f"should be {quoted(self._header.cluster)}, as in the header")
            except BadInput as error:
                raise document.fault(error) from None
            previous = entry.offset
            yield entry

    def commands(self) -> Iterator[Command]:
        for document in self._lines(_COMMAND):
            try:
                yield Command.from_json(document.value)
            except BadInput as error:
                raise document.fault(error) from None

    def diagnose(self, entry: Entry) -> BadInput | None:
        """Facts were validated before they were journaled, so they are checked again only once one has done harm."""
        for document in self._lines(_ENTRY):
            if document.value.get("offset") == entry.offset:
                for index, fact in enumerate(document.value[_ENTRY]):
                    if error := _flaw_in(fact):
                        return document.fault(error.within(f"events[{index}]"), fact)
                break
        return None


def _entry_of(stored: Json, previous: int) -> Entry:
    for name, kind in _ENTRY_FIELDS.items():
        if type(stored.get(name)) is not kind:
            raise BadInput(name, f"should be of type {kind.__name__}, not {quoted(stored.get(name))}")
    if stored["offset"] <= previous:
        raise BadInput("offset", f"{stored['offset']} does not come after {previous}")
    for index, fact in enumerate(stored[_ENTRY]):
        if type(fact) is not dict or type(fact.get("type")) is not str or type(fact.get("data")) is not dict:
            raise BadInput(f"events[{index}]", "should be an object with `type` and `data`")
    try:
        return Entry.from_json(stored, stored["offset"])
    except BadInput as error:
        raise (error if error.field else error.within("time")) from None


def _flaw_in(fact: Json) -> BadInput | None:
    event_type = EVENTS.get(fact["type"])
    if event_type is None:
        return TooNew("type", f"this release does not know the event {quoted(fact['type'])}")
    data_schema = KINDS[event_type.kind].fact if event_type.kind else event_type.schema
    for parent, schema, value in (("", Fact, fact), ("data", data_schema, fact["data"])):
        try:
            TypeAdapter(schema).validate_json(orjson.dumps(value), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            return BadInput(".".join(map(str, first["loc"])), first["msg"].lower()).within(parent)
    return None

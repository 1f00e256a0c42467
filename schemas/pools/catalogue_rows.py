"""The rows of a catalogue, CSV or JSON, each able to say on which line it stands."""

import csv
import io
import json
from collections.abc import Callable
from functools import partial
from itertools import islice, product, zip_longest
from typing import NamedTuple

from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.json_positions import lines_down_to
from deadreckon.schemas.limits import Limit
from deadreckon.schemas.pools.catalogue_columns import ALIASES, plain

_DELIMITERS = ",;\t|"
# Title lines may stand above the header.
_HEADER_WITHIN = 20
_COLUMNS = Limit(256, "columns")
# What a JSON catalogue may say of itself.
_REMARKS = ("source", "note", "description", "$schema")


class CatalogueFault(BadInput):
    def __init__(self, line: int, field: str, problem: str) -> None:
        super().__init__("", f"line {line}: {BadInput(field, problem)}")


class CatalogueRow(NamedTuple):
    # By column, as it is spelt there.
    cells: dict[str, str]
    # Finding it in JSON reads the text again, so only a fault pays for that.
    line: Callable[[], int]

    def fault(self, column: str, problem: str) -> CatalogueFault:
        return CatalogueFault(self.line(), column if column.isprintable() else quoted(column), problem)


class CatalogueTable(NamedTuple):
    rows: list[CatalogueRow]
    # Those that a JSON catalogue states for all of its types.
    zones: list[str]
    # Its other keys beside `types`.
    unread: list[str]


def table_in(text: str) -> CatalogueTable:
    text = text.removeprefix("\ufeff")
    if text.startswith("```"):
        raise CatalogueFault(1, "", "is a Markdown code fence; remove it, and the one at the end")
    table = _from_json(text) if text.lstrip().startswith(("{", "[")) else CatalogueTable(_from_csv(text), [], [])
    if not table.rows:
        raise CatalogueFault(1, "", "has no types")
    return table


def _from_csv(text: str) -> list[CatalogueRow]:
    # A DOS editor leaves a mark at the end.
    lines = io.StringIO(text.removesuffix("\x1a"), newline=None).readlines()
    skipped, delimiter = _header_in(lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        header = [each.strip() for each in next(reader)]
        if len(header) > _COLUMNS.most:
            raise CatalogueFault(skipped + 1, "", f"has {_COLUMNS}")
        for index, column in enumerate(header):
            if column and column in header[:index]:
                raise CatalogueFault(skipped + 1, "", f"has the column {quoted(column)} twice")
        for read in reader:
            cells, line = [each.strip() for each in read], skipped + reader.line_num
            if not any(cells) or cells[0].startswith("#") or cells == header:
                continue
            if stray := [cell for column, cell in zip_longest(header, cells) if cell and not column]:
                remedy = f"a cell with {delimiter!r} in it needs double quotes"
                raise CatalogueFault(line, "", f"the cell {quoted(stray[0])} is under no column's name; {remedy}")
            named = {column: cell for column, cell in zip_longest(header, cells, fillvalue="") if column}
            rows.append(CatalogueRow(named, partial(int, line)))
    except csv.Error as error:
        raise CatalogueFault(skipped + reader.line_num, "", f"is not valid CSV: {error}") from None
    return rows


def _header_in(lines: list[str]) -> tuple[int, str]:
    """How many lines come before it, and its delimiter."""
    # Two columns are too few, but are taken for a header if nothing else is, so that the fault names what they lack.
    for fewest, (number, line), delimiter in product((3, 2), enumerate(islice(lines, _HEADER_WITHIN)), _DELIMITERS):
        columns = [plain(each) for each in line.split(delimiter) if plain(each)]
        if len(columns) >= fewest and any(plain(name) in columns for name in ALIASES["name"]):
            return number, delimiter
    raise CatalogueFault(1, "", "is neither JSON nor CSV with a header such as name,price,cpu,memory")


def _from_json(text: str) -> CatalogueTable:
    def line_of(*path: str | int) -> int:
        try:
            return 1 + lines_down_to(text, path)
        except RecursionError:
            return 1

    try:
        document = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise CatalogueFault(error.lineno, "", f"is not valid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise CatalogueFault(1, "", "is nested too deeply") from None
    whole, path = (document, ["types"]) if isinstance(document, dict) else ({"types": document}, [])
    if not isinstance(whole.get("types"), list):
        raise CatalogueFault(line_of(*path), "types", "should be a list of types")
    zones = whole.get("zones") or []
    if not isinstance(zones, list) or not all(isinstance(each, str) for each in zones):
        raise CatalogueFault(line_of("zones"), "zones", "should be a list of names")
    rows = [CatalogueRow({}, partial(line_of, *path, index)) for index in range(len(whole["types"]))]
    columns: set[str] = set()
    for row, found in zip(rows, whole["types"], strict=True):
        if not isinstance(found, dict):
            raise row.fault("", f"a type should be an object, not {quoted(found)}")
        _flatten(found, row)
        columns.update(row.cells)
        if len(columns) > _COLUMNS.most:
            raise row.fault("", f"with this type, the catalogue has {_COLUMNS}")
    return CatalogueTable(rows, zones, [key for key in whole if key not in ("types", "zones", *_REMARKS)])


def _flatten(found: Json, row: CatalogueRow) -> None:
    """A type may also be written as in a NodePool."""
    for key, value in found.items():
        if key in ("allocatable", "labels") and isinstance(value, dict):
            prefix = "label:" if key == "labels" else ""
            row.cells.update({prefix + name: _as_text(each) for name, each in value.items()})
        else:
            row.cells[key] = _as_text(value)


def _as_text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return " ".join(value)
    if isinstance(value, list | dict):
        return "[...]" if isinstance(value, list) else "{...}"
    return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)

"""Text laid out for standard output. Into a pipe nothing is wrapped, so that grep finds whole phrases."""

import functools
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest

from deadreckon.console.logs import printable

_GAP = "  "
_UNLIMITED = sys.maxsize
_NARROWEST_WRAPPED_COLUMN = 24


def paragraph_lines(text: str, indent: str = "") -> list[str]:
    wrapped = textwrap.wrap(printable(text), _width(indent), break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in wrapped or [""]]


def table_lines(
    heads: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "", right_aligned: Collection[int] = ()
) -> list[str]:
    """Without the columns that are empty throughout. Only columns of phrases wrap, so a name can be copied whole."""
    # Importing rich would slow every command that prints JSON. Its Table is not used: it takes 0.5 ms a row.
    from rich.cells import cell_len

    shown = [n for n in range(len(heads)) if any(row[n] for row in rows)]
    if not shown:
        return []
    cells = [[printable(row[n]) for n in shown] for row in ([heads, *rows] if any(heads) else rows)]
    widths = _fitted(
        [max(map(cell_len, column)) for column in zip(*cells, strict=True)],
        [any(" " in row[n] for row in rows) for n in shown],
        _width(indent) - len(_GAP) * (len(shown) - 1),
    )

    def column_lines(n: int, width: int) -> Callable[[str], list[str]]:
        # Most columns repeat a few values.
        @functools.cache
        def lines_of(cell: str) -> list[str]:
            parts = [cell] if cell_len(cell) <= width else _wrapped(cell, width)
            padded = [(" " * (width - cell_len(part)), part) for part in parts]
            return [space + part if n in right_aligned else part + space for space, part in padded]

        return lines_of

    columns = [column_lines(n, width) for n, width in zip(shown, widths, strict=True)]
    return [
        (indent + _GAP.join([part or " " * width for part, width in zip(line, widths, strict=True)])).rstrip()
        for row in cells
        for line in zip_longest(*[lines_of(cell) for lines_of, cell in zip(columns, row, strict=True)])
    ]


def _fitted(widths: list[int], may_wrap: list[bool], available: int) -> list[int]:
    """Narrows the widest of the columns that may wrap, until all fit or none can be narrower."""
    widest = max(min(max(widths), available), _NARROWEST_WRAPPED_COLUMN)
    for most in range(widest, _NARROWEST_WRAPPED_COLUMN - 1, -1):
        fitted = [min(width, most) if wraps else width for width, wraps in zip(widths, may_wrap, strict=True)]
        if sum(fitted) <= available:
            break
    return fitted


def _wrapped(cell: str, width: int) -> list[str]:
    from rich.cells import chop_cells

    # textwrap counts characters, and some take two cells.
    lines = textwrap.wrap(cell, width, break_long_words=False, break_on_hyphens=False)
    return [
        part
        for line in lines
        for part in ([line] if line.isascii() and len(line) <= width else chop_cells(line, width))
    ]


def _width(indent: str) -> int:
    return max(shutil.get_terminal_size().columns - len(indent), 1) if sys.stdout.isatty() else _UNLIMITED

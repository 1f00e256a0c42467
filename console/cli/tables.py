"""Text laid out for standard output. Into a pipe nothing is wrapped, so that grep finds whole phrases."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence

from deadreckon.console.logs import printable

_UNLIMITED = sys.maxsize
_NARROWEST_WRAPPED_COLUMN = 24


def paragraph_lines(text: str, indent: str = "") -> list[str]:
    wrapped = textwrap.wrap(printable(text), _width(indent), break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in wrapped or [""]]


def table_lines(
    heads: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "", right_aligned: Collection[int] = ()
) -> list[str]:
    """Without the columns that are empty throughout. Only columns of phrases wrap, so a name can be copied whole."""
    # Importing rich would slow every command that prints JSON.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = [n for n in range(len(heads)) if any(row[n] for row in rows)]
    if not shown:
        return []
    # A Text is never searched for markup or emoji codes.
    cells = [[Text(printable(row[n])) for n in shown] for row in ([heads, *rows] if any(heads) else rows)]
    table = Table.grid(padding=(0, 2))
    least_width = 2 * (len(shown) - 1)
    for n, column in zip(shown, zip(*cells, strict=True), strict=True):
        width = max(cell.cell_len for cell in column)
        wraps = any(" " in row[n] for row in rows)
        least_width += min(width, _NARROWEST_WRAPPED_COLUMN) if wraps else width
        table.add_column(justify="right" if n in right_aligned else "left", overflow="fold", no_wrap=not wraps)
    for row in cells:
        table.add_row(*row)
    # With less than the least width, rich would cut cells short.
    lines = Console(width=max(_width(indent), least_width)).render_lines(table, pad=False)
    return [(indent + "".join(segment.text for segment in line)).rstrip() for line in lines]


def _width(indent: str) -> int:
    return max(shutil.get_terminal_size().columns - len(indent), 1) if sys.stdout.isatty() else _UNLIMITED

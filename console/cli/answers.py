"""An answer of `why` or `savings` on standard output."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from itertools import zip_longest

import orjson

from deadreckon.console.logs import printable
from deadreckon.core.explain.answer import Answer, Section

_INDENT = "  "
_NARROWEST_COLUMN = 40


def print_answer(answer: Answer, title: str, as_json: bool) -> None:
    if as_json:
        text = orjson.dumps(answer.to_json(), option=orjson.OPT_INDENT_2)
    else:
        # Into a pipe nothing is wrapped, so that grep finds whole phrases.
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
        text = "\n".join(_lines(answer, title, width)).encode()
    sys.stdout.buffer.write(text + b"\n")
    sys.stdout.buffer.flush()


def _lines(answer: Answer, title: str, width: int) -> Iterator[str]:
    facts = answer.facts
    yield printable(f"{title} in cluster {facts['cluster']}, at offset {facts['offset']} ({facts['time']})")
    for text in (answer.headline, *facts["notes"]):
        yield from _wrapped(text, width)
    for section in answer.sections:
        yield ""
        yield printable(section.title)
        for note in section.notes:
            yield from (_INDENT + line for line in _wrapped(note, width - len(_INDENT)))
        yield from (_INDENT + line for line in _table(section, width - len(_INDENT)))
        if section.more:
            yield f"{_INDENT}... and {section.more:,} more"


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False) or [""]


def _table(section: Section, width: int) -> Iterator[str]:
    """Without the columns that are empty throughout. The widest one wraps if it must."""
    if not section.rows:
        return
    body = [[printable(cell) for cell in row] for row in section.rows]
    rows = [[head.upper() for head in section.heads], *body] if any(section.heads) else body
    widths = {n: max(len(row[n]) for row in rows) for n in range(len(section.heads)) if any(row[n] for row in body)}
    widest = max(widths, key=widths.__getitem__)
    if (excess := sum(widths.values()) + 2 * (len(widths) - 1) - width) > 0:
        widths[widest] = min(widths[widest], max(widths[widest] - excess, _NARROWEST_COLUMN))
    for row in rows:
        for cells in zip_longest(*(_wrapped(row[n], max(each, 1)) for n, each in widths.items()), fillvalue=""):
            yield "  ".join(cell.ljust(each) for cell, each in zip(cells, widths.values(), strict=True)).rstrip()

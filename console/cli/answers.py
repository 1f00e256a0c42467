"""An answer of `why` or `savings` on standard output."""

import sys
from collections.abc import Iterator

import orjson

from deadreckon.console.cli.tables import paragraph_lines, table_lines
from deadreckon.console.logs import printable
from deadreckon.core.explain.answer import Answer

_INDENT = "  "


def print_answer(answer: Answer, title: str, as_json: bool) -> None:
    if as_json:
        text = orjson.dumps(answer.to_json(), option=orjson.OPT_INDENT_2)
    else:
        text = "\n".join(_lines(answer, title)).encode()
    sys.stdout.buffer.write(text + b"\n")
    sys.stdout.buffer.flush()


def _lines(answer: Answer, title: str) -> Iterator[str]:
    facts = answer.facts
    yield printable(f"{title} in cluster {facts['cluster']}, at offset {facts['offset']} ({facts['time']})")
    for text in (answer.headline, *facts["notes"]):
        yield from paragraph_lines(text)
    for section in answer.sections:
        yield ""
        yield printable(section.title)
        for note in section.notes:
            yield from paragraph_lines(note, _INDENT)
        yield from table_lines([head.upper() for head in section.heads], section.rows, _INDENT)
        if section.more:
            yield f"{_INDENT}... and {section.more:,} more"

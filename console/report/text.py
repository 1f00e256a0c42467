"""A report for the terminal."""

from collections.abc import Iterator

from deadreckon.console.cli.tables import paragraph_lines, table_lines
from deadreckon.console.logs import printable
from deadreckon.console.report.chapters import Chapter
from deadreckon.console.report.outline import caveats, chapters_of, subtitle
from deadreckon.schemas.base import Json

_INDENT = "  "
_ROWS = 10


def report_lines(report: Json) -> Iterator[str]:
    chapters = chapters_of(report)
    yield printable(f"Report on cluster {report['cluster']}: {subtitle(report)}")
    yield ""
    for chapter in chapters:
        first, *rest = paragraph_lines(chapter.finding, _INDENT)
        yield from (f"- {first.lstrip()}", *rest)
    if notes := list(caveats(report)):
        yield from ("", "About the source")
        for note in notes:
            yield from paragraph_lines(note, _INDENT)
    for chapter in chapters:
        if chapter.has_details:
            yield from ("", chapter.title)
            yield from _details(chapter)


def _details(chapter: Chapter) -> Iterator[str]:
    for remark in chapter.remarks:
        yield from paragraph_lines(remark, _INDENT)
    for bars in chapter.bars:
        yield f"{_INDENT}{bars.title}:"
        yield from table_lines(["", ""], [[each.label, each.text] for each in bars.shares], 2 * _INDENT, (1,))
    for table in chapter.tables:
        yield f"{_INDENT}{table.title}:"
        yield from table_lines([head.upper() for head in table.heads], table.rows[:_ROWS], 2 * _INDENT, table.numeric)
        if table.total > _ROWS:
            yield f"{2 * _INDENT}... and {table.total - _ROWS:,} more"
    yield from paragraph_lines(f"Method: {chapter.method}", _INDENT)

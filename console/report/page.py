"""A report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from deadreckon.console.report.chapters import Chapter, ChapterTable
from deadreckon.console.report.charts import bar_chart, plot
from deadreckon.console.report.markup import element
from deadreckon.console.report.outline import caveats, chapters_of, subtitle
from deadreckon.schemas.base import Json

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_ROWS_UNFOLDED = 8
# A cell that is longer may wrap, and takes a line of its own on a phone.
_SHORT = 18


def report_html(report: Json) -> str:
    chapters, title = chapters_of(report), f"Report on cluster {report['cluster']}"
    style = Element("style")
    style.text = (files("deadreckon.console.report") / "static/report.css").read_text()
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        element("link", rel="icon", href="data:,"),
        style,
    )
    notes = [element("li", *_prose(note)) for note in caveats(report)]
    # These count nothing, or have nothing to count; a card would give them too much weight.
    quiet = [each for each in chapters if each.figure == "0" and not each.has_details]
    main = element(
        "main",
        element("header", element("p.brand", "deadreckon"), element("h1", title), element("p.quiet", subtitle(report))),
        element("ul.findings", *(_card(each) for each in chapters if each not in quiet), aria_label="Findings"),
        element("p.nothing", " ".join(each.finding for each in quiet)) if quiet else None,
        element("aside", element("h2", "About the source"), element("ul", *notes)) if notes else None,
        *(_section(each, report) for each in chapters if each.has_details),
        element("footer", *_prose("Times are in UTC. `deadreckon why` explains any pod, workload or node named here.")),
    )
    page = element("html", head, element("body", main), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _prose(text: str) -> Iterator[Element | str]:
    """With `commands` as code."""
    return (element("code", part) if number % 2 else part for number, part in enumerate(text.split("`")))


def _card(chapter: Chapter) -> Element:
    title = element("a", chapter.title, href=f"#{chapter.key}") if chapter.has_details else chapter.title
    parts = (
        element("h2", title),
        element("strong", chapter.figure, " ", element("small", chapter.beside)),
        element("p", chapter.finding),
    )
    return element(f"li.{chapter.tone}", *parts)


def _section(chapter: Chapter, report: Json) -> Element:
    charts = [*map(bar_chart, chapter.bars), *(plot(each, report) for each in chapter.plots)]
    return element(
        "section",
        element("h2", chapter.title),
        element("p.lead", chapter.finding),
        *(element("p", *_prose(remark)) for remark in chapter.remarks),
        element("div.charts", *charts) if charts else None,
        *map(_table, chapter.tables),
        element("p.method", element("b", "Method. "), *_prose(chapter.method)),
        id=chapter.key,
    )


def _table(table: ChapterTable) -> Element:
    shown = [n for n in range(len(table.heads)) if any(row[n] for row in table.rows)]
    is_long = {n: any(len(row[n]) > _SHORT for row in table.rows) for n in shown}
    kinds = {n: "number" if n in table.numeric else "long" if is_long[n] else "short" for n in shown}
    heads = element("tr", *(element(f"th.{kinds[n]}", table.heads[n], scope="col") for n in shown))
    rows = [
        element("tr", *(element(f"td.{kinds[n]}", row[n], data_label=table.heads[n]) for n in shown))
        for row in table.rows
    ]
    folded = rows[_ROWS_UNFOLDED:] if len(rows) > _ROWS_UNFOLDED + 2 else []
    unfold = element("label.unfold", element("input", type="checkbox"), f" Show {len(folded)} more")
    listed = f" the first {len(rows)} of {table.total:,}" if table.total > len(rows) else ""
    return element(
        "div.table",
        element(
            "table",
            element("caption", table.title, element("small", listed)),
            element("thead", heads),
            element("tbody", *rows[: len(rows) - len(folded)]),
            element("tbody.folded", *folded) if folded else None,
        ),
        unfold if folded else None,
    )

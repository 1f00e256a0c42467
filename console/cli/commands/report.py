"""`deadreckon report`."""

import sys
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.exporting import save_html
from deadreckon.console.cli.progress import Counter
from deadreckon.console.cli.source import with_history
from deadreckon.console.report.outline import with_words
from deadreckon.console.report.page import report_html
from deadreckon.console.report.text import report_lines
from deadreckon.history.catalogues import read_catalogue
from deadreckon.history.history import History
from deadreckon.history.report.money import Pricing, price_list
from deadreckon.history.report.report import report
from deadreckon.history.whatif.additions.manifests import read_pools
from deadreckon.history.whatif.supply import OtherPools
from deadreckon.schemas.base import BadInput

Prices = Annotated[
    list[str] | None,
    typer.Option("--prices", metavar="FILE", help="Node types and their hourly prices, as CSV or JSON. Repeatable."),
]
Pools = Annotated[
    list[str] | None,
    typer.Option("--pool", metavar="FILE", help="Also work out what this NodePool's nodes would cost. Repeatable."),
]
Html = Annotated[
    str | None, typer.Option("--html", metavar="FILE", help="Also write one HTML file with charts; - prints only that.")
]


@with_history
def command(
    history: History,
    prices: Prices = None,
    pool: Pools = None,
    keep_node: options.KeepNodes = None,
    html: Html = None,
    as_json: options.JsonOutput = False,
) -> None:
    """Report what happened and what it cost: agreement, savings, waits, evictions, nodes and failures."""
    if html == "-" and as_json:
        raise BadInput("--html", "standard output cannot take both HTML and JSON")
    price_lists = [price_list(read_catalogue(path)) for path in prices or ()]
    pricing = Pricing(price_lists, OtherPools(read_pools(pool or ()), keep_node or ()))
    with Counter("nodes tried") as counter:
        found = report(history, pricing, counter.add)
    if html == "-":
        sys.stdout.buffer.write(report_html(found).encode())
        return
    if html is not None:
        save_html(report_html(found), html, "--html")
    text = (
        orjson.dumps(with_words(found), option=orjson.OPT_INDENT_2)
        if as_json
        else "\n".join(report_lines(found)).encode()
    )
    sys.stdout.buffer.write(text + b"\n")

"""The parts that a report is told in. The text and the HTML file show the same ones, so they cannot disagree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from deadreckon.schemas.base import Json

Tone = Literal["plain", "good", "warn", "bad", "unknown"]


class ChapterTable(NamedTuple):
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    # The columns that hold numbers.
    numeric: Sequence[int]
    # With the rows that are not here.
    total: int


class Share(NamedTuple):
    label: str
    value: float
    text: str
    colour: str = "first"


class Bars(NamedTuple):
    """One bar for each share."""

    title: str
    shares: Sequence[Share]
    # What a full bar stands for. By default, the largest share.
    whole: float = 0


class Plot(NamedTuple):
    """Columns of the report's `series`, by their labels."""

    title: str
    columns: dict[str, str]
    shape: Literal["bars", "steps"]
    is_seconds: bool = False


@dataclass
class Chapter:
    key: str
    title: str
    # A few characters, and the sentence that they stand for.
    figure: str
    finding: str
    tone: Tone = "plain"
    # A few words after the figure.
    beside: str = ""
    remarks: list[str] = field(default_factory=list)
    bars: list[Bars] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    tables: list[ChapterTable] = field(default_factory=list)
    method: str = ""

    def table(self, title: str, heads: str, rows: Iterable[Sequence[object]], total: int = 0) -> None:
        """`heads` has | between them, and # before that of a column of numbers. A table without rows is left out."""
        cells = [[_cell(cell) for cell in row] for row in rows]
        columns = heads.split("|")
        numeric = [n for n, head in enumerate(columns) if head.startswith("#")]
        if cells:
            self.tables.append(
                ChapterTable(title, [head.lstrip("#") for head in columns], cells, numeric, total or len(cells))
            )

    @property
    def has_details(self) -> bool:
        return bool(self.remarks or self.bars or self.plots or self.tables)


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def seconds(value: float | None) -> str:
    if value is None:
        return ""
    if value < 1:
        return f"{value * 1000:.0f} ms"
    if round(value, 1) < 120:
        return f"{round(value, 1):g} s"
    if value < 7200:
        return f"{value / 60:.0f} min"
    return f"{round(value / 3600, 1):g} h" if value < 3 * 86400 else f"{round(value / 86400, 1):,g} days"


def percent(part: float, whole: float) -> str:
    """It says 100% and 0% only if they are exact."""
    share = 100 * part / whole
    if 0 < share < 0.1:
        return "<0.1%"
    return f"{min(round(share, 1), 100 if part == whole else 99.9):g}%"


def amount(value: float) -> str:
    """Without a currency, since prices state none."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:,.2f}"


def moment(time: str | None, report: Json) -> str:
    """With its day only if the report has several."""
    if time is None:
        return ""
    return time[11:19] if report["from"][:10] == report["to"][:10] else f"{time[5:10]} {time[11:19]}"

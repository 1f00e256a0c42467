"""Charts as inline SVG. Only the marks stretch with the page; labels are HTML, so a phone shows them at full size."""

import math
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from deadreckon.console.report.chapters import Bars, Plot, moment, seconds
from deadreckon.console.report.markup import element
from deadreckon.schemas.base import SECOND, Json, format_time, parse_time

_HEIGHT = 100
_ROUND_SECONDS = (120, 240, 600, 1200, 1800, 3600, 7200, 14400, 43200, 86400)


def bar_chart(bars: Bars) -> Element:
    longest, cells = bars.whole or max(each.value for each in bars.shares) or 1, []
    for each in bars.shares:
        # A small share must not look like none.
        width = f"{max(100 * each.value / longest, 0.8) if each.value > 0 else 0:.1f}%"
        mark = element("svg", element(f"rect.{each.colour}", width=width, height="100%", rx=2), aria_hidden="true")
        cells += [element("span", each.label), mark, element("span.number", each.text)]
    return element("figure", element("figcaption", bars.title), element("div.bars", *cells))


def plot(wanted: Plot, report: Json) -> Element:
    series = report["series"]
    columns = {label: series[name] for label, name in wanted.columns.items()}
    periods, highest = len(series["nodes"]), max(max(each) for each in columns.values())
    top = _round_up(highest, wanted.is_seconds)
    say: Callable[[float], str] = seconds if wanted.is_seconds else lambda value: f"{round(value, 1):,g}"
    start, step = parse_time(series["from"]), series["stepSeconds"]

    def at(period: float) -> str:
        time = moment(format_time(start + round(period * step) * SECOND), report)
        return time[:-3] if step >= 60 else time

    marks = [element("path.grid", d=f"M0 {y}H{periods}") for y in (0, _HEIGHT // 2, _HEIGHT)]
    colours = ("quiet", "first")[-len(columns) :]
    for colour, values in zip(colours, columns.values(), strict=True):
        heights = [_HEIGHT * value / top for value in values]
        marks += _steps(heights, colour) if wanted.shape == "steps" else _columns(heights, colour)
    for period in range(periods):
        tip = element(
            "title", f"{at(period)}: " + ", ".join(f"{label} {say(each[period])}" for label, each in columns.items())
        )
        marks.append(element("rect.hover", tip, x=period, width=1, height=_HEIGHT))
    summary = f"{wanted.title}, from {at(0)} to {at(periods)}. The highest is {say(highest)}."
    box = f"0 0 {periods} {_HEIGHT}"
    drawing = element("svg", *marks, viewBox=box, preserveAspectRatio="none", role="img", aria_label=summary)
    keys = [element(f"span.key.{colour}", label) for colour, label in zip(colours, columns, strict=True)]
    unit = f"{'Highest' if wanted.shape == 'steps' or wanted.is_seconds else 'Total'} in each {seconds(step)}"
    return element(
        "figure",
        element("figcaption", wanted.title, element("small", unit, *(keys if len(keys) > 1 else ()))),
        element(
            "div.plot",
            element("div.y", *(element("span", label) for label in (say(top), say(top / 2), "0"))),
            drawing,
            element("div.x", *(element("span", at(period)) for period in (0, periods / 2, periods))),
        ),
    )


def _round_up(value: float, is_seconds: bool) -> float:
    """To a number whose half is round too."""
    if is_seconds and 100 < value <= _ROUND_SECONDS[-1]:
        return next(each for each in _ROUND_SECONDS if each >= value)
    value = max(value, 0.002 if is_seconds else 2)
    power: float = 10 ** math.floor(math.log10(value))
    factors = (1, 2, 4, 6, 8, 10) if power == 1 else (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return next((each * power for each in factors if each * power >= value), value)


def _steps(heights: Sequence[float], colour: str) -> Iterator[Element]:
    line = "".join(f"V{_HEIGHT - height:.1f}H{period + 1}" for period, height in enumerate(heights))
    yield element(f"path.area.{colour}", d=f"M0 {_HEIGHT}{line}V{_HEIGHT}Z")
    yield element(f"path.line.{colour}", d=f"M0 {_HEIGHT - heights[0]:.1f}{line}")


def _columns(heights: Sequence[float], colour: str) -> Iterator[Element]:
    tops = ((period, _HEIGHT - max(height, 1.5)) for period, height in enumerate(heights) if height)
    yield element(
        f"path.{colour}", d="".join(f"M{period + 0.1} {_HEIGHT}V{top:.1f}h.8V{_HEIGHT}Z" for period, top in tops)
    )

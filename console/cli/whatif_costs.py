"""The part of a what-if report that is about money, for people."""

from collections.abc import Iterator
from itertools import pairwise

from deadreckon.console.cli.tables import table_lines
from deadreckon.console.logs import printable
from deadreckon.core import words
from deadreckon.schemas.base import SECOND, Json, format_time, parse_time
from deadreckon.schemas.pools.declaration import in_millionths

_PERIODS = 8
_TYPES_SHOWN = 15
_NAMES_LISTED = 5


def _money(price: float) -> str:
    return words.price(in_millionths(price))


def cost_lines(report: Json) -> Iterator[str]:
    costs = [report["buying"]["recorded"], report["before"]["cost"], report["after"]["cost"]]
    start, end = parse_time(report["from"]), parse_time(report["to"])
    rows = [["in total", *(_money(each["total"]) for each in costs)]] if end > start else []
    if periods := min(_PERIODS, (end - start) // (60 * SECOND)):
        for since, until in pairwise(start + (end - start) * part // periods for part in range(periods + 1)):
            title = f"an hour, from {format_time(since)[:19]}Z"
            rows.append([title, *(_money(_mean(each["perHour"], since, until)) for each in costs)])
    rows.append(["an hour, at the end", *(_money(each["perHourAtEnd"]) for each in costs)])
    yield ""
    yield from table_lines(["cost", "recorded", "unchanged", "what if"], rows, right_aligned=(1, 2, 3))
    yield from _type_lines(report["before"]["cost"], report["after"]["cost"])


def _mean(steps: list[Json], since: int, until: int) -> float:
    times = [min(max(parse_time(step["time"]), since), until) for step in steps]
    spans = zip(steps, pairwise([*times, until]), strict=True)
    return float(sum(step["price"] * (end - start) for step, (start, end) in spans)) / (until - since)


def _type_lines(before: Json, after: Json) -> Iterator[str]:
    columns = [before["bought"], after["bought"], before["nodesAtEnd"], after["nodesAtEnd"]]
    counts: dict[tuple[str, str, float], list[int]] = {}
    for column, kinds in enumerate(columns):
        for each in kinds:
            counts.setdefault((each["type"], each["capacityType"], each["price"]), [0] * 4)[column] = each["count"]
    rows = [
        [words.node_type(kind, capacity_type), _money(price), f"{n[0]:,} -> {n[1]:,}", f"{n[2]:,} -> {n[3]:,}"]
        for (kind, capacity_type, price), n in sorted(counts.items(), key=lambda item: -item[0][2] * max(item[1]))
    ]
    if rows:
        yield ""
        yield from table_lines(["type", "price", "bought", "at the end"], rows[:_TYPES_SHOWN], right_aligned=(1, 2, 3))
    if len(rows) > _TYPES_SHOWN:
        yield f"and {len(rows) - _TYPES_SHOWN:,} more; --json lists them all"


def cost_verdict_lines(report: Json) -> Iterator[str]:
    buying, before, after = report["buying"], report["before"]["cost"], report["after"]["cost"]
    was, would_be = before["perHourAtEnd"], after["perHourAtEnd"]
    is_comparable = before["unpriced"] == after["unpriced"] and not buying["morePending"]
    if was != would_be:
        share = f": {abs(would_be / was - 1):.0%} {'less' if would_be < was else 'more'}" if was else ""
        yield (
            f"At the end the nodes would cost {_money(would_be)} an hour in place of {_money(was)}"
            f"{share if is_comparable else ''}."
        )
    yield from map(printable, _caveats(buying, before, after))


def _caveats(buying: Json, before: Json, after: Json) -> Iterator[str]:
    if more := buying["morePending"]:
        yield f"That is not for the same work: {words.counted(more, 'more pod')} would stay pending."
    if unpriced := {each["node"]: each for each in (*before["unpriced"], *after["unpriced"])}:
        named = [
            f"{name} ({words.node_type(each['type'] or 'no instance type', each['capacityType'])})"
            for name, each in unpriced.items()
        ]
        yield f"No pool has a price for these nodes, so they count as free: {words.listed(named, most=_NAMES_LISTED)}."
    if replaced := buying["replacedNodes"]:
        kept = f" Kept: {words.listed(buying['keptNodes'], most=_NAMES_LISTED)}." if buying["keptNodes"] else ""
        yield f"Bought nodes take the place of {words.counted(len(replaced), 'recorded node')}.{kept}"
    if inferred := buying["inferredDaemonSets"]:
        yield (
            f"The source has no DaemonSets, so {words.listed(inferred)} are taken from their pods, without node "
            "affinity. Add daemonsets to `kubectl get`."
        )
    if before["bought"] or after["bought"]:
        yield f"A bought node is taken to join after {buying['bootSeconds']:g} s, and nothing to be sold out."

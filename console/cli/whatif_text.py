"""A what-if report for people."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from deadreckon.console.cli.tables import table_lines
from deadreckon.console.cli.whatif_additions import addition_lines, verdict_lines
from deadreckon.console.cli.whatif_costs import cost_lines, cost_verdict_lines
from deadreckon.console.logs import printable
from deadreckon.schemas.base import Json

_PODS_SHOWN = 15
_HEADINGS = {
    "pending": "Would stay pending",
    "lost": "Would be evicted, with no controller to replace them",
    "placed": "Would no longer stay pending",
    "moved": "Would move",
    "delayed": "Would wait longer",
    "sooner": "Would start sooner",
    "added": "Rooms that would be added",
    "absent": "Rooms that would not exist",
}


def _seconds(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 10 else f"{seconds:.3g} s"


def _hours(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 100 else f"{hours:.3g}"


def _rows(totals: Json) -> Iterator[tuple[str, Any, Callable[[Any], str]]]:
    count = "{:,}".format
    yield "pods placed", totals["placed"], count
    yield "pods never placed", totals["neverPlaced"], count
    yield "pods pending at the end", totals["pendingAtEnd"], count
    for name, seconds in totals["waitSeconds"].items():
        yield f"waiting time, {name}", seconds, _seconds
    yield "node-hours", totals["nodeHours"], _hours
    yield "node-hours in use", totals["nodeHoursInUse"], _hours
    yield "nodes in use at the end", totals["nodesInUseAtEnd"], count
    yield "evictions", totals["evictions"], count
    yield "restarts", totals["restarts"], count
    yield "losses of scratch data", totals["scratchLosses"], count
    yield "requests without a room", totals["requestsWithoutRoom"], count


def describe(report: Json) -> Iterator[str]:
    if report["from"] is None:
        yield "No difference: the source holds no events."
        return
    yield from _policy_lines(report["policyChanges"])
    if added := report.get("added"):
        yield from addition_lines(added)
    span = f"At {report['to']}" if report["from"] == report["to"] else f"From {report['from']} to {report['to']}"
    yield f"{span}:"
    yield ""
    totals = [
        [title, show(was), show(would_be), "*" if was != would_be else ""]
        for (title, was, show), (_, would_be, _) in zip(_rows(report["before"]), _rows(report["after"]), strict=True)
    ]
    yield from table_lines(["", "unchanged", "what if", ""], totals, right_aligned=(1, 2))
    if buying := report.get("buying"):
        yield from cost_lines(report)
    for change, heading in _HEADINGS.items():
        if change == "moved" and buying and buying["replacedNodes"]:
            # They all do.
            continue
        if pods := [pod for pod in report["pods"] if pod["change"] == change and "addition" not in pod]:
            yield ""
            yield f"{heading} ({len(pods):,}):"
            for pod in pods[:_PODS_SHOWN]:
                yield printable(f"  {pod['namespace']}/{pod['name']}: {_story(pod)}")
            if len(pods) > _PODS_SHOWN:
                yield f"  and {len(pods) - _PODS_SHOWN:,} more; --json lists them all"
    yield ""
    fidelity = report["fidelity"]
    if fidelity["sameNode"] < fidelity["placed"]:
        yield (
            f"Both columns are simulated. The unchanged one puts {fidelity['sameNode']:,} of "
            f"{fidelity['placed']:,} newly placed pods on the node where they really ran."
        )
    count = len(report["pods"])
    pods_differ = f"{count:,} pod{' differs' if count == 1 else 's differ'}." if count else "Only the totals differ."
    yield pods_differ if report["different"] else "No difference."
    if added:
        yield from verdict_lines(added)
    if buying:
        yield from cost_verdict_lines(report)


def _policy_lines(changes: list[Json]) -> Iterator[str]:
    if not changes:
        return
    yield "The file differs from the history's last policy in:"
    yield from map(policy_change_line, changes)
    yield ""


def policy_change_line(change: Json) -> str:
    was, would_be = (orjson.dumps(change[side]).decode() for side in ("from", "to"))
    mark = "  (not in the file, so back to its default)" if change["backToDefault"] else ""
    return printable(f"  {change['setting']}: {was} -> {would_be}{mark}")


def _story(pod: Json) -> str:
    was, would_be = pod["before"], pod["after"]
    if was is None or would_be is None:
        return _where(was or would_be)
    if pod["change"] in ("delayed", "sooner"):
        return f"{_seconds(was['waitSeconds'])} -> {_seconds(would_be['waitSeconds'])}{_costs(was, would_be)}"
    why = f" ({would_be['message']})" if would_be.get("message") else ""
    return f"{_where(was)} -> {_where(would_be)}{why}{_costs(was, would_be)}"


def _costs(was: Json, would_be: Json) -> str:
    before, after = (Counter(cost["message"] for cost in fate["costs"]) for fate in (was, would_be))
    return "".join(
        f". It {verb} " + "; ".join(cost if times == 1 else f"{cost} ({times} times)" for cost, times in costs.items())
        for verb, costs in (("costs", after), ("is spared", before - after))
        if costs
    )


def _where(fate: Json) -> str:
    last = ["gone"] if fate["lost"] else ["pending"] if fate["pending"] else []
    return ", then ".join([*fate["nodes"], *last]) or "nowhere"

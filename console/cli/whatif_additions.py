"""The part of a what-if report that says what came of `--add`, for people."""

from collections.abc import Iterator

from deadreckon.console.cli.tables import table_lines
from deadreckon.console.logs import printable
from deadreckon.core import words
from deadreckon.schemas.base import Json

_NODES_SHOWN = 15
_REASONS_SHOWN = 3
_NAMES_LISTED = 5
_UNCOUNTED_SHOWN = 15


def addition_lines(added: Json) -> Iterator[str]:
    workloads = added["workloads"]
    if (others := added["otherSchedulers"])["pending"]:
        yield printable(_placed_first(others))
        yield ""
    if workloads:
        rows = [
            [_title(each), _change(each), f"{each['fit']:,} of {each['wanted']:,}", _where(each)] for each in workloads
        ]
        yield from table_lines(["workload", "", "fit", "on"], rows, right_aligned=(2,))
        yield ""
    for each in workloads:
        if details := list(_details(each)):
            yield printable(f"{_title(each)}:")
            yield from (printable(f"  {line}") for line in details)
            yield ""
    if nodes := added["nodes"]:
        rows = [[each["name"], each["like"] or "", f"{len(each['daemons'])}", f"{each['pods']}"] for each in nodes]
        yield from table_lines(["added node", "like", "daemons", "other pods"], rows[:_NODES_SHOWN], "", (2, 3))
        if len(nodes) > _NODES_SHOWN:
            yield f"and {len(nodes) - _NODES_SHOWN:,} more; --json lists them all"
        yield ""
    if skipped := added["skipped"]:
        yield printable(f"Skipped: {', '.join(f'{count} {kind}' for kind, count in skipped.items())}.")
        yield ""


def verdict_lines(added: Json) -> Iterator[str]:
    if added["workloads"]:
        yield _verdict(added)
    if uncounted := added["notCounted"]:
        yield "Not counted:"
        yield from (printable(f"  {each}") for each in uncounted[:_UNCOUNTED_SHOWN])
        if len(uncounted) > _UNCOUNTED_SHOWN:
            yield f"  and {len(uncounted) - _UNCOUNTED_SHOWN:,} more; --json lists them all"


def _placed_first(others: Json) -> str:
    placed = [f"{each['namespace']}/{each['name']} on {each['node']}" for each in others["placedFirst"]]
    where = f": {words.listed(placed, most=_NAMES_LISTED)}" if placed else ""
    pending = words.counted(others["pending"], "pending pod")
    return f"Placed first: {len(placed):,} of {pending} of other schedulers{where}."


def _verdict(added: Json) -> str:
    wanted, pending = (sum(each[key] for each in added["workloads"]) for key in ("wanted", "pending"))
    if pending:
        return f"The added workloads do not fit: {pending:,} of {words.counted(wanted, 'pod')} would stay pending."
    victims = sum(len(each["preempts"]) for each in added["workloads"])
    how = f", by preempting {words.counted(victims, 'pod')}" if victims else ""
    if added["notCounted"]:
        return f"It is not known whether the added workloads fit. The pods that were counted do{how}."
    return f"The added workloads fit{how}."


def _title(workload: Json) -> str:
    return f"{workload['kind']} {workload['namespace']}/{workload['name']}"


def _change(workload: Json) -> str:
    change, before = str(workload["change"]), workload["runningBefore"]
    return {"scaled": f"scaled from {before:,}", "replaced": f"replaces {before:,}"}.get(change, change)


def _where(workload: Json) -> str:
    places = [node if count == 1 else f"{node} ({count})" for node, count in workload["nodes"].items()]
    return words.listed(places) if places else ""


def _details(workload: Json) -> Iterator[str]:
    reasons = workload["whyPending"]
    yield from (f"{each['pods']:,} would stay pending: {each['message']}" for each in reasons[:_REASONS_SHOWN])
    if rest := sum(each["pods"] for each in reasons[_REASONS_SHOWN:]):
        yield f"{rest:,} more would, for other reasons; --json lists them all."
    if workload["preempts"]:
        yield f"It would preempt {words.listed(workload['preempts'], most=_NAMES_LISTED)}."
    yield from workload["notes"]

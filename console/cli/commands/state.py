"""`deadreckon state`."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.disputes import checked_final_model
from deadreckon.console.cli.source import collect_garbage_rarely, with_history
from deadreckon.console.cli.tables import table_lines
from deadreckon.console.logs import printable
from deadreckon.console.pending import pending_pods
from deadreckon.core import words
from deadreckon.core.concerns.provisioning.explanation import stage_of
from deadreckon.core.model import Model
from deadreckon.core.summary import summarize
from deadreckon.history.history import History
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.oversized import is_refused_node
from deadreckon.schemas.pools.declaration import in_millionths
from deadreckon.schemas.quantity import format_quantity

_ROWS_SHOWN = 30
_WITH_A_LAUNCH = {"proposed": "node proposed", "drafted": "node planned"}

Everything = Annotated[bool, typer.Option("--all", help=f"Show every row, not the first {_ROWS_SHOWN} of each table.")]


@with_history(need="end")
def command(history: History, everything: Everything = False, as_json: options.JsonOutput = False) -> None:
    """Print the model at the end of a history, or at --until."""
    collect_garbage_rarely()
    model = checked_final_model(history)
    overdue = history.overdue(model)
    summary = summarize(model) | ({"overdue": overdue} if overdue else {})
    if as_json:
        text = orjson.dumps(summary, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
    else:
        notes = [*_still_pending(history, model), *model.state.silence_notes(), *filter(None, [overdue])]
        lines = _lines(summary, model.state.nodes, notes, None if everything else _ROWS_SHOWN)
        text = "\n".join(map(printable, lines)).encode()
    sys.stdout.buffer.write(text + b"\n")
    sys.stdout.buffer.flush()


def _still_pending(history: History, model: Model) -> Iterator[str]:
    """The web page's figure, where it is more than the pods that we cannot place."""
    has_record = model.state.cluster.live or next(history.commands(), None) is not None
    kinds = Counter(pending_pods(model, has_record and not model.shadow).values())
    if kinds.total() > kinds["ours"]:
        unsent = f", with the {kinds['unsent']:,} that we would place" if kinds["unsent"] else ""
        yield f"Pending in the cluster: {kinds.total():,}{unsent}."


def _lines(summary: Json, facts: Mapping[str, NodeFact], notes: list[str], limit: int | None) -> Iterator[str]:
    if summary["offset"] < 0:
        yield f"Cluster {summary['cluster']} has no entries up to this point."
        return
    counts = summary["counts"]
    yield "Cluster {cluster} at {time} (offset {offset}, revision {revision}, logic {logic})".format(**summary)
    yield "Nodes: {nodes:,}. Pods: {pods:,} ({pending:,} pending, {assumed:,} assumed, {reserved:,} reserved).".format(
        **counts
    )
    if elsewhere := len(summary["pendingElsewhere"]):
        yield f"Pending for other schedulers: {elsewhere:,}."
    if summary["mode"] == "shadow":
        yield "In shadow mode: no command is applied."
    if not summary["acting"]:
        yield f"Not acting: {summary['notActingBecause']}."
    yield from notes

    consolidation = summary["consolidation"]
    nodes = [_node_row(name, node, facts[name], consolidation) for name, node in summary["nodes"].items()]
    yield from _table(["NODE", "CPU", "MEMORY", "PODS", "OTHER", "VM SLOTS", "NOTES"], nodes, limit)
    pools = [_pool_row(name, pool) for name, pool in summary["pools"].items()]
    yield from _table(["POOL", "NODES", "COMING", "AN HOUR", "LIMITS", "NOTES"], pools, limit)
    launches = [_launch_row(name, launch) for name, launch in summary["launches"].items()]
    yield from _table(["LAUNCH", "STAGE", "SINCE", "BUYS", "FOR", "NODE"], launches, limit)
    # Those that run come last.
    groups = sorted(summary["gangs"].items(), key=lambda item: not item[1]["waiting"])
    yield from _table(
        ["POD GROUP", "STATE", "NEEDS", "PLACED", "WAITING", "KEEPS"], [_gang_row(*each) for each in groups], limit
    )
    # Those that wait come first: an assumed pod needs no attention.
    unbound = sorted(summary["unbound"].items(), key=lambda item: item[1]["stage"] == "assumed")
    pods = [_pod_row(name, pod, summary["launches"]) for name, pod in unbound]
    yield from _table(["UNBOUND POD", "STAGE", "NODE", "CHECKS", "MESSAGE"], pods, limit)
    waiting = [[name, pod["scheduler"]] for name, pod in summary["pendingElsewhere"].items()]
    yield from _table(["PENDING POD", "OTHER SCHEDULER"], waiting, limit)
    unlisted = [[pod, name] for name, node in summary["unlistedNodes"].items() for pod in node["pods"]]
    yield from _table(["POD", "UNLISTED NODE"], unlisted, limit)
    columns = ["version", "state", "desired", "replicas", "ready", "occupied", "updated", "message"]
    fleets = [[name, *(str(fleet.get(key, "")) for key in columns)] for name, fleet in summary["fleets"].items()]
    yield from _table(["FLEET", *map(str.upper, columns)], fleets, limit)
    if consolidation["passes"]:
        yield ""
        yield f"Consolidation passes: {consolidation['passes']:,}."


def _node_row(name: str, node: Json, fact: NodeFact, consolidation: Json) -> list[str]:
    def used(resource: str) -> str:
        taken, offered = node["requested"].get(resource, 0), node["allocatable"].get(resource, 0)
        return f"{_amount(resource, taken)}/{_amount(resource, offered)}"

    other = [
        f"{resource} {used(resource)}" for resource in node["requested"] if resource not in ("cpu", "memory", "pods")
    ]
    notes = ["refused" if is_refused_node(fact) else "cordoned"] * fact["unschedulable"]
    notes += ["not ready"] * (not fact["ready"])
    notes += [f"{node[kind]['pods']} {kind}" for kind in ("assumed", "reserved") if node[kind]["pods"]]
    if slots := node.get("vmSlots"):
        notes += [f"{slots['waiting']} waiting for a slot"] if slots["waiting"] else []
        notes += ["left out for failed launches"] if slots["excluded"] else []
    if name in consolidation["draining"]:
        notes.append(f"consolidation: {consolidation['draining'][name]}")
    if name in consolidation["dryRun"]:
        notes.append("could be emptied")
    if "offer" in node:
        notes.append(words.offer(node["offer"]))
    held = f"{slots['held']}/{slots['limit']}" if slots else ""
    return [name, used("cpu"), used("memory"), used("pods"), ", ".join(other), held, ", ".join(notes)]


def _pod_row(name: str, pod: Json, launches: Json) -> list[str]:
    stage, node = pod["stage"], pod["node"]
    if stage == "stuck" and (launch := launches.get(pod.get("launch", ""))):
        stage, node = _WITH_A_LAUNCH.get(launch["stage"], "node coming"), words.offer(launch)
    return [name, stage, node, pod["permit"], pod["message"]]


def _pool_row(name: str, pool: Json) -> list[str]:
    limits = ", ".join(each["text"] for each in pool["limits"])
    price = words.price(in_millionths(pool["price"]))
    return [
        name,
        f"{pool['nodes']:,}",
        f"{pool['launching'] - pool['found']:,}",
        price,
        limits,
        "; ".join(pool["notes"]),
    ]


def _launch_row(name: str, launch: Json) -> list[str]:
    purpose = words.counted(launch["podCount"], "pod") if launch["purpose"] == "pods" else launch["purpose"]
    return [name, stage_of(launch), launch["since"], words.offer(launch), purpose, launch["node"] or ""]


def _gang_row(name: str, gang: Json) -> list[str]:
    keeps = f"{gang['keeps']['purpose']} on {words.counted(gang['keeps']['nodes'], 'node')}" if gang["keeps"] else ""
    return [name, gang["state"], str(gang["minMember"] or ""), f"{gang['placed']:,}", f"{gang['waiting']:,}", keeps]


def _amount(resource: str, units: int) -> str:
    if resource == "cpu":
        return f"{units / 1000:g}"
    if resource == "memory" and units >= 2**30:
        return f"{round(units / 2**30, 1):g}Gi"
    return format_quantity(resource, units)


def _table(heads: list[str], rows: Sequence[list[str]], limit: int | None) -> Iterator[str]:
    if not rows:
        return
    shown = rows[:limit]
    yield ""
    yield from table_lines(heads, shown)
    if hidden := len(rows) - len(shown):
        yield f"... and {hidden:,} more; --all shows them."

"""`deadreckon upgrade`: the last step of an upgrade, after which there is no rollback."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import orjson
import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.running import finish
from deadreckon.console.cli.tables import paragraph_lines, table_lines
from deadreckon.console.cli.upgrading import (
    WAIT_FOR_WORKERS,
    NotRaised,
    choose_clusters,
    open_logics,
    raise_logic,
    too_old_workers,
    wait_out_too_old_workers,
)
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.connection import Connection
from deadreckon.streams.worker_group import describe_workers

logger = logging.getLogger(__name__)


def command(
    context: typer.Context,
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    all_clusters: Annotated[bool, typer.Option("--all-clusters", help="Every cluster of the journal.")] = False,
    workers: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Wait for this many workers, so that none is missed while it is down."),
    ] = 1,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the workers; 0 looks once.")
    ] = WAIT_FOR_WORKERS,
    status: Annotated[
        bool, typer.Option("--status", help="Change nothing: list the clusters and the workers, with their logics.")
    ] = False,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    as_json: options.JsonOutput = False,
) -> None:
    """Raise a cluster to this release's decision logic, once every worker knows it. Exit 1 if one does not.

    Workers of an older release cannot serve the cluster afterwards. If one runs, this exits 1, with --status too.
    """

    def is_given(name: str) -> bool:
        source = context.get_parameter_source(name)
        return source is not None and source.name == "COMMANDLINE"

    if all_clusters and is_given("cluster"):
        raise BadInput("--all-clusters", "give it or --cluster, not both")
    if status and (is_given("workers") or is_given("wait")):
        raise BadInput("--status", "it waits for nothing, so it takes neither --workers nor --wait")
    if not math.isfinite(wait):
        raise BadInput("--wait", "should be a number of seconds")
    chosen = None if all_clusters or (status and not is_given("cluster")) else cluster
    connection = options.connect(broker, prefix, wait=False)
    try:
        report, too_old = finish(_status(connection, chosen) if status else _upgrade(connection, chosen, workers, wait))
    except NotRaised as refusal:
        logger.error("%s", refusal)
        raise typer.Exit(1) from None
    lines = _status_lines(report) if status else _outcome_lines(report)
    print(orjson.dumps(report, option=orjson.OPT_INDENT_2).decode() if as_json else "\n".join(lines))
    if too_old:
        logger.warning("%s", too_old)
        raise typer.Exit(1)


async def _upgrade(connection: Connection, cluster: str | None, workers: int, wait: float) -> tuple[Json, str]:
    async with open_logics(connection) as logics:
        try:
            raised = await raise_logic(connection, logics, cluster, workers, wait)
        except NotRaised:
            if too_old := await wait_out_too_old_workers(connection, logics, 0):
                logger.warning("%s", too_old)
            raise
        # The chart runs this while old workers are still being replaced. A raise has waited for that already.
        too_old = await wait_out_too_old_workers(connection, logics, 0 if raised else wait)
        clusters = choose_clusters(await logics.read(), cluster)
    return {"newestLogic": LOGIC, "clusters": clusters, "raisedFrom": raised}, too_old


async def _status(connection: Connection, cluster: str | None) -> tuple[Json, str]:
    async with open_logics(connection) as logics:
        every_cluster = await logics.read()
    group = await describe_workers(connection)
    report = {
        "newestLogic": LOGIC,
        "clusters": choose_clusters(every_cluster, cluster),
        "workers": [asdict(member) for member in group.members],
        "rebalancing": bool(group.members) and not group.is_stable,
    }
    return report, too_old_workers(group, every_cluster)


def _outcome_lines(report: Json) -> Iterator[str]:
    if not report["clusters"]:
        yield f"The journal has no cluster yet. A new one starts at logic {LOGIC}."
    for name, logic in report["clusters"].items():
        before = report["raisedFrom"].get(name)
        outcome = f"is raised from logic {before} to {logic}" if before else f"is already at logic {logic}"
        yield from paragraph_lines(f"Cluster {name} {outcome}.")


def _status_lines(report: Json) -> Iterator[str]:
    clusters = [[name, str(logic)] for name, logic in report["clusters"].items()]
    workers = [[each["host"], str(each["logic"]), ",".join(map(str, each["partitions"]))] for each in report["workers"]]
    yield f"This release knows logic {LOGIC}."
    yield from ("", *(table_lines(["CLUSTER", "LOGIC"], clusters) or ["The journal has no cluster yet."]))
    yield from ("", *(table_lines(["WORKER", "KNOWS LOGIC", "PARTITIONS"], workers) or ["No worker is running."]))
    if report["rebalancing"]:
        yield "The workers are rebalancing, so this list may be incomplete."

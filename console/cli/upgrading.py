"""Raising clusters to this release's logic, once every worker knows it. `upgrade` and `up` share this."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from deadreckon.console.cli.known_clusters import listed
from deadreckon.console.cli.publishing import DEFAULT_WAIT, publish
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.cluster_logics import ClusterLogics
from deadreckon.streams.connection import Connection, describe
from deadreckon.streams.kafka_log import KafkaLog, layout_of
from deadreckon.streams.partitions import count_of
from deadreckon.streams.worker_group import WorkerGroup, describe_workers

logger = logging.getLogger(__name__)

WAIT_FOR_WORKERS = 60.0
_LOOK_EVERY_SECONDS = 0.5


class NotRaised(Exception):
    """Says why, and whether anything was sent."""


@contextlib.asynccontextmanager
async def open_logics(connection: Connection) -> AsyncIterator[ClusterLogics]:
    partitions = await count_of(connection, connection.topic("journal"))
    async with KafkaLog(connection) as log:
        yield ClusterLogics(log, layout_of(connection, partitions))


def choose_clusters(logics: dict[str, int], cluster: str | None) -> dict[str, int]:
    """None chooses all."""
    if cluster is None:
        return logics
    if cluster not in logics:
        known = f"it has {listed(list(logics))}" if logics else "it is empty"
        raise BadInput("--cluster", f"the journal has no cluster {quoted(cluster)}; {known}")
    return {cluster: logics[cluster]}


async def raise_logic(
    connection: Connection, logics: ClusterLogics, cluster: str | None, least_workers: int, wait: float
) -> dict[str, int]:
    """Returns the clusters that it raised, each with the logic that it had. Raises NotRaised."""

    async def outdated() -> dict[str, int]:
        return {name: logic for name, logic in choose_clusters(await logics.read(), cluster).items() if logic < LOGIC}

    async def workers_problem() -> str:
        return _problem_with(await describe_workers(connection), least_workers)

    async def journal_problem() -> str:
        waiting = [name for name in await outdated() if name in raised]
        return f"no worker has journalled it for {listed(waiting)}" if waiting else ""

    if not await outdated():
        return {}
    if problem := await _wait_out(workers_problem, wait):
        raise NotRaised(f"the logic was not raised, because {problem}")
    # An old worker may have started another cluster meanwhile.
    raised = await outdated()
    await publish(connection, [(name, {"type": "logic.raised", "data": {"logic": LOGIC}}) for name in raised])
    if problem := await _wait_out(journal_problem, DEFAULT_WAIT):
        raise NotRaised(
            f"Kafka has the logic.raised, but {problem}; it takes effect when one does, so do not roll back"
        )
    return raised


def _problem_with(group: WorkerGroup, least_workers: int) -> str:
    """Why the logic cannot be raised now; empty if it can."""
    if old := [str(member) for member in group.members if member.logic < LOGIC]:
        return f"these workers do not know logic {LOGIC}: {'; '.join(old)}"
    if not group.members:
        return "no worker is running"
    if len(group.members) < least_workers:
        return f"only {len(group.members)} of {least_workers} workers are running"
    return "" if group.is_stable else "the workers are rebalancing, so an old one may be joining"


def too_old_workers(group: WorkerGroup, logics: dict[str, int]) -> str:
    """Names the workers that are older than some cluster's logic; empty if there is none."""
    old = [member for member in group.members if member.logic < max(logics.values(), default=0)]
    if not old:
        return ""
    oldest = min(member.logic for member in old)
    beyond = listed([name for name, logic in logics.items() if logic > oldest])
    return (
        f"these workers are older than the logic of {beyond}, and decide nothing for such a cluster while they have "
        f"its partition: {'; '.join(map(str, old))}. Stop them; starting a new worker beside them is not enough"
    )


async def wait_out_too_old_workers(connection: Connection, logics: ClusterLogics, wait: float) -> str:
    """As `too_old_workers`, of those that are still there after `wait`."""

    async def problem() -> str:
        return too_old_workers(await describe_workers(connection), await logics.read())

    return await _wait_out(problem, wait)


async def raise_logic_or_warn(connection: Connection, cluster: str, wait: float = WAIT_FOR_WORKERS) -> None:
    """For a process that serves the cluster, and goes on doing so whatever happens here."""
    connection = replace(connection, patience=wait)
    try:
        async with open_logics(connection) as logics:
            raised = await raise_logic(connection, logics, cluster, 1, wait)
    except Exception as error:
        cause = error if isinstance(error, NotRaised) else f"the logic may not be raised: {describe(error)}"
        logger.warning("still serving cluster %s; %s; `deadreckon upgrade` tries again", cluster, cause)
    else:
        for name, before in raised.items():
            logger.info("raised cluster %s from logic %d to %d", name, before, LOGIC)


async def _wait_out(find_problem: Callable[[], Awaitable[str]], seconds: float) -> str:
    """The problem that remains after `seconds`, if one does. One that outlasts a look is logged."""
    loop = asyncio.get_running_loop()
    deadline, last, logged = loop.time() + seconds, "", ""
    while (problem := await find_problem()) and loop.time() < deadline:
        if problem == last != logged:
            logger.info("waiting, because %s", logged := problem)
        last = problem
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
    return problem

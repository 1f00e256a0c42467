"""Sending a check's verdict, and following its version until the pods are released."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator

from deadreckon.console.cli.publishing import SOURCE
from deadreckon.core.concerns.permits.concern import Permits
from deadreckon.core.model import Model
from deadreckon.history.broker import LATEST, read_cluster_journal
from deadreckon.history.replay import final_model
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.check_listing import CheckFilter, ChecksPage
from deadreckon.schemas.concerns.permits import RECEIPT_SECONDS, CheckReceipt, receipt_key
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import extent, read_commands, read_entries
from deadreckon.streams.plugins import installed_plugin
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)


async def send_verdict(connection: Connection, cluster: str, event: Json) -> Json | None:
    """Its receipt, if a worker answers soon."""
    async with KafkaSink(connection, cluster, SOURCE) as sink:
        _, commands_end = await extent(connection, cluster, "commands")
        await sink.send([event])
    commands = read_commands(connection, cluster, start=commands_end, follow=True)
    try:
        async with asyncio.timeout(RECEIPT_SECONDS), contextlib.aclosing(commands):
            async for command in commands:
                if command.type == CheckReceipt.TYPE and receipt_key(command.data) == receipt_key(event["data"]):
                    return command.data
    except TimeoutError:
        log.info("no worker answered in %g s; the verdict takes effect when one reads it", RECEIPT_SECONDS)
    except BadInput as error:
        # As for a login that may only write. The verdict is stored, so this must not fail.
        log.warning("cannot read what became of the verdict: %s", error)
    return None


async def follow_checks(
    connection: Connection, cluster: str, wanted: CheckFilter, seconds: float
) -> AsyncGenerator[ChecksPage]:
    """As they are once a worker has read every verdict sent so far, and again after each entry, for `seconds`.

    Yields nothing if no worker does. The journal alone would not do: its last word may be a success whose failure is
    still waiting to be read.
    """
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    _, end = await extent(connection, cluster)
    history = await read_cluster_journal(connection, cluster, LATEST)
    model = final_model(history) if history else Model(cluster, plugins=installed_plugin)
    tick, is_current = None, False
    async with contextlib.aclosing(read_entries(connection, cluster, start=end, follow=True)) as entries:
        while True:
            # A tick for a misspelt cluster would create it.
            if tick is None and model.offset >= 0:
                tick = await _send_tick(connection, cluster)
                # However short the wait, a worker has the time to answer.
                answer_by = max(deadline, clock() + RECEIPT_SECONDS)
            try:
                async with asyncio.timeout_at(deadline if tick is None or is_current else answer_by):
                    entry = await anext(entries)
            except TimeoutError:
                return
            if entry.offset > model.offset:
                model.step(entry)
                is_current = is_current or (tick is not None and _has_reached(entry, connection.topic("control"), tick))
                if is_current:
                    yield model.concern(Permits).listing.page(wanted)


async def _send_tick(connection: Connection, cluster: str) -> int:
    """It queues behind the verdicts. Returns where those end."""
    async with KafkaSink(connection, cluster, SOURCE) as sink:
        _, end = await extent(connection, cluster, "control")
        await sink.send([{"type": "clock.ticked"}])
    return end


def _has_reached(entry: Entry, topic: str, offset: int) -> bool:
    sources = (fact["source"] for fact in entry.events if "source" in fact)
    return any(source[0] == topic and source[2] >= offset for source in sources)

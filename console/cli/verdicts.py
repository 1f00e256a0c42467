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
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import extent, read_commands, read_entries
from deadreckon.streams.plugins import installed_plugin
from deadreckon.streams.sink import KafkaSink

log = logging.getLogger(__name__)


async def send_verdict(connection: Connection, cluster: str, event: Json) -> tuple[Json | None, int]:
    """Its receipt, if a worker answers soon; and where the journal ended before it."""
    async with KafkaSink(connection, cluster, SOURCE) as sink:
        (_, commands_end), (_, journal_end) = await asyncio.gather(
            extent(connection, cluster, "commands"), extent(connection, cluster)
        )
        await sink.send([event])
    commands = read_commands(connection, cluster, start=commands_end, follow=True)
    try:
        async with asyncio.timeout(RECEIPT_SECONDS), contextlib.aclosing(commands):
            async for command in commands:
                if command.type == CheckReceipt.TYPE and receipt_key(command.data) == receipt_key(event["data"]):
                    return command.data, journal_end
    except TimeoutError:
        log.info("no worker answered in %g s; the verdict takes effect when one reads it", RECEIPT_SECONDS)
    except BadInput as error:
        # As for a login that may only write. The verdict is stored, so this must not fail.
        log.warning("cannot read what became of the verdict: %s", error)
    return None, journal_end


async def until_journalled(connection: Connection, cluster: str, report: Json, start: int) -> None:
    async with contextlib.aclosing(read_entries(connection, cluster, start=start, follow=True)) as entries:
        async for entry in entries:
            reports = (each["data"] for each in entry.events if each["type"] == "check.reported")
            if receipt_key(report) in map(receipt_key, reports):
                return


async def follow_checks(connection: Connection, cluster: str, wanted: CheckFilter) -> AsyncGenerator[ChecksPage]:
    """As they are now, and again after each entry."""
    _, end = await extent(connection, cluster)
    history = await read_cluster_journal(connection, cluster, LATEST)
    model = final_model(history) if history else Model(cluster, plugins=installed_plugin)
    yield model.concern(Permits).listing.page(wanted)
    async with contextlib.aclosing(read_entries(connection, cluster, start=end, follow=True)) as entries:
        async for entry in entries:
            if entry.offset > model.offset:
                model.step(entry)
                yield model.concern(Permits).listing.page(wanted)

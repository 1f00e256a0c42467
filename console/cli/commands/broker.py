"""`deadreckon broker`: the local Kafka alone."""

import asyncio
import logging
from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

from deadreckon.console.cli.running import run
from deadreckon.console.logs import configure_logs
from deadreckon.streams.local_broker import LocalBroker

log = logging.getLogger(__name__)


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = 9092,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="DEADRECKON_DATA_DIR", help="Where it keeps its topics. Default: in the user's data folder."
        ),
    ] = None,
) -> None:
    """Run Apache Kafka on loopback until interrupted, and print its address once it is ready."""
    configure_logs()
    broker = LocalBroker(data_dir or user_data_path("deadreckon") / "broker", port)
    log.info("starting Kafka with its data in %s", broker.data_dir)
    with broker:
        run(_watch(broker))


async def _watch(broker: LocalBroker) -> None:
    log.warning("this broker is not replicated: if its folder is lost, so is the history")
    print(broker.address, flush=True)
    while broker.running:
        await asyncio.sleep(0.2)
    log.error("Kafka stopped by itself; see %s", broker.log_file)
    raise typer.Exit(1)

"""`deadreckon worker`: the sequencer and the decider, for whichever clusters the group assigns."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

from deadreckon.agents.runtime.worker import Worker
from deadreckon.console.cli import options, roles
from deadreckon.console.cli.running import run
from deadreckon.streams.keys import key_rule_for


def command(
    broker: options.Broker,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="DEADRECKON_DATA_DIR",
            help="For its tables; each worker needs its own. Default: in the user's data folder.",
        ),
    ] = None,
    listen: options.Listen = options.DEFAULT_LISTEN,
    standbys: Annotated[
        int, typer.Option(min=0, max=8, help="How many other workers keep a copy of each partition's tables.")
    ] = 1,
    input_topic: options.InputTopics = None,
    ignore_keys: options.IgnoreKeys = False,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Run the sequencer and the decider. Workers share all clusters; --cluster is for input that names none."""
    connection = options.connect(broker, prefix, input_topics=input_topic)
    keys = key_rule_for(connection, cluster, ignore_keys)
    worker = Worker(connection, data_dir or user_data_path("deadreckon") / "worker", standbys=standbys, keys=keys)
    run(roles.serve_http(listen, connection, cluster, worker, lambda: worker.ready), worker.run())

"""`deadreckon resume`: act again, through the journal."""

from deadreckon.console.cli import options
from deadreckon.console.cli.publishing import DEFAULT_WAIT, Wait, publish_and_confirm
from deadreckon.console.cli.running import finish


def command(
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Act again after a pause. Timers go on from where they stood."""
    connection = options.connect(broker, prefix, wait=False)
    finish(publish_and_confirm(connection, cluster, {"type": "acting.resumed"}, "Resumed", wait))

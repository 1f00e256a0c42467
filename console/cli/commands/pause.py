"""`deadreckon pause`: stop all acting, through the journal."""

from deadreckon.console.cli import options
from deadreckon.console.cli.publishing import DEFAULT_WAIT, Wait, publish_and_confirm
from deadreckon.console.cli.running import finish


def command(
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Stop all acting and all timers. Events are still journalled, and commands already published still apply."""
    connection = options.connect(broker, prefix, wait=False)
    finish(publish_and_confirm(connection, cluster, {"type": "acting.paused"}, "Paused", wait))

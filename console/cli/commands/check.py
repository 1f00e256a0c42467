"""`deadreckon check`: the verdict of one pre-deployment check."""

from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.publishing import event_from_flags, publish
from deadreckon.console.cli.running import finish
from deadreckon.console.logs import printable


def command(
    check: Annotated[str, typer.Argument(metavar="CHECK", help="Its name, as the pods list it.")],
    status: Annotated[str, typer.Argument(metavar="STATUS", help="succeeded, failed or pending.")],
    workload: Annotated[str, typer.Option(metavar="NAME", help="The pods' workload.")],
    version: Annotated[str, typer.Option(metavar="TEXT", help="The version that was checked.")],
    broker: options.Broker,
    namespace: options.Namespace = "default",
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown on the pods if it failed.")] = None,
    sequence: Annotated[int | None, typer.Option(help="A verdict with a lower one does not replace this.")] = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
) -> None:
    """Report a check's verdict on one version of a workload. It returns once Kafka has stored it."""
    subject = {"namespace": namespace, "workload": workload, "version": version, "check": check}
    event = event_from_flags("check.reported", {**subject, "status": status, "message": message, "sequence": sequence})
    finish(publish(options.connect(broker, prefix, wait=False), [(cluster, event)]))
    print(printable(f"Reported {check} as {status} for {namespace}/{workload} version {version}."))

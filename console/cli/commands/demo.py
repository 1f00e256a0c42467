"""`deadreckon demo`."""

import contextlib
import errno
import os
import shlex
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.signals import stop_signals
from deadreckon.schemas.base import BadInput

Seconds = Annotated[
    float | None, typer.Option(min=0, metavar="N", help="Stop this long after the first decision. Default: Ctrl-C.")
]
Save = Annotated[str | None, typer.Option(metavar="FILE", help="At the end, export the history to this file.")]
Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Of the web page. A busy port gives way to a free one.")]


def command(seconds: Seconds = None, save: Save = None, listen: Listen = options.DEFAULT_LISTEN) -> None:
    """Run local Kafka, a worker and the web page against a simulated cluster, with a live summary."""
    if save and (Path(save).is_dir() or not os.access(Path(save).absolute().parent, os.W_OK)):
        raise BadInput("--save", f"{save} is not a file that can be written")
    # Being told to stop is the demo's normal end, also while it starts.
    _stop_on_signals()
    with contextlib.suppress(KeyboardInterrupt):
        _run(seconds, save, _with_free_port(listen))


def _run(seconds: float | None, save: str | None, listen: str) -> None:
    # Imported here, since that takes seconds and a signal may come meanwhile.
    from deadreckon.console.cli import roles
    from deadreckon.console.cli.demo_roles import Demo
    from deadreckon.console.cli.exporting import save_export
    from deadreckon.console.cli.running import finish, run
    from deadreckon.history.broker import read_journal
    from deadreckon.simulation.demo.script import TOO_BIG
    from deadreckon.streams.connection import Connection
    from deadreckon.streams.local_broker import LocalBroker

    # Lines of log would tear the summary apart.
    os.environ.setdefault("DEADRECKON_LOG_LEVEL", "warning")
    print("Starting a local Kafka...", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory(prefix="deadreckon-demo-") as folder,
        LocalBroker(Path(folder, "broker")) as broker,
    ):
        print("Starting the worker, the watcher and the actuator...", file=sys.stderr)
        # Nothing is taken from the environment, whose settings are meant for another broker.
        connection = Connection(broker.address, partitions=1)
        demo = Demo(connection, Path(folder), listen, seconds)
        run(demo.run(), roles.while_running(broker))
        _stop_on_signals()
        if demo.script and save:
            entries, commands = save_export(finish(read_journal(connection, None)), save, "--save")
            file = shlex.quote(f"./{save}" if save.startswith("-") else save)
            print(f"Saved {entries:,} entries and {commands:,} commands. Try:")
            print(f"  deadreckon why pod/{TOO_BIG} {file}")
            print(f"  deadreckon whatif {file} --without-node {demo.script.busiest_node()}")
        elif demo.script:
            print("To keep the history for `why` and `whatif`, run it with --save demo.jsonl.")


def _stop_on_signals() -> None:
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)


def _with_free_port(listen: str) -> str:
    from deadreckon.console.http.listening import parse_listen

    host, port = parse_listen(listen)
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise BadInput("--listen", f"cannot listen on {listen}: {error.strerror}") from None
        print(f"Port {port} is busy, so the web page gets another.", file=sys.stderr)
        port = 0
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

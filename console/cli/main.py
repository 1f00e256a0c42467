"""The `deadreckon` command. A subcommand's module is imported only when it runs, so that replay starts fast."""

import gc
import importlib
import io
import os
import sys
from importlib.metadata import version
from typing import Any

import typer
from typer.core import TyperGroup

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.versions import FORMAT, LOGIC

# Each is a module of `console.cli.commands` with a `command`: a function, or a Typer app for one with subcommands.
GROUPS = {
    "Try it and run it": {
        "demo": "Run local Kafka, a worker, a simulated cluster and the web page.",
        "up": "Run every role for one cluster.",
    },
    "Ask about a cluster or its history": {
        "why": "Explain a pod, node, room or fleet.",
        "whatif": "Try a history with another policy, other nodes or more workloads.",
        "savings": "Report what consolidation would save.",
        "view": "Serve the web page over a history.",
        "state": "Print the model at a point in a history.",
        "replay": "Print the commands that a history leads to.",
    },
    "Steer a running cluster": {
        "policy": "Read and change the policy.",
        "pause": "Stop all acting.",
        "resume": "Act again after a pause.",
        "check": "Report or list pre-deployment checks, or wait for a release.",
        "release": "Free a dead host's VM slots, an excluded host, or a silent room.",
        "send": "Produce events from files to their topics.",
        "dead-letters": "List and resend refused records.",
        "upgrade": "Raise the decision logic, once every worker knows it.",
    },
    "Prepare a cluster": {
        "import": "Print Agones' and Maestro's manifests as Fleets, and Karpenter's as NodePools.",
        "pool": "Make and check NodePool manifests.",
        "kafka-setup": "Print the topics and ACLs to make by hand.",
        "schema": "Print the JSON Schema, OpenAPI or AsyncAPI document.",
    },
    "Run one role": {
        "worker": "Run the sequencer and the decider.",
        "watch": "Publish a Kubernetes cluster's changes as events.",
        "actuate": "Apply commands to a Kubernetes cluster.",
        "launcher": "Run the VMs of this host.",
        "sdk-server": "Serve Agones' SDK to the game server in this pod.",
        "broker": "Run the local Kafka alone.",
    },
    "Keep a history, and test deadreckon": {
        "export": "Write a cluster's history to a file.",
        "verify": "Replay a history against its recorded commands.",
        "simulate": "Run the whole control plane under seeded faults.",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}

BAD_INPUT = 2
INTERRUPTED = 130

# Typer exports only this subclass of it.
_UsageError: Any = typer.BadParameter.__base__


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, group in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in group.items()])


def _app(name: str) -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        help="An event-sourced Kubernetes control plane whose every decision can be replayed and explained.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    if name not in COMMANDS:
        for listed, summary in COMMANDS.items():
            app.command(listed, short_help=summary)(_options)
        return app
    command: Any = importlib.import_module(f"deadreckon.console.cli.commands.{name.replace('-', '_')}").command
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"deadreckon {version('deadreckon')}\nlogic {LOGIC}, format {FORMAT}")
        raise typer.Exit


def _options(
    _: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def _usage_message(error: Any) -> str:
    message = str(error.format_message())
    # With no arguments at all, the message is the help.
    if message.startswith("Usage:"):
        return message
    command = error.ctx.command_path if error.ctx else "deadreckon"
    return f"deadreckon: {' '.join(message.split()).removesuffix('.')}; see `{command} --help`"


def main() -> None:
    # We do no linear algebra, and OpenBLAS would start a thread per core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Under PYTHONUNBUFFERED a large write to a pipe can be cut short without an error.
    if isinstance(sys.stdout.buffer, io.RawIOBase):
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding, line_buffering=True)
    try:
        # What imports make lives for ever, and collecting among it would take a third of the start-up.
        gc.disable()
        app = _app(next((word for word in sys.argv[1:] if not word.startswith("-")), ""))
        gc.freeze()
        gc.enable()
        sys.exit(app(prog_name="deadreckon", standalone_mode=False))
    except _UsageError as error:
        print(_usage_message(error), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except BadInput as error:
        print(f"deadreckon: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(INTERRUPTED)

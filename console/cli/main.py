"""The `deadreckon` command. A subcommand's module is imported only when it runs, so that replay starts fast."""

import gc
import importlib
import io
import os
import sys
from importlib.metadata import version
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.versions import FORMAT, LOGIC

# Each is a module of `console.cli.commands` with a `command`: a function, or a Typer app for one with subcommands.
GROUPS = {
    "Try it and run it": {
        "demo": "Run local Kafka, a worker, a simulated cluster and the web page.",
        "up": "Run every role for one cluster.",
    },
    "Ask about a cluster or its history": {
        "why": "Explain a pod, workload, node, pool, room or fleet.",
        "report": "Report what happened and what it cost, as text or HTML.",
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
    "Set things up": {
        "import": "Print Agones' and Maestro's manifests as Fleets, and Karpenter's as NodePools.",
        "pool": "Make and check NodePool manifests.",
        "kafka-setup": "Print the topics and ACLs to make by hand.",
        "schema": "Print the JSON Schema, OpenAPI or AsyncAPI document.",
        "completion": "Print the completion script for bash, zsh or fish.",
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
# Set by the script of `deadreckon completion` when it asks for the next word.
COMPLETE_VARIABLE = "_DEADRECKON_COMPLETE"

# Typer exports only this subclass of it.
_UsageError: Any = typer.BadParameter.__base__


class _Commands(TyperGroup):
    """Holds a stand-in for each command, and loads the real one once it is named."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {name: TyperCommand(name, short_help=summary) for name, summary in COMMANDS.items()}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, group in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in group.items()])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = load_command(args[0])
        return super().resolve_command(ctx, args)


def _app(**settings: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **settings)


def load_command(name: str) -> Any:
    # What imports make lives for ever, and collecting among it would take a third of the start-up.
    gc.disable()
    try:
        command = importlib.import_module(f"deadreckon.console.cli.commands.{name.replace('-', '_')}").command
    finally:
        gc.freeze()
        gc.enable()
    holder = _app()
    if isinstance(command, typer.Typer):
        holder.add_typer(command, name=name)
    else:
        holder.command(name)(command)
    return typer.main.get_group(holder).commands[name]


def _print_version(ctx: typer.Context, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        print(f"deadreckon {version('deadreckon')}\nlogic {LOGIC}, format {FORMAT}")
        raise typer.Exit


def _options(
    _: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    """An event-sourced Kubernetes control plane whose every decision can be replayed and explained."""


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
    if COMPLETE_VARIABLE in os.environ:
        from typer._completion_classes import completion_init

        completion_init()
    app = _app(cls=_Commands, callback=_options, no_args_is_help=True)
    try:
        sys.exit(app(prog_name="deadreckon", complete_var=COMPLETE_VARIABLE, standalone_mode=False))
    except _UsageError as error:
        print(_usage_message(error), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except BadInput as error:
        print(f"deadreckon: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(INTERRUPTED)

"""`deadreckon policy`: read, compare and replace the policy in force."""

from typing import Annotated

import orjson
import typer
import yaml

from deadreckon.console.cli import options
from deadreckon.console.cli.current import policy_now
from deadreckon.console.cli.policy_preview import preview
from deadreckon.console.cli.publishing import DEFAULT_WAIT, Wait, publish_and_confirm
from deadreckon.console.cli.running import finish
from deadreckon.history.files import read_policy
from deadreckon.history.policy_changes import plain, policy_changes
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.policy import Policy
from deadreckon.streams.topics import partition_counts

command = typer.Typer(help="Read and change the policy.", no_args_is_help=True, rich_markup_mode=None)

File = Annotated[str, typer.Argument(metavar="FILE", help="A whole policy, in YAML or JSON; - is standard input.")]


@command.command()
def get(
    broker: options.OptionalBroker = None,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    defaults: Annotated[bool, typer.Option("--defaults", help="Print the default policy; needs no broker.")] = False,
    stated: Annotated[
        bool, typer.Option("--stated", help="Print only the settings that are stored; the rest follow the defaults.")
    ] = False,
    as_json: options.JsonOutput = False,
) -> None:
    """Print the policy in force, in a form that `apply` reads."""
    if stated and defaults:
        raise BadInput("--stated", "give it or --defaults, not both")
    if not broker and not defaults:
        raise typer.BadParameter("give it, or --defaults", param_hint="--broker")
    if broker and not defaults:
        found = policy_now(broker, cluster, prefix)
        settings = plain(found.stated if stated else found.whole.to_json())
    else:
        settings = plain(Policy().to_json())
    print(orjson.dumps(settings).decode() if as_json else yaml.safe_dump(settings, sort_keys=False).rstrip())


@command.command()
def diff(
    file: File,
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    as_json: options.JsonOutput = False,
) -> None:
    """Print what `apply` would change. Exits 1 if that is anything."""
    wanted = read_policy(file)
    changes = {
        change["setting"]: {"from": change["from"], "to": change["to"]}
        for change in policy_changes(policy_now(broker, cluster, prefix).whole, wanted)
    }
    lines = [f"{name}: {_shown(change['from'])} -> {_shown(change['to'])}" for name, change in changes.items()]
    print(_shown(changes) if as_json else "\n".join(lines) or "No difference.")
    raise typer.Exit(1 if changes else 0)


@command.command()
def apply(
    file: File,
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Replace the policy, and print what changes. What the file leaves out goes back to its default."""
    wanted = read_policy(file)
    event = {"type": "policy.changed", "data": wanted.stated()}
    connection = options.connect(broker, prefix, wait=False)
    # A broker that is away ends the command here, and is not waited for twice.
    finish(partition_counts(connection))
    changes = finish(preview(connection, cluster, wanted))
    try:
        finish(publish_and_confirm(connection, cluster, event, "The policy is in force", wait))
    except typer.Exit:
        # No worker has journalled it yet, but one will.
        _print_lines(changes)
        raise
    # Last, because scripts read the outcome from the first line.
    _print_lines(changes)


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(line)


def _shown(value: object) -> str:
    return orjson.dumps(value).decode()

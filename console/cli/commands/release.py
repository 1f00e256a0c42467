"""`deadreckon release`: an operator's word where the evidence will never come."""

from typing import Annotated

import typer

from deadreckon.console.cli import options
from deadreckon.console.cli.current import model_now
from deadreckon.console.cli.publishing import DEFAULT_WAIT, Wait, event_from_flags, publish_and_confirm
from deadreckon.console.cli.running import finish
from deadreckon.console.logs import printable
from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.rooms import room_key
from deadreckon.core.concerns.launches.concern import Launches
from deadreckon.core.model import Model
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.schemas.concerns.launches import HostRow
from deadreckon.schemas.intake import admit, as_of

command = typer.Typer(
    help="Free a dead host's VM slots, an excluded host, or a silent room.", no_args_is_help=True, rich_markup_mode=None
)


@command.command()
def host(
    node: Annotated[str, typer.Argument(metavar="NODE")],
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Free every VM slot of a host, and fail its pods as disrupted. Do this only if you know that no VM runs on it."""
    event = event_from_flags("host.released", {"node": node})
    _host(model_now(broker, cluster, prefix), node)
    connection = options.connect(broker, prefix, wait=False)
    finish(publish_and_confirm(connection, cluster, event, printable(f"Released the slots of {node}"), wait))


@command.command()
def exclusion(
    node: Annotated[str, typer.Argument(metavar="NODE")],
    broker: options.Broker,
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Offer a host again at once, and forget its failed launches. Its VMs and slots are left alone."""
    event = event_from_flags("host.readmitted", {"node": node})
    model = model_now(broker, cluster, prefix)
    done = "Lifted the exclusion of" if _host(model, node).excluded else "Forgot the failed launches of"
    as_of(model.state.logic.number, admit(event).fact)
    connection = options.connect(broker, prefix, wait=False)
    finish(publish_and_confirm(connection, cluster, event, printable(f"{done} {node}"), wait))


def _host(model: Model, node: str) -> HostRow:
    if (found := model.concern(Launches).hosts.get(node)) is None:
        raise BadInput("", f"cluster {quoted(model.state.name)} has no VM host {quoted(node)}")
    return found


@command.command()
def room(
    fleet: Annotated[str, typer.Argument(metavar="FLEET")],
    name: Annotated[str, typer.Argument(metavar="ROOM")],
    broker: options.Broker,
    namespace: options.Namespace = "default",
    cluster: options.Cluster = options.DEFAULT_CLUSTER,
    prefix: options.Prefix = options.DEFAULT_PREFIX,
    wait: Wait = DEFAULT_WAIT,
) -> None:
    """Stop protecting an occupied room that has gone silent. Do this only if you know that its match is over."""
    event = event_from_flags("room.released", {"namespace": namespace, "fleet": fleet, "room": name})
    if room_key(namespace, fleet, name) not in model_now(broker, cluster, prefix).concern(Fleets).rooms.rows:
        raise BadInput("", f"fleet {quoted(f'{namespace}/{fleet}')} has no room {quoted(name)}")
    connection = options.connect(broker, prefix, wait=False)
    finish(publish_and_confirm(connection, cluster, event, printable(f"Released room {namespace}/{name}"), wait))

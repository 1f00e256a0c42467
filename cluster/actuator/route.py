"""How one type of command is applied to Kubernetes. `routes.py` has one for each."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Generic

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.actuator.delivery import P
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.schemas.commands import Command


@dataclass(frozen=True, slots=True)
class Route(Generic[P]):
    """The command waits in a lane, and its handler is run again for as long as it raises Unsettled."""

    command: type[P]
    handler: Callable[[Calls, P], Awaitable[Outcome | None]]
    _: KW_ONLY
    # False for what only reports, and gives way to binds.
    urgent: bool = True
    # What to report once the actuator gives up.
    on_failure: Callable[[Command, P, CallRefused | Unsettled], Outcome] | None = None
    # Called before the command waits in its lane.
    on_arrival: Callable[[P], None] | None = None


@dataclass(frozen=True, slots=True)
class InlineRoute(Generic[P]):
    """The handler runs once, and no later command is taken until it returns."""

    command: type[P]
    handler: Callable[[Calls, P], Awaitable[Outcome | None]]


@dataclass(frozen=True, slots=True)
class AsideRoute(Generic[P]):
    """The handler puts it in a bounded queue of its own, and sees that the feed is told when it is done.

    It counts against no limit of open commands, and no barrier waits for it.
    """

    command: type[P]
    handler: Callable[[Calls, P], None]

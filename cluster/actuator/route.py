"""How one type of command is applied. `routes.py` has one for each."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.schemas.commands import Command
from deadreckon.schemas.declarations import CommandData

P = TypeVar("P", bound=CommandData)

# Names the object whose commands are applied in order.
Lane = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Route(Generic[P]):
    """The command waits in a lane, and its handler is run again for as long as it raises Unsettled."""

    command: type[P]
    handler: Callable[[Calls, P], Awaitable[Outcome | None]]
    lane: Callable[[P], Lane]
    _: KW_ONLY
    # False for what only reports, and gives way to binds.
    urgent: bool = True
    # The model does not send it again, so an outage is waited out.
    once: bool = False
    # A later command of this type that waits in the same lane makes this one pointless.
    latest_wins: bool = False
    # What to report once the actuator gives up.
    on_failure: Callable[[Command, P, CallRefused | Unsettled], Outcome] | None = None
    # Each names a fleet. A command that uses its surge waits for the earlier ones that free some.
    frees_surge: Callable[[P], Lane] | None = None
    uses_surge: Callable[[P], Lane] | None = None


@dataclass(frozen=True, slots=True)
class InlineRoute(Generic[P]):
    """The handler runs once, and no later command is taken until it returns."""

    command: type[P]
    handler: Callable[[Calls, P], Awaitable[Outcome | None]]


@dataclass(eq=False, slots=True)
class Job(Generic[P]):
    """One delivery of a command. Compared by identity, because a command that comes twice has the same id."""

    command: Command
    payload: P
    route: Route[P]

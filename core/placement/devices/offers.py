"""Which nodes that could be bought would serve a pod's claims."""

from collections.abc import Iterator

from deadreckon.core.inventory.grid import Grid
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.claims import Claims
from deadreckon.core.placement.rule import Obstacle

_UNDECLARED = Reason("DevicesUndeclared", "not known to have the devices that its claims ask for")


def offer_obstacles(claims: Claims, offers: Grid, ledger: Ledger) -> Iterator[Obstacle]:
    yield Obstacle(_UNDECLARED, offers.present)

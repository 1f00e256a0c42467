"""Which nodes that could be bought would serve a pod's claims, by the devices that their pools declare."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from deadreckon.core.inventory.grid import Grid
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.allocator import NO_DEVICES, Grant, allocate
from deadreckon.core.placement.devices.asks import Ask
from deadreckon.core.placement.devices.claims import Claims, Use
from deadreckon.core.placement.devices.expected import expected_devices
from deadreckon.core.placement.devices.holdings import reach_of
from deadreckon.core.placement.rule import Obstacle
from deadreckon.schemas.kinds.node import NodeFact

_UNDECLARED = Reason("DevicesUndeclared", "its pool declares no `devices` that would serve the pod's claims")
_ELSEWHERE = Reason("DevicesOutOfReach", 'cannot reach the devices of resourceClaim "{claim}"')
# The first of its pods to be placed decides where the others must go, so a node for each could be in vain.
_SHAREABLE = Reason("ClaimShareable", 'resourceClaim "{claim}" is not from a template, and nothing is bought for it')


def declared_devices(node: NodeFact) -> str | None:
    return node.get("expectedDevices")


@lru_cache(maxsize=4096)
def granted(ask: Ask, declared: str, taken: int = 0) -> list[Grant] | Reason:
    return allocate(ask, expected_devices(declared), taken, "")


def serves_all(asks: Iterable[Ask], declared: str) -> bool:
    taken, devices = 0, expected_devices(declared)
    for ask in asks:
        if isinstance(grants := granted(ask, declared, taken), Reason):
            return False
        taken |= sum({1 << devices.index(each.device) for each in grants if not each.alternative.is_admin})
    return True


def offer_obstacles(uses: tuple[Use, ...], claims: Claims, offers: Grid) -> Iterator[Obstacle]:
    for use in uses:
        if (claim := claims.existing.get(use.key)) and "allocation" in claim:
            yield Obstacle(_ELSEWHERE.about(claim=use.claim), ~reach_of(claim["allocation"], offers))
        elif not use.template:
            yield Obstacle(_SHAREABLE.about(claim=use.claim), offers.present)
    column, refused = offers.column(declared_devices), dict[Reason, list[int]]()
    for declared, number in column.id_of.items():
        if isinstance(outcome := granted(claims.ask, str(declared or "")), Reason):
            refused.setdefault(_UNDECLARED if outcome == NO_DEVICES else outcome, []).append(number)
    yield from (Obstacle(reason, np.isin(column.ids, refused[reason])) for reason in sorted(refused, key=str))

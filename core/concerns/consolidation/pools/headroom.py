"""Keeps consolidation from removing free space that provisioning would then buy back."""

from collections.abc import Mapping

from deadreckon.core.buying.market import Market
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.reasons import Reason

_MOST_UNITS_QUOTED = 300

HEADROOM_NEEDED = Reason("Headroom", "the pool {pool} would lack headroom without it", "a pool's headroom")


class HeadroomGuard:
    def __init__(self, market: Market) -> None:
        self._market = market

    def lacking(self) -> dict[str, int]:
        """By each pool that asks for headroom, as the ledger is."""
        headroom = self._market.headroom
        return {pool: headroom.lacking(pool) for pool in sorted(self._market.pools.rows) if headroom.wanted(pool)}

    def lost_since(self, before: Mapping[str, int]) -> list[PodInfo]:
        """Pods that stand for it in a quote."""
        headroom = self._market.headroom
        lost = {pool: min(headroom.lacking(pool) - units, _MOST_UNITS_QUOTED) for pool, units in before.items()}
        return [unit for pool, units in lost.items() for unit in headroom.units(pool, units)]

    def worsened(self, before: Mapping[str, int]) -> Reason | None:
        short = (pool for pool, units in before.items() if self._market.headroom.lacking(pool) > units)
        return next((HEADROOM_NEEDED.about(pool=pool) for pool in short), None)

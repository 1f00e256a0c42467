"""Holds what provisioning and consolidation share. It buys nothing by itself."""

from typing_extensions import override

from deadreckon.core.buying.arrivals import Arrivals
from deadreckon.core.buying.daemon_sets import DaemonSets
from deadreckon.core.buying.headroom import PoolHeadroom
from deadreckon.core.buying.planner import PurchasePlanner
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.buying.reservations import Reservations
from deadreckon.core.buying.supply import Supply
from deadreckon.core.inventory.charges import ChargeOwner
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.schemas.concerns.provisioning import MARKET


class Market(Concern):
    schemas = MARKET

    def __init__(self, context: Context) -> None:
        self.pools = Pools(context)
        self.purchases = Purchases(context, self.pools)
        self.supply = Supply(context, self.pools, self.purchases)
        daemon_sets = DaemonSets(context.state)
        self.reservations = Reservations(context.state, self.purchases, daemon_sets)
        self.headroom = PoolHeadroom(context.state, self.pools, self.purchases)
        self.planner = PurchasePlanner(context, self.pools, self.purchases, self.supply, daemon_sets, self.reservations)
        self._arrivals = Arrivals(context, self.purchases, self.reservations)
        self.listeners = (self.pools, daemon_sets, self.reservations, *self.supply.listeners, self.planner)

    @override
    @skips_plain_pods(unless=lambda self: self.reservations.spaces)
    def turns_away(self, pod: PodInfo) -> bool:
        return bool(self.reservations.spaces) and self._arrivals.turns_away(pod)

    @override
    @skips_plain_pods(unless=lambda self: self.reservations.spaces)
    def space_kept_for(self, pod: PodInfo) -> ChargeOwner | None:
        return self.reservations.claimable_by(pod)

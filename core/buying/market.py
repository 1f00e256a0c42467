"""Holds what provisioning and consolidation share. It decides nothing by itself."""

from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.buying.supply import Supply
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.schemas.concerns.provisioning import MARKET


class Market(Concern):
    schemas = MARKET

    def __init__(self, context: Context) -> None:
        self.pools = Pools(context)
        self.purchases = Purchases(context, self.pools)
        self.supply = Supply(context, self.pools, self.purchases)
        self.listeners = (self.pools, *self.supply.listeners)

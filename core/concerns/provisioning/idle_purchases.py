"""Whether a purchase that has no pods is still wanted."""

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import OfferKey
from deadreckon.core.buying.setbacks import offer_key
from deadreckon.core.kernel.concern import Concern, Context
from deadreckon.schemas.pools.rows import PurchaseRow

# Each count of a pool's headroom reads all of its nodes and purchases.
_COUNTS_AT_ONCE = 16


class IdlePurchases:
    def __init__(self, context: Context, market: Market) -> None:
        self._state, self._concerns, self._market = context.state, context.concerns, market
        # These last for one moment of one step, so they need no row.
        self._moment = (-1, -1)
        self._counts = 0
        self._needed: set[OfferKey] = set()

    def is_needed(self, launch: str, purchase: PurchaseRow) -> bool | None:
        """None if that is to be asked again in a moment."""
        state, headroom = self._state, self._market.headroom
        if purchase.pods or purchase.purpose == "replacement" or self._concerns.ask(Concern.awaits_launch, launch):
            return True
        if not headroom.wanted(purchase.pool):
            return False
        if self._moment != (moment := (state.cluster.offset, state.now)):
            self._moment, self._counts, self._needed = moment, 0, set()
        if offer_key(purchase) in self._needed:
            return True
        if self._counts == _COUNTS_AT_ONCE:
            return None
        self._counts += 1
        lacking = headroom.lacking(purchase.pool, without=launch)
        if is_needed := lacking > 0 and lacking > headroom.lacking(purchase.pool):
            self._needed.add(offer_key(purchase))
        return is_needed

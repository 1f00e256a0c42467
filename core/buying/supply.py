"""What can be bought just now, and how much of it."""

from deadreckon.core.buying.back_offs import BackOffs
from deadreckon.core.buying.limits import NODES, PRICE, Allowance, Limits
from deadreckon.core.buying.offer_book import OfferBook
from deadreckon.core.buying.offers import Offer, OfferKey, key_of_node
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.buying.setbacks import Setbacks
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.reasons import Reason
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.supply_rows import AUDITS

__all__ = ["NODES", "PRICE", "Allowance", "Supply"]

_DELETED = Reason("PoolDeleted", "pool {pool} has been deleted", is_lasting=True)
_UNLISTED = Reason("AwaitingMachines", "history was lost, and the machines of pool {pool} have not yet been listed")


class Supply:
    def __init__(self, context: Context, pools: Pools, purchases: Purchases) -> None:
        self._pools = pools
        self.book = OfferBook(context, pools)
        self.setbacks = Setbacks(context, pools, purchases)
        self.back_offs = BackOffs(context)
        self.audits = context.state.store.table(AUDITS)
        self.limits = Limits(context.state, pools, purchases, self.book, self.setbacks)
        self.listeners = (self.book, self.setbacks, self.limits)

    def offers(self) -> dict[OfferKey, Offer]:
        """Of every pool, cheapest first. It is the same object until an offer changes."""
        return self.book.offers()

    def offer_of(self, node: NodeFact) -> Offer | None:
        """None if it is in no pool, or its pool no longer has its type in its zone."""
        return self.offers().get(key_of_node(node["labels"]))

    def closed_pools(self) -> dict[str, Reason]:
        """Those that buy nothing just now."""
        return {name: reason for name in sorted(self._pools.rows) if (reason := self._closed_reason(name))}

    def _closed_reason(self, pool: str) -> Reason | None:
        if self._pools.rows[pool].deleted:
            return _DELETED.about(pool=pool)
        if (audit := self.audits.get(pool)) and audit.is_unsure and not self._pools.is_dry(pool):
            return _UNLISTED.about(pool=pool)
        return self.setbacks.pause_reason(pool)

    def shunned(self) -> dict[OfferKey, Reason]:
        """The offers that are left alone just now."""
        return self.setbacks.shunned()

    def shun(self, offer: OfferKey, reason: Reason | str) -> None:
        """Leave it alone as if it were sold out, as after a spot interruption."""
        self.setbacks.shun(offer, str(reason))

    def allowances(self) -> list[Allowance]:
        """After every node of a pool and every purchase, drafts included."""
        return self.limits.allowances()

    def back_off_reason(self, profile: Profile) -> Reason | None:
        """Why nothing is to be bought for such pods just now."""
        return self.back_offs.reason(profile)

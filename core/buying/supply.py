"""What can be bought just now, and how much of it."""

from typing import NamedTuple

from typing_extensions import override

from deadreckon.core.buying.offers import Offer, OfferKey, key_of_node, offers_of
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas.kinds.node import NodeFact

NODES, PRICE = "nodes", "price"


class Allowance(NamedTuple):
    """What is left of one limit."""

    pool: str
    # A resource, NODES or PRICE.
    measure: str
    left: int
    # Names the limit, for a pod that it keeps waiting.
    reason: Reason
    # If it is of one type: its name and capacity type.
    only: tuple[str, str] | None = None

    def use(self, offer: Offer) -> int:
        key = offer.key
        if key.pool != self.pool or self.only not in (None, (key.type, key.capacity_type)):
            return 0
        return {NODES: 1, PRICE: offer.price}.get(self.measure, offer.allocatable.get(self.measure, 0))


class Supply(Listener):
    def __init__(self, state: State, pools: Pools, purchases: Purchases) -> None:
        self._state, self._pools, self._purchases = state, pools, purchases
        self._offers: dict[OfferKey, Offer] | None = None

    @override
    def pool_changed(self, name: str) -> None:
        self._offers = None

    def offers(self) -> dict[OfferKey, Offer]:
        """Of every pool, cheapest first. It is the same object until an offer changes."""
        if self._offers is None:
            found = [offer for row in self._pools.rows.values() for offer in offers_of(row.declared)]
            self._offers = {offer.key: offer for offer in sorted(found, key=lambda offer: (offer.price, offer.key))}
        return self._offers

    def offer_of(self, node: NodeFact) -> Offer | None:
        """None if it is in no pool, or its pool no longer has its type in its zone."""
        return self.offers().get(key_of_node(node["labels"]))

    def closed_pools(self) -> dict[str, Reason]:
        """Those that buy nothing just now."""
        return {}

    def shunned(self) -> dict[OfferKey, Reason]:
        """The offers that are left alone just now."""
        return {}

    def allowances(self) -> list[Allowance]:
        """After every node of a pool and every purchase, drafts included."""
        return []

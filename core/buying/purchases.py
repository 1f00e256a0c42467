"""Nodes that are planned or on their way. Each is a row, and counts as capacity until evidence says otherwise.

drafted --> requested --> registered --> ready --> no row: an ordinary node
   |            '-------------'--> abandoning --> no row, on `node.failed`
   '--> proposed, in a dry run
"""

from deadreckon.core.buying.offers import Offer
from deadreckon.core.buying.pools import Pools
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.schemas.pools.commands import Purpose
from deadreckon.schemas.pools.rows import PURCHASES, PurchaseRow, PurchaseStage
from deadreckon.schemas.stored.keys import canonical, key_of


def place_of(purchase: PurchaseRow) -> str:
    """The name that its charges stand under in the ledger."""
    return purchase.node or purchase.expected["name"]


class Purchases:
    def __init__(self, context: Context, pools: Pools) -> None:
        self._state, self._concerns, self._pools = context.state, context.concerns, pools
        self.rows = self._state.store.table(PURCHASES)

    def draft(self, offer: Offer, purpose: Purpose) -> str:
        """Returns its launch id, which a replay makes again and no other cluster or moment does."""
        state, launch, attempt = self._state, "", len(self.rows)
        while not launch or launch in self.rows:
            attempt += 1
            moment = [state.name, state.cluster.offset, state.cluster.time, len(state.commands), attempt]
            launch = f"{offer.key.pool}-{key_of(canonical(moment))[:12]}"
        self.rows.put(launch, PurchaseRow(*offer.key, offer.price, offer.expected(launch), purpose, since_at=state.now))
        return launch

    def order(self, launch: str) -> None:
        """Buy a draft, or in a dry run propose it."""
        purchase = self.rows[launch]
        purchase.requested_at = self._state.now
        self.move(launch, "proposed" if self._pools.is_dry(purchase.pool) else "requested")

    def move(self, launch: str, stage: PurchaseStage) -> None:
        purchase = self.rows[launch]
        if stage != purchase.stage:
            purchase.stage, purchase.since_at = stage, self._state.now
        self.changed(launch)

    def changed(self, launch: str) -> None:
        """Call it after any change to its stage, its node, its pods or what it replaces."""
        self.rows.touch(launch)
        self._concerns.tell(Listener.purchase_changed, launch, self.rows[launch])

    def end(self, launch: str) -> None:
        """The space that it kept is freed, and its pods are planned for afresh."""
        if purchase := self.rows.drop(launch):
            self._state.revise()
            self._concerns.tell(Listener.purchase_ended, launch, purchase)

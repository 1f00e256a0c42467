"""The offers of all pools, corrected by the sizes that their nodes turned out to have."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.offers import Offer, OfferKey, offers_of
from deadreckon.core.buying.pools import Pools
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.supply_rows import MEASURED_TYPES, MeasuredTypeRow
from deadreckon.schemas.quantity import format_quantity


def _type_key(key: OfferKey) -> str:
    return f"{key.pool}/{key.type}"


class OfferBook(Listener):
    def __init__(self, context: Context, pools: Pools) -> None:
        self._state, self._concerns, self._pools = context.state, context.concerns, pools
        self.measured = self._state.store.table(MEASURED_TYPES)
        # By pool: its declaration, and its offers as that states them.
        self._stated: dict[str, tuple[Json, dict[OfferKey, Offer]]] = {}
        self._offers: dict[OfferKey, Offer] = {}
        self._is_stale = True

    @override
    def pool_changed(self, name: str) -> None:
        if name not in self._pools.rows:
            self._stated.pop(name, None)
            self._is_stale = True
        if corrected := [key for key in self.measured if key.startswith(f"{name}/")]:
            stated = {_type_key(key): offer.allocatable for key, offer in self._stated_by(name).items()}
            for key in corrected:
                if stated.get(key) != self.measured[key].declared:
                    self.measured.drop(key)
                    self._is_stale = True

    def _stated_by(self, pool: str) -> dict[OfferKey, Offer]:
        if (row := self._pools.rows.get(pool)) is None:
            return {}
        if pool not in self._stated or self._stated[pool][0] is not row.declared:
            self._stated[pool] = row.declared, {offer.key: offer for offer in offers_of(row.declared)}
            self._is_stale = True
        return self._stated[pool][1]

    def offers(self) -> dict[OfferKey, Offer]:
        stated = [self._stated_by(pool) for pool in self._pools.rows]
        if self._is_stale:
            found = [self._corrected(offer) for of_pool in stated for offer in of_pool.values()]
            offers = {offer.key: offer for offer in sorted(found, key=lambda offer: (offer.price, offer.key))}
            self._offers, self._is_stale = self._offers if offers == self._offers else offers, False
        return self._offers

    def _corrected(self, offer: Offer) -> Offer:
        row = self.measured.get(_type_key(offer.key))
        if row is None or row.declared != offer.allocatable:
            return offer
        return offer._replace(
            allocatable={name: row.allocatable[name] for name in offer.allocatable}, declared=offer.allocatable
        )

    def measure(self, key: OfferKey, node: NodeFact) -> None:
        """A node of this offer is ready. If it is smaller than we thought, plans would overfill the next one too."""
        if (stated := self._stated_by(key.pool).get(key)) is None:
            return
        believed = self._corrected(stated).allocatable
        real = {name: min(amount, node["allocatable"].get(name, 0)) for name, amount in believed.items()}
        if real == believed:
            return
        self.measured.put(_type_key(key), MeasuredTypeRow(stated.allocatable, real))
        self._is_stale = True
        short = [
            f"{name} {format_quantity(name, real[name])} instead of {format_quantity(name, amount)}"
            for name, amount in sorted(stated.allocatable.items())
            if real[name] < amount
        ]
        message = (
            f"Node {node['name']} of type {key.type} has {words.listed(short)}. "
            "Plans use the smaller size until the type's allocatable is changed."
        )
        self._state.warn("NodePool", self._pools.rows[key.pool].declared, "TypeSmallerThanDeclared", message)
        self._concerns.tell(Listener.pool_changed, key.pool)

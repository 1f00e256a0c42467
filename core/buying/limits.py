"""What is left of each pool's limits, after its nodes and its purchases."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.offer_book import OfferBook
from deadreckon.core.buying.offers import Offer, OfferKey, key_of_node
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.buying.setbacks import SUPPLY, Setbacks
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.declaration import in_millionths
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.quantity import in_units, thousandths

NODES, PRICE = "nodes", "price"

_TRIAL_LAUNCHES = 3

_LIMIT = Reason("PoolLimit", "pool {pool} is limited to {measure} {limit}", "the pool's limit on {measure}")
_TYPE_LIMIT = Reason("TypeLimit", "pool {pool} is limited to {limit} of type {type}", "the type's maxNodes")
_IN_FLIGHT = Reason("LaunchLimit", "pool {pool} may have {limit} launches in flight", "too many launches in flight")
_ON_TRIAL = Reason(
    "PoolOnTrial",
    "pool {pool} launches {limit} nodes at a time until one joins, because its launches failed: {cause}",
    "the pool's launches failed",
)

# By a measure, or by a type's name and capacity type.
Usage = Counter[str | tuple[str, str]]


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
        return {NODES: 1, PRICE: offer.price}.get(self.measure, offer.largest.get(self.measure, 0))


def _stated_limits(declared: Json) -> Iterator[Allowance]:
    pool = declared["name"]
    for measure, limit in sorted(declared.get("limits", {}).items()):
        if measure in (NODES, PRICE):
            most = limit if measure == NODES else in_millionths(limit)
        else:
            most = in_units(measure, thousandths(limit))
        yield Allowance(pool, measure, most, _LIMIT.about(pool=pool, measure=measure, limit=limit))
    for kind in declared["types"]:
        if (most := kind.get("maxNodes")) is not None:
            reason = _TYPE_LIMIT.about(pool=pool, type=kind["name"], limit=words.counted(most, "node"))
            yield Allowance(pool, NODES, most, reason, (kind["name"], kind["capacityType"]))


class _Account:
    """One pool's stated limits, and what its nodes use of them."""

    def __init__(self, declared: Json, offers: dict[OfferKey, Offer]) -> None:
        self.declared, self.offers = declared, offers
        self.limits = list(_stated_limits(declared))
        self._resources = [each.measure for each in self.limits if each.measure not in (NODES, PRICE)]
        self._has_price_limit = any(each.measure == PRICE for each in self.limits)
        self._own = [offer for offer in offers.values() if offer.key.pool == declared["name"]] if self.limits else []
        self._by_type = {offer.key.type: offer for offer in self._own}
        self._largest = {name: max(each.largest.get(name, 0) for each in self._own) for name in self._resources}
        self.of_nodes = Usage()

    def use(self, key: OfferKey, allocatable: Mapping[str, int], price: int = 0) -> Usage:
        """At least its type's size: a node whose GPUs are missing for a moment must not free the limit."""
        offer = self.offers.get(key) or self._by_type.get(key.type)
        # Of a machine that we know nothing of, the most that it can be.
        promised = offer.largest if offer else {} if allocatable else self._largest
        use = Usage({name: max(allocatable.get(name, 0), promised.get(name, 0)) for name in self._resources})
        use[NODES] = use[key.type, key.capacity_type] = 1
        if self._has_price_limit:
            use[PRICE] = price or (offer or self._nearest(allocatable)).price
        return use

    def use_of_node(self, node: NodeFact) -> Usage:
        return self.use(key_of_node(node["labels"]), node["allocatable"])

    def _nearest(self, allocatable: Mapping[str, int]) -> Offer:
        """For the price of a type that the pool does not have: the cheapest that is as large, or else the dearest."""
        size = [(name, allocatable.get(name, 0)) for name in ("cpu", "memory")]
        as_large = (each for each in self._own if all(each.allocatable.get(name, 0) >= has for name, has in size))
        return next(as_large, self._own[-1]) if allocatable else self._own[-1]


class Limits(Listener):
    def __init__(self, state: State, pools: Pools, purchases: Purchases, book: OfferBook, setbacks: Setbacks) -> None:
        self._state, self._pools, self._purchases, self._book, self._setbacks = state, pools, purchases, book, setbacks
        self._accounts: dict[str, _Account] = {}
        # By pool: what its purchases add to its nodes' usage, and their stages. As of this version of the purchases.
        self._of_purchases: dict[str, tuple[Usage, Counter[str]]] = {}
        self._version = -1

    def allowances(self) -> list[Allowance]:
        return [allowance for pool in sorted(self._pools.rows) for allowance in self._allowances_of(pool)]

    def stated(self, pool: str) -> Iterator[tuple[Allowance, int]]:
        """Each limit that the pool states, whole, and how much of it is used."""
        account = self._account(pool)
        bought, _ = self._purchases_of(pool, account)
        for limit in account.limits:
            counted = limit.only or limit.measure
            yield limit, account.of_nodes[counted] + bought[counted]

    def _allowances_of(self, pool: str) -> Iterator[Allowance]:
        for limit, used in self.stated(pool):
            yield limit._replace(left=max(limit.left - used, 0))
        _, stages = self._purchases_of(pool, self._account(pool))
        most, in_flight = self._state.policy.provisioning.max_launches, stages.total() - stages["ready"]
        yield Allowance(pool, NODES, max(most - in_flight, 0), _IN_FLIGHT.about(pool=pool, limit=most))
        if cause := self._setbacks.trial_cause(pool):
            left = max(_TRIAL_LAUNCHES - in_flight + stages["abandoning"], 0)
            yield Allowance(pool, NODES, left, _ON_TRIAL.about(pool=pool, limit=_TRIAL_LAUNCHES, cause=cause))

    def _account(self, pool: str) -> _Account:
        declared, offers, account = self._pools.rows[pool].declared, self._book.offers(), self._accounts.get(pool)
        if account is None or account.declared is not declared or account.offers is not offers:
            account = self._accounts[pool] = _Account(declared, offers)
            self._of_purchases.pop(pool, None)
            for name in self._pools.nodes(pool) if account.limits else ():
                account.of_nodes.update(account.use_of_node(self._state.nodes[name]))
        return account

    def _purchases_of(self, pool: str, account: _Account) -> tuple[Usage, Counter[str]]:
        if self._version != self._purchases.version:
            self._version, self._of_purchases = self._purchases.version, {}
        if pool not in self._of_purchases:
            own, usage = [each for each in self._purchases.rows.values() if each.pool == pool], Usage()
            for purchase in own if account.limits else ():
                key = OfferKey(pool, purchase.type, purchase.zone, purchase.capacity_type)
                use = account.use(key, purchase.expected["allocatable"], purchase.price)
                node = self._state.nodes.get(purchase.node)
                if node and node["labels"].get(names.POOL) == pool:
                    use -= account.use_of_node(node)
                usage.update(use)
            self._of_purchases[pool] = usage, Counter(each.stage for each in own if each.purpose != "found")
        return self._of_purchases[pool]

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if not self._pools.rows:
            return
        node = self._state.nodes.get(name)
        if node and before and (node["labels"], node["allocatable"]) == (before["labels"], before["allocatable"]):
            return
        for fact, count in ((before, Usage.subtract), (node, Usage.update)):
            account = self._accounts.get(pool := fact["labels"].get(names.POOL, "")) if fact else None
            if fact and account and account.limits:
                count(account.of_nodes, account.use_of_node(fact))
                self._of_purchases.pop(pool, None)
        if before and (node is None or key_of_node(node["labels"]) != key_of_node(before["labels"])):
            self._announce_freed(before["labels"].get(names.POOL, ""))

    @override
    def pool_changed(self, name: str) -> None:
        if name not in self._pools.rows:
            self._accounts.pop(name, None)

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.stage in ("ready", "abandoning") and purchase.since_at == self._state.now:
            self._announce_freed(purchase.pool, frees_stated=False)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        # A draft is dropped by the plan that made it, which needs no telling.
        if purchase.stage != "drafted":
            self._announce_freed(purchase.pool, frees_stated=purchase.stage != "ready")

    def _announce_freed(self, pool: str, frees_stated: bool = True) -> None:
        if pool in self._pools.rows and (
            (frees_stated and self._account(pool).limits)
            or self._setbacks.trial_cause(pool)
            or len(self._purchases.rows) + 1 >= self._state.policy.provisioning.max_launches
        ):
            self._state.schedule_now(SUPPLY, pool)

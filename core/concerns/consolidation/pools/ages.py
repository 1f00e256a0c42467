"""The life of a pool's node: when it came, how long it rests, and when it has drifted or expired."""

from typing import Literal, NamedTuple

from typing_extensions import override

from deadreckon.core.buying.offers import Offer, OfferKey, key_of_node
from deadreckon.core.concerns.consolidation.pools.nodes import PoolNodes
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.schemas import names
from deadreckon.schemas.base import format_time
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.replacing_rows import POOL_NODES, PoolNodeRow
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.stored.keys import canonical, key_of

_FIRST_PRICE_REST_SECONDS = 3600
_LONGEST_PRICE_REST_SECONDS = 24 * 3600

_OTHER_REVISION = Reason("Drifted", "it is of revision {has} of its pool, which is now at {wanted}")
_NOT_OFFERED = Reason("Drifted", "its pool no longer offers {offer}")
_EXPIRED = Reason("Expired", "it expired at {at}")
_JUST_BOUGHT = Reason("JustBought", "it was just bought, and is not replaced before {until}", "it was just bought")
_PRICES_CHANGED = Reason(
    "PricesChanged",
    "it was bought as a replacement at other prices, and is not replaced before {until}",
    "it was just bought",
)


class Due(NamedTuple):
    cause: Literal["drifted", "expired"]
    reason: Reason


class Ages(Listener):
    def __init__(self, state: State, pool_nodes: PoolNodes) -> None:
        self._state, self._nodes, self._market = state, pool_nodes, pool_nodes.market
        self.rows = state.store.table(POOL_NODES)
        self._digested: tuple[dict[OfferKey, Offer], str] | None = None
        self._drifts: dict[str, Reason | None] = {}

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        self._drifts.pop(name, None)
        if name not in self._nodes.pool_of:
            self.rows.drop(name)
        elif name not in self.rows or self.rows[name].uid != self._state.nodes[name]["uid"]:
            self.rows.put(name, PoolNodeRow(self._state.nodes[name]["uid"], self._state.now))

    @override
    def pool_changed(self, name: str) -> None:
        for node in self._nodes.regrouped:
            self.node_changed(node, None)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        if (row := self.rows.get(purchase.node)) is None or purchase.purpose == "found":
            return
        row.bought_at = self._state.now
        if not self._drift_of(purchase.pool, purchase.expected) and (drift := self._drift(purchase.node)):
            row.excused = str(drift)
        self.rows.touch(purchase.node)

    def _prices(self) -> str:
        offers = self._market.supply.offers()
        if self._digested is None or self._digested[0] is not offers:
            self._digested = offers, key_of(canonical([[*key, offer.price] for key, offer in offers.items()]))
        return self._digested[1]

    def note_replacement(self, old: list[str], new: list[str]) -> None:
        """At fixed prices every replacement is cheaper, so only a change of prices could lead back to the old."""
        prices, recently = self._prices(), self._state.now - 2 * span(_LONGEST_PRICE_REST_SECONDS)
        earlier = (row for name in old if (row := self.rows.get(name)) and row.prices)
        changes = [row.price_changes + (row.prices != prices) for row in earlier if row.seen_at > recently]
        for name in new:
            self.rows[name].prices, self.rows[name].price_changes = prices, max(changes, default=0)
            self.rows.touch(name)

    def rest(self, name: str, is_for_price: bool) -> tuple[int, Reason] | None:
        """Until when it is not to be replaced, and why."""
        state, row = self._state, self.rows[name]
        if row.bought_at is None:
            return None
        until, reason = row.bought_at + span(state.policy.consolidation.rest_seconds), _JUST_BOUGHT
        if is_for_price and row.prices not in ("", self._prices()):
            longer = doubled(_FIRST_PRICE_REST_SECONDS, row.price_changes, _LONGEST_PRICE_REST_SECONDS)
            until, reason = max(until, row.bought_at + longer), _PRICES_CHANGED
        if until <= state.now:
            return None
        return until, reason.about(until=format_time(until + state.cluster.stood_still))

    def expires_at(self, name: str) -> int | None:
        """In the journal's time, since a machine ages while we are paused too."""
        if (seconds := self._nodes.terms(name).declared.get("expireAfterSeconds")) is None:
            return None
        seen = self.rows[name].seen_at + self._state.cluster.stood_still
        return self._state.nodes[name].get("created", seen) + span(seconds)

    def _drift_of(self, pool: str, node: NodeFact) -> Reason | None:
        labels, wanted = node["labels"], self._nodes.terms_by_pool[pool].revision
        if (has := labels.get(names.POOL_REVISION, wanted)) != wanted:
            return _OTHER_REVISION.about(has=has, wanted=wanted)
        # A node that does not say its type cannot be told to have the wrong one.
        if names.INSTANCE_TYPE not in labels or self._market.supply.offer_of(node):
            return None
        key = key_of_node(labels)
        return _NOT_OFFERED.about(offer=f"{key.capacity_type} {key.type}" + (f" in {key.zone}" if key.zone else ""))

    def _drift(self, name: str) -> Reason | None:
        if name not in self._drifts:
            self._drifts[name] = self._drift_of(self._nodes.pool_of[name], self._state.nodes[name])
        return self._drifts[name]

    def due(self, name: str) -> Due | None:
        """Why it is to be replaced whatever that saves. A deleted pool buys nothing, so its nodes never are."""
        if name not in self.rows or self._market.pools.rows[self._nodes.pool_of[name]].deleted:
            return None
        if (drift := self._drift(name)) and str(drift) != self.rows[name].excused:
            return Due("drifted", drift)
        if (expiry := self.expires_at(name)) is not None and expiry <= self._state.cluster.time:
            return Due("expired", _EXPIRED.about(at=format_time(expiry)))
        return None

    def note_due(self) -> list[str]:
        """Looks at every node, as a pass begins. Returns those that are due."""
        due = []
        for name, row in self.rows.items():
            if is_due := self.due(name) is not None:
                due.append(name)
            if is_due != (row.due_at is not None):
                row.due_at, row.warned_at, row.searched_at = self._state.now if is_due else None, None, None
                self.rows.touch(name)
        return due

    def next_expiry(self) -> int | None:
        if not any("expireAfterSeconds" in terms.declared for terms in self._nodes.terms_by_pool.values()):
            return None
        times = filter(None, map(self.expires_at, self.rows))
        return min((time for time in times if time > self._state.cluster.time), default=None)

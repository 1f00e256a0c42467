"""A pool's status for its NodePool object, and its warnings."""

from collections import Counter, defaultdict

from typing_extensions import override

from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offers import Offer
from deadreckon.core.buying.purchases import ON_ITS_WAY
from deadreckon.core.inventory.lists import EndedList
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.rows import canonical_copy
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.kinds.daemon_set import DAEMON_SET
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.declaration import POOL_KIND, as_price
from deadreckon.schemas.pools.rows import POOL_STATUSES, PoolRow, PoolStatusRow, PurchaseRow
from deadreckon.schemas.pools.status import PoolState, PoolStatus
from deadreckon.schemas.quantity import format_quantity

# After all that buys and removes nodes.
POOL_STATUS = Timer("pool_status", 195, live_only=True)
_PERIOD = 5 * SECOND
_SOLD_OUT_NAMED = 20
_STATED_LIMITS = ("PoolLimit", "TypeLimit")
_NO_DAEMON_SETS = (
    "DaemonSets have never been listed, so new nodes are sized without them and may be too small. "
    "Upgrade the watcher, and let it list and watch daemonsets.apps."
)


class PoolStatuses(Listener):
    def __init__(self, state: State, market: Market) -> None:
        self._state, self._market, self._pools = state, market, market.pools.rows
        self._rows = state.store.table(POOL_STATUSES)

    @override
    def pool_changed(self, name: str) -> None:
        row, shown = self._pools.get(name), self._rows.get(name)
        if shown:
            self._state.timers.no_later_than(POOL_STATUS, name, max(self._state.now, shown.sent_at + _PERIOD))
        elif row and not row.deleted and ("uid" in row.declared or self._warnings(row)):
            self._state.schedule_now(POOL_STATUS, name)

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        self.pool_changed(purchase.pool)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        self.pool_changed(purchase.pool)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        for node in (before, self._state.nodes.get(name)) if self._rows else ():
            if node and names.POOL in node["labels"]:
                self.pool_changed(node["labels"][names.POOL])

    @override
    def list_ended(self, ended: EndedList) -> None:
        if ended.kind == DAEMON_SET.name:
            self.policy_changed()

    @override
    def policy_changed(self) -> None:
        for name in sorted(self._pools):
            self.pool_changed(name)

    @override
    def start_over(self) -> None:
        for name in sorted(self._rows):
            self._rows.drop(name)
        self.policy_changed()

    @override
    def events_applied(self) -> None:
        """Any pod can take up headroom, so that is looked at once a period while events come."""
        for name in self._rows:
            if (row := self._pools.get(name)) and "headroom" in row.declared and "uid" in row.declared:
                self._state.timers.no_later_than(POOL_STATUS, name, self._state.now + _PERIOD)

    def publish(self, name: str) -> None:
        state, row = self._state, self._pools.get(name)
        if row is None or row.deleted:
            self._rows.drop(name)
            return
        before = self._rows[name].status if name in self._rows else {}
        status = canonical_copy(self._status_of(name, row) if "uid" in row.declared else {})
        status["warnings"] = self._warnings(row)
        if status == before:
            return
        self._rows.put(name, PoolStatusRow(status, state.now))
        if "uid" in status:
            state.emit(PoolStatus, **status, reason=status["state"])
        if status["warnings"] and status["warnings"] != before.get("warnings"):
            state.warn(POOL_KIND, row.declared, "CheckPool", " ".join(status["warnings"]))

    def _warnings(self, row: PoolRow) -> list[str]:
        state, kind = self._state, DAEMON_SET.name
        is_blind = state.cluster.live and not state.lists.complete(kind) and not state.objects[kind]
        return [*([_NO_DAEMON_SETS] if is_blind else []), *row.declared.get("notes", ())]

    def _status_of(self, name: str, row: PoolRow) -> Json:
        market, declared = self._market, row.declared
        nodes = [self._state.nodes[each] for each in market.pools.nodes(name)]
        purchases = [each for each in market.purchases.rows.values() if each.pool == name]
        unjoined = [each for each in purchases if not each.node and each.stage in ("requested", "abandoning")]
        used = Counter[str]()
        for node in (*nodes, *(each.expected for each in unjoined)):
            used.update(node["allocatable"])
        price = sum(offer.price for offer in map(market.supply.offer_of, nodes) if offer)
        limits = {measure: str(most) for measure, most in declared.get("limits", {}).items()}
        sold_out = sorted(key for key in market.supply.shunned() if key.pool == name)
        state, message = self._state_of(name, row)
        return {
            "pool": name,
            "uid": declared["uid"],
            "generation": max(declared.get("generation", 0), row.refused_generation),
            "state": state,
            "message": message,
            "nodes": len(nodes),
            "launching": sum(each.stage in ON_ITS_WAY for each in purchases),
            "price": as_price(price + sum(each.price for each in unjoined)),
            "types": len({kind["name"] for kind in declared["types"]}),
            "used": {
                each: format_quantity(each, used[each]) for each in {"cpu", "memory", *limits} - {"nodes", "price"}
            },
            "limits": limits,
            "sold_out": ["/".join(filter(None, key[1:])) for key in sold_out[:_SOLD_OUT_NAMED]],
            "headroom": self._headroom_of(name, declared),
        }

    def _headroom_of(self, name: str, declared: Json) -> str:
        if not (wanted := declared.get("headroom", {}).get("count")):
            return ""
        return f"{wanted - self._market.headroom.lacking(name)}/{wanted}"

    def _state_of(self, name: str, row: PoolRow) -> tuple[PoolState, str]:
        supply = self._market.supply
        if row.refusal:
            return "Refused", f"{row.refusal}. The pool runs on as last accepted."
        if closed := supply.closed_pools().get(name):
            return "BackingOff", str(closed)
        if cause := supply.setbacks.trial_cause(name):
            return (
                "BackingOff",
                f"It launches few nodes at a time until one joins, because its launches failed: {cause}",
            )
        shunned = supply.shunned()
        offers = [offer for key, offer in supply.offers().items() if key.pool == name and key not in shunned]
        if not offers:
            return "SoldOut", "Every type is sold out, or left alone, in every zone."
        if limit := self._limit_on_all(name, offers):
            return "AtLimit", limit
        if self._market.pools.is_dry(name):
            return "DryRun", "It says what it would buy, and buys nothing."
        return "Ready", ""

    def _limit_on_all(self, name: str, offers: list[Offer]) -> str:
        """The limit that the cheapest of them would pass, if each would pass one."""
        by_type = defaultdict(list)
        for allowance in self._market.supply.allowances():
            if allowance.pool == name and allowance.reason.code in _STATED_LIMITS:
                by_type[allowance.only].append(allowance)
        first = ""
        for offer in offers:
            allowances = (*by_type[None], *by_type[offer.key.type, offer.key.capacity_type])
            passed = next((each for each in allowances if each.use(offer) > each.left), None)
            if passed is None:
                return ""
            first = first or str(passed.reason)
        return first

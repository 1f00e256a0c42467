"""Nodes that are planned or on their way. Each is a row, and counts as capacity until evidence says otherwise.

drafted --> requested --> registered --> ready --> no row: an ordinary node
   |            '-------------'--> abandoning --> no row, on `node.failed`
   '--> proposed, in a dry run
"""

from deadreckon.core import words
from deadreckon.core.buying.offers import Offer
from deadreckon.core.buying.pools import Pools
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import doubled
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.commands import NodeAbandon, NodeCreate, NodePropose, Purpose
from deadreckon.schemas.pools.declaration import as_price
from deadreckon.schemas.pools.rows import PURCHASES, PurchaseRow, PurchaseStage
from deadreckon.schemas.stored.keys import canonical, key_of

# Looks at one purchase, and does what is due.
PURCHASE = Timer("purchase", 122)
# Ordered, and neither ready nor given up.
ON_ITS_WAY = ("requested", "registered")

_MOST_REPEAT_PERIODS = 8
_SET_BY_KUBELET = (names.HOSTNAME, names.OPERATING_SYSTEM, names.ARCHITECTURE)


def place_of(purchase: PurchaseRow) -> str:
    """The name that its charges stand under in the ledger."""
    return purchase.node or purchase.expected["name"]


def _offer_of(purchase: PurchaseRow) -> Json:
    price = as_price(purchase.price)
    return {"type": purchase.type, "zone": purchase.zone, "capacity_type": purchase.capacity_type, "price": price}


class Purchases:
    def __init__(self, context: Context, pools: Pools) -> None:
        self._state, self._concerns, self._pools = context.state, context.concerns, pools
        self.rows = self._state.store.table(PURCHASES)
        # Rises with every change. It is no row, so it may only date a cache.
        self.version = 0

    def draft(self, offer: Offer, purpose: Purpose) -> str:
        """Returns its launch id, which a replay makes again and no other cluster or moment does."""
        state, launch, attempt = self._state, "", len(self.rows)
        while not launch or launch in self.rows:
            attempt += 1
            moment = [state.name, state.cluster.offset, state.cluster.time, len(state.commands), attempt]
            launch = f"{offer.key.pool}-{key_of(canonical(moment))[:12]}"
        self.rows.put(launch, PurchaseRow(*offer.key, offer.price, offer.expected(launch), purpose, since_at=state.now))
        self.version += 1
        return launch

    def order(self, launch: str) -> None:
        """Buy a draft, or in a dry run propose it. A draft of a pool that has since been deleted is ended."""
        purchase = self.rows[launch]
        if self._pools.rows[purchase.pool].deleted:
            self.end(launch)
            return
        self.stamp(purchase)
        self.move(launch, "proposed" if self._pools.is_dry(purchase.pool) else "requested")
        self.send(launch)
        self._state.schedule_now(PURCHASE, launch)

    def stamp(self, purchase: PurchaseRow) -> None:
        """Its join time starts now, under its pool as that is now."""
        declared = self._pools.rows[purchase.pool].declared
        purchase.requested_at, purchase.provider = self._state.now, declared.get("provider", {})
        startup_taints = declared.get("startupTaints", ())
        purchase.startup_taints = [(each["key"], each["value"], each["effect"]) for each in startup_taints]

    def abandon(self, launch: str, reason: Reason | str) -> None:
        """Give it up. One that was never bought just ends, and one whose node has pods becomes an ordinary node."""
        purchase = self.rows.get(launch)
        if purchase is None or purchase.stage == "abandoning":
            return
        if purchase.stage in ("drafted", "proposed"):
            self.end(launch)
            return
        purchase.abandon_code = "NotNeeded" if isinstance(reason, str) else reason.code
        purchase.abandon_message = str(reason)
        self.move(launch, "abandoning")
        self._state.schedule_now(PURCHASE, launch)

    def send(self, launch: str) -> None:
        """The command of its stage."""
        state, purchase = self._state, self.rows[launch]
        period = state.policy.commands.repeat_seconds
        # A create expires while it waits for its turn, so that is repeated without slowing down.
        doublings = purchase.sends if purchase.stage == "abandoning" or purchase.created_time else 0
        purchase.repeat_at = state.now + doubled(period, doublings, period * _MOST_REPEAT_PERIODS)
        purchase.sends += 1
        self.rows.touch(launch)
        if purchase.stage == "abandoning":
            reason = purchase.abandon_message
            state.emit(NodeAbandon, pool=purchase.pool, provider=purchase.provider, launch=launch, reason=reason)
        elif purchase.stage == "proposed":
            self._propose(launch, purchase)
        else:
            self._create(launch, purchase)

    def _propose(self, launch: str, purchase: PurchaseRow) -> None:
        self._state.emit(
            NodePropose,
            pool=purchase.pool,
            launch=launch,
            **_offer_of(purchase),
            pods=self._pod_names(purchase),
            reason=self._purpose_of(purchase),
        )

    def _create(self, launch: str, purchase: PurchaseRow) -> None:
        taints = [*purchase.expected["taints"], *purchase.startup_taints]
        self._state.emit(
            NodeCreate,
            pool=purchase.pool,
            provider=purchase.provider,
            launch=launch,
            **_offer_of(purchase),
            labels=self._labels_to_set(purchase),
            taints=[{"key": key, "value": value, "effect": effect} for key, value, effect in taints],
            expires=self._state.expiry,
            reason=self._purpose_of(purchase),
        )

    def _labels_to_set(self, purchase: PurchaseRow) -> dict[str, str]:
        declared = self._pools.rows[purchase.pool].declared
        kinds = (each for each in declared["types"] if each["name"] == purchase.type)
        stated = {key for each in (declared, *kinds) for key in each.get("labels", ())} - {names.HOSTNAME}
        labels = sorted(purchase.expected["labels"].items())
        return {key: value for key, value in labels if key in stated or key not in _SET_BY_KUBELET}

    def _pod_names(self, purchase: PurchaseRow) -> list[str]:
        return sorted(pod.full_name for uid in purchase.pods if (pod := self._state.pods.get(uid)))

    def _purpose_of(self, purchase: PurchaseRow) -> str:
        if purchase.purpose == "replacement":
            return f"to replace {words.listed(purchase.replaces) or 'a node'}"
        if pods := self._pod_names(purchase):
            return f"for {words.listed(pods)}"
        return "for the pool's headroom" if purchase.purpose == "headroom" else "for pods that were pending"

    def move(self, launch: str, stage: PurchaseStage) -> None:
        purchase = self.rows[launch]
        if stage != purchase.stage:
            purchase.stage, purchase.since_at, purchase.sends = stage, self._state.now, 0
        self.changed(launch)

    def changed(self, launch: str) -> None:
        """Call it after any change to its stage, its node, its pods or what it replaces."""
        self.rows.touch(launch)
        self.version += 1
        self._concerns.tell(Listener.purchase_changed, launch, self.rows[launch])

    def end(self, launch: str) -> None:
        """The space that it kept is freed, and its pods are planned for afresh."""
        if purchase := self.rows.drop(launch):
            self.version += 1
            self._state.timers.cancel(PURCHASE, launch)
            self._state.revise()
            self._concerns.tell(Listener.purchase_ended, launch, purchase)

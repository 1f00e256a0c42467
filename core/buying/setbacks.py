"""What failed launches mean for the next ones: offers that are left alone, and pools that pause."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.offers import OfferKey
from deadreckon.core.buying.pools import Pools
from deadreckon.core.buying.purchases import Purchases
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.state import doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.pools.supply_rows import (
    LAUNCH_RECORDS,
    OFFER_TROUBLES,
    LaunchFailure,
    LaunchRecordRow,
    OfferTroubleRow,
)
from deadreckon.schemas.stored.keys import canonical, key_of

# More of this pool may be bought now.
SUPPLY = Timer("supply", 123)
NO_CAPACITY = "NoCapacity"

# While nothing joins, the fault may still lie with the one offer tried. So a few others get a turn, and no more.
_FAILURES_OF_A_SUSPECT = 3
_MOST_SUSPECTS = 2

_SOLD_OUT = Reason("SoldOut", "{type} ({capacityType}) is sold out{where}", "sold out")
_SCARCE = Reason("SoldOut", "{type} ({capacityType}) is left alone{where}: {cause}", "left alone")
_FAILING = Reason("OfferFailing", "launches of {type} ({capacityType}){where} keep failing: {cause}", "launches fail")
_PAUSED = Reason(
    "PoolPaused", "pool {pool} pauses after {failures} failures in a row: {cause}", "the pool's launches failed"
)


def offer_key(purchase: PurchaseRow) -> OfferKey:
    return OfferKey(purchase.pool, purchase.type, purchase.zone, purchase.capacity_type)


def _row_key(offer: OfferKey) -> str:
    return key_of(canonical(list(offer)))


def _in_zone(zone: str) -> str:
    return f" in zone {zone}" if zone else ""


class Setbacks(Listener):
    def __init__(self, context: Context, pools: Pools, purchases: Purchases) -> None:
        self._state, self._concerns, self._pools, self._purchases = context.state, context.concerns, pools, purchases
        self.records = self._state.store.table(LAUNCH_RECORDS)
        self.troubles = self._state.store.table(OFFER_TROUBLES)

    def pause_reason(self, pool: str) -> Reason | None:
        record = self.records.get(pool)
        if record is None or record.paused_until <= self._state.now:
            return None
        return _PAUSED.about(pool=pool, failures=record.failures, cause=record.cause)

    def trial_cause(self, pool: str) -> str:
        """Not empty while the pool is to launch only a few nodes at a time."""
        record = self.records.get(pool)
        return record.cause if record and record.failures > 1 and not self._pools.is_dry(pool) else ""

    def shunned(self) -> dict[OfferKey, Reason]:
        found = {}
        for row in self.troubles.values():
            if row.shunned_until > self._state.now:
                key = OfferKey(*row.offer)
                reason = (_SCARCE if row.is_sold_out else _FAILING).about(cause=row.cause) if row.cause else _SOLD_OUT
                where = _in_zone(key.zone)
                found[key] = reason.about(type=key.type, capacityType=key.capacity_type, zone=key.zone, where=where)
        return dict(sorted(found.items()))

    def count(self, pool: str, outcome: str) -> LaunchRecordRow:
        record = self.records.put(pool, self.records.get(pool) or LaunchRecordRow())
        record.outcomes[outcome] = record.outcomes.get(outcome, 0) + 1
        return record

    def joined(self, purchase: PurchaseRow) -> None:
        record, trouble = self.count(purchase.pool, "joined"), self.troubles.get(_row_key(offer_key(purchase)))
        if record.failures > 1:
            self._state.schedule_now(SUPPLY, purchase.pool)
        record.failures = record.paused_until = 0
        # That one was had says nothing of whether there are more.
        if trouble and not trouble.is_sold_out:
            self.troubles.drop(_row_key(offer_key(purchase)))
            self._state.schedule_now(SUPPLY, purchase.pool)

    def failed(self, launch: str, purchase: PurchaseRow, code: str, message: str) -> None:
        state, offer = self._state, offer_key(purchase)
        record = self.count(purchase.pool, "soldOut" if code == NO_CAPACITY else "failed")
        record.last_failure = LaunchFailure(launch, purchase.type, purchase.zone, code, message, state.cluster.time)
        if code == NO_CAPACITY:
            self.shun(offer, "")
        else:
            cause = f"{code}: {message}" if message else code
            record.declaration = self._digest(purchase.pool)
            if not purchase.shares_failure:
                self._blame_pool(purchase, record, cause)
            self._blame_offer(purchase, self._trouble(offer), record, cause)
        state.schedule_now(SUPPLY, purchase.pool)

    def shun(self, offer: OfferKey, cause: str) -> None:
        """Without a cause, it is sold out."""
        state = self._state
        if offer.pool in self._pools.rows:
            row = self._trouble(offer)
            row.is_sold_out, row.cause = True, cause
            row.shunned_until = state.now + span(state.policy.provisioning.sold_out_seconds)
            state.schedule_now(SUPPLY, offer.pool)

    def _trouble(self, offer: OfferKey) -> OfferTroubleRow:
        key = _row_key(offer)
        return self.troubles.put(key, self.troubles.get(key) or OfferTroubleRow((*offer,)))

    def _blame_offer(self, purchase: PurchaseRow, row: OfferTroubleRow, record: LaunchRecordRow, cause: str) -> None:
        now, policy, joined = self._state.now, self._state.policy.provisioning, record.outcomes.get("joined", 0)
        if not row.failures:
            row.joined_before = joined
        elif purchase.requested_at < row.failed_at or now == row.failed_at:
            return
        row.failures, row.failed_at, row.cause = row.failures + 1, now, cause
        others = (each for each in self._troubles_of(purchase.pool).values() if each is not row)
        suspects = sum(each.failures > 0 and each.shunned_until > 0 and not each.is_sold_out for each in others)
        is_suspect = row.failures >= _FAILURES_OF_A_SUSPECT and suspects < _MOST_SUSPECTS
        if is_suspect or (row.failures > 1 and joined > row.joined_before):
            # From the end of the pool's pause, so that another offer is tried then.
            length = doubled(policy.sold_out_seconds, row.failures - 2, 2 * policy.max_failure_pause_seconds)
            row.is_sold_out, row.shunned_until = False, max(now, record.paused_until) + length

    def _blame_pool(self, purchase: PurchaseRow, record: LaunchRecordRow, cause: str) -> None:
        state, policy = self._state, self._state.policy.provisioning
        for launch, other in self._purchases.rows.items():
            if other.pool == purchase.pool and other.stage != "drafted":
                other.shares_failure = True
                self._purchases.rows.touch(launch)
        record.failures, record.cause, sequel = record.failures + 1, cause, ""
        if record.failures > 1:
            pause = doubled(policy.failure_pause_seconds, record.failures - 2, policy.max_failure_pause_seconds)
            record.paused_until, sequel = state.now + pause, f", so the pool pauses for {words.duration(pause)}"
        message = f"A launch of {purchase.type}{_in_zone(purchase.zone)} failed{sequel}. {cause}"
        state.warn("NodePool", self._pools.rows[purchase.pool].declared, "LaunchFailed", message)

    def review(self, pool: str) -> None:
        now, record = self._state.now, self.records.get(pool)
        ends = [record.paused_until] if record else []
        for key, row in self._troubles_of(pool).items():
            ends.append(row.shunned_until)
            if not row.failures and row.shunned_until <= now:
                self.troubles.drop(key)
        if next_end := min((end for end in ends if end > now), default=0):
            self._state.timers.no_later_than(SUPPLY, pool, next_end)
        if pool in self._pools.rows:
            self._state.revise()
            self._concerns.tell(Listener.pool_changed, pool)

    @override
    def pool_changed(self, name: str) -> None:
        """A new declaration may be the repair, so it is tried at once."""
        if (record := self.records.get(name)) is None:
            return
        is_gone = name not in self._pools.rows
        if is_gone or (record.declaration and record.declaration != self._digest(name)):
            record.declaration, record.paused_until = "", 0
            self.records.touch(name)
            for key, row in self._troubles_of(name).items():
                if is_gone or not row.is_sold_out:
                    self.troubles.drop(key)
        if is_gone:
            self.records.drop(name)

    def _digest(self, pool: str) -> str:
        """Of what could make launches fail. Prices are left out, since a feed may change them all day."""
        declared = self._pools.rows[pool].declared
        return key_of(
            canonical([declared.get(key) for key in ("provider", "zones", "labels", "taints", "startupTaints")])
        )

    def _troubles_of(self, pool: str) -> dict[str, OfferTroubleRow]:
        return {key: row for key, row in self.troubles.items() if row.offer[0] == pool}

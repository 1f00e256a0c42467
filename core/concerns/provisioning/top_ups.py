"""Buys what a pool's headroom lacks, once the pending pods have been seen to."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State, doubled
from deadreckon.schemas.pools.plans import HEADROOM, HeadroomRow
from deadreckon.schemas.pools.rows import PurchaseRow

_MOST_UNITS = 1000
_EFFORT = 2
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 900, 24 * 3600


class TopUps(Listener):
    def __init__(self, state: State, market: Market) -> None:
        self._state, self._market = state, market
        self._rows = state.store.table(HEADROOM)

    def buy(self) -> tuple[int, int | None]:
        """Returns the work done, and when a pool that is pausing may go on."""
        market, work = self._market, 0
        for pool in [each for each in self._rows if not market.headroom.wanted(each)]:
            self._rows.drop(pool)
        pausing = {pool: row.retry_at for pool, row in self._rows.items() if row.retry_at > self._state.now}
        for pool in sorted(market.pools.rows.keys() - pausing.keys()):
            if lacking := market.headroom.lacking(pool):
                quote = market.planner.quote(market.headroom.units(pool, min(lacking, _MOST_UNITS)), [pool], _EFFORT)
                market.planner.buy(quote, "headroom")
                work += quote.work
                if quote.nodes and lacking > _MOST_UNITS:
                    pausing[pool] = self._state.now + 1
        return work, min(pausing.values(), default=None)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        """A node that joins and gives no headroom would be bought again and again."""
        state, pool = self._state, purchase.pool
        is_judged = purchase.purpose == "headroom" and purchase.stage == "ready" and purchase.node in state.nodes
        # One that is closed, as by an interruption, says nothing about the next.
        if not (is_judged and self._market.headroom.wanted(pool)) or purchase.node in state.ledger.closed:
            return
        if self._could_hold_a_unit(pool, purchase.node):
            self._rows.drop(pool)
            return
        row = self._rows.get(pool) or HeadroomRow(0, 0)
        if row.retry_at <= state.now:
            pause = doubled(_FIRST_PAUSE_SECONDS, row.failures, _LONGEST_PAUSE_SECONDS)
            self._rows.put(pool, HeadroomRow(row.failures + 1, state.now + pause))
            message = (
                f"{purchase.node} was bought for headroom, but its taints or daemons leave no space for one pod of it. "
                f"No more is bought for headroom for {words.duration(pause)}."
            )
            state.warn("NodePool", self._market.pools.rows[pool].declared, "HeadroomUnusable", message)

    def _could_hold_a_unit(self, pool: str, node: str) -> bool:
        ledger = self._state.ledger
        passing = [each for each in ledger.usage(node).loads if not (isinstance(each, PodInfo) and each.resident)]
        with ledger.trial(without=passing):
            return self._state.placer.fits(self._market.headroom.units(pool, 1)[0].profile, node)

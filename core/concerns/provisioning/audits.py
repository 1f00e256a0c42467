"""Asks each pool's provider for its machines, now and then. A deleted pool is forgotten once none is left."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.concerns.provisioning.discrepancies import Discrepancies
from deadreckon.core.concerns.provisioning.lifecycle import Lifecycle
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.state import doubled, span
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, format_time, parse_time
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.pools.commands import MachinesList
from deadreckon.schemas.pools.rows import PurchaseRow
from deadreckon.schemas.pools.supply_rows import AuditRow

AUDIT = Timer("audit", 124)

# Two lists are independent evidence only if some time lies between them.
_SPACING_SECONDS = 30
_PATIENCE = span(120)
# The key of the row and the timer that last while machines from before a loss of history may have no Node yet.
_HISTORY_LOST = ""


class Audits(Listener):
    def __init__(self, context: Context, market: Market, lifecycle: Lifecycle) -> None:
        self._state, self._concerns = context.state, context.concerns
        self._pools, self._purchases, self._rows = market.pools, market.purchases, market.supply.audits
        self._lifecycle = lifecycle
        self._discrepancies = Discrepancies(context.state, market, lifecycle)
        self.listeners = (self, self._discrepancies)

    @override
    def history_lost(self) -> None:
        state = self._state
        if state.logic.buys_nodes:
            self._rows.put(_HISTORY_LOST, AuditRow(0))
            state.timers.set(AUDIT, _HISTORY_LOST, state.now + span(state.policy.provisioning.join_seconds))

    @override
    def pool_changed(self, name: str) -> None:
        state = self._state
        if name not in self._pools.rows:
            return
        if name not in self._rows:
            self._rows.put(name, AuditRow(state.cluster.time - 1, is_unsure=_HISTORY_LOST in self._rows))
        state.schedule_now(AUDIT, name)
        self._hasten_if_deleted(name)

    @override
    def policy_changed(self) -> None:
        for pool in self._pools.rows:
            self._state.schedule_now(AUDIT, pool)

    @override
    def start_over(self) -> None:
        for pool in self._pools.rows:
            self._rows[pool].unanswered = 0
            self._ask_soon(pool)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        if before and name not in self._state.nodes:
            self._hasten_if_deleted(before["labels"].get(names.POOL, ""))

    @override
    def purchase_changed(self, launch: str, purchase: PurchaseRow) -> None:
        if purchase.purpose == "found" and purchase.stage == "requested" and self._discrepancies.is_overdue(purchase):
            self._ask_soon(purchase.pool)

    @override
    def purchase_ended(self, launch: str, purchase: PurchaseRow) -> None:
        self._hasten_if_deleted(purchase.pool)

    def created(self, data: Json) -> None:
        """For a launch that has ended, a late create may have started a machine after all."""
        launch = data["launch"]
        if launch in self._purchases.rows:
            self._lifecycle.created(data)
        elif not self._lifecycle.nodes.of(launch) and (pool := launch.rpartition("-")[0]) in self._pools.rows:
            self._ask_soon(pool)

    def _hasten_if_deleted(self, pool: str) -> None:
        if (row := self._pools.rows.get(pool)) and row.deleted:
            self._ask_soon(pool)

    def _ask_soon(self, pool: str) -> None:
        self._rows[pool].is_urgent = True
        self._rows.touch(pool)
        self._state.schedule_now(AUDIT, pool)

    def review(self, pool: str) -> None:
        if pool not in self._pools.rows:
            self._rows.drop(pool)
            return
        state, row = self._state, self._rows[pool]
        if is_dry := self._pools.is_dry(pool):
            row.unanswered = 0
            self._rows.touch(pool)
        elif row.unanswered and not row.is_overdue and state.now >= row.waiting_at + _PATIENCE:
            self._warn_of_silence(pool, row)
        if self._is_finished(pool) and (is_dry or (row.is_overdue and not row.machines)):
            self._forget(pool)
        elif not is_dry:
            if (ask_at := self._next_request(row)) is not None and ask_at <= state.now:
                self._ask(pool, row)
            overdue_at = row.waiting_at + _PATIENCE if row.unanswered and not row.is_overdue else None
            for due_at in (self._next_request(row), overdue_at):
                if due_at is not None:
                    state.timers.no_later_than(AUDIT, pool, due_at)

    def _next_request(self, row: AuditRow) -> int | None:
        state, period = self._state, self._state.policy.provisioning.audit_seconds
        if row.asked_at is None:
            return state.now
        if row.unanswered and not (row.has_answered or state.cluster.live):
            # A file has no provider to answer.
            return None
        if row.unanswered or row.is_urgent:
            return row.asked_at + doubled(_SPACING_SECONDS, max(row.unanswered - 1, 0), period)
        return row.asked_at + span(period)

    def _ask(self, pool: str, row: AuditRow) -> None:
        state = self._state
        if not row.unanswered:
            row.waiting_at = state.now
        row.asked_at, row.unanswered, row.is_urgent = state.now, row.unanswered + 1, False
        self._rows.touch(pool)
        provider, asked = self._pools.rows[pool].declared.get("provider", {}), format_time(state.cluster.time)
        state.emit(MachinesList, pool=pool, provider=provider, asked=asked, reason="to compare its machines and Nodes")

    def _warn_of_silence(self, pool: str, row: AuditRow) -> None:
        message = (
            f"Its provider has not listed its machines for {words.duration(_PATIENCE)}, so a leak would go unseen."
        )
        if row.is_unsure:
            message += " History was lost, and buying resumes without knowing of launches from before."
        self._state.warn("NodePool", self._pools.rows[pool].declared, "MachinesNotListed", message)
        row.is_overdue = True
        self._reopen(pool, row)

    def _reopen(self, pool: str, row: AuditRow) -> None:
        was_unsure, row.is_unsure = row.is_unsure, False
        self._rows.touch(pool)
        if was_unsure:
            self._concerns.tell(Listener.pool_changed, pool)

    def listed(self, data: Json) -> None:
        state, pool, asked = self._state, data["pool"], parse_time(data["asked"])
        row = self._rows.get(pool)
        if row is None or not row.answered_time < asked <= state.cluster.time or self._pools.is_dry(pool):
            return
        row.answered_time, row.has_answered, row.unanswered, row.is_overdue = asked, True, 0, False
        self._rows.touch(pool)
        state.schedule_now(AUDIT, pool)
        if state.is_relisting or state.not_acting_reason():
            # We may not know all Nodes just now.
            self._ask_soon(pool)
            return
        row.machines = len(data["machines"])
        if self._discrepancies.settle(pool, row, asked, data["machines"]):
            self._ask_soon(pool)
        self._reopen(pool, row)
        if not row.machines and self._is_finished(pool):
            self._forget(pool)

    def _is_finished(self, pool: str) -> bool:
        if not self._pools.rows[pool].deleted or self._pools.nodes(pool):
            return False
        return all(each.pool != pool for each in self._purchases.rows.values())

    def _forget(self, pool: str) -> None:
        self._pools.rows.drop(pool)
        self._rows.drop(pool)
        self._state.timers.cancel(AUDIT, pool)
        self._concerns.tell(Listener.pool_changed, pool)

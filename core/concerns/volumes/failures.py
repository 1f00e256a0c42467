"""A provisioner reports a failure by removing the claim's selected node. That node is then left alone for a while."""

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.state import State, doubled
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.volumes.claims import FAILED, ORDERED, look_up, named_volume
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.volumes import PROVISIONER_FAILURES, ProvisionerFailureRow
from deadreckon.schemas.kinds.claim import CLAIM

PROVISIONER_RETRY = Timer("provisioner_retry", 26)

_FIRST_SECONDS, _MOST_SECONDS = 30, 900
_MOST_NODES = 64


def _things(key: str, row: ProvisionerFailureRow) -> list[Thing]:
    return [Thing(FAILED, key, node) for node in row.nodes]


class ProvisionerFailures(Listener):
    def __init__(self, state: State) -> None:
        self._state = state
        self.rows = state.store.table(PROVISIONER_FAILURES)
        self._owner = ChargeOwner()
        for key, row in self.rows.items():
            state.ledger.hold(self._owner, _things(key, row))

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        if kind != CLAIM.name or before is None:
            return
        state, claim = self._state, look_up(self._state.objects, kind, key)
        if claim is None or claim["uid"] != before["uid"] or named_volume(claim):
            if key in self.rows:
                self.retry(key)
                self.rows.drop(key)
        elif "selectedNode" not in claim and (node := before.get("selectedNode")) in state.nodes:
            self._failed(key, claim, node)

    def _failed(self, key: str, claim: Json, node: str) -> None:
        state = self._state
        row = self.rows.get(key) or ProvisionerFailureRow(claim["uid"], 0, [])
        state.ledger.let_go(self._owner, _things(key, row))
        wait = doubled(_FIRST_SECONDS, row.count, _MOST_SECONDS)
        row.count, row.nodes = row.count + 1, [*(each for each in row.nodes if each != node), node][-_MOST_NODES:]
        state.ledger.hold(self._owner, _things(key, self.rows.put(key, row)))
        state.timers.set(PROVISIONER_RETRY, key, state.now + wait)
        # Another scheduler's failures are its own to report.
        if Thing(ORDERED, key, node) in state.ledger.holders:
            message = (
                f"Its provisioner gave up on {node}, which makes {words.counted(row.count, 'failure')}. "
                f"Other nodes are tried, and this one again in {words.duration(wait)} at the earliest."
            )
            state.warn(CLAIM.name, claim, "ProvisioningFailed", message)

    def retry(self, key: str) -> None:
        """Every node may be tried again. The count stays, so that the next wait is longer."""
        state, row = self._state, self.rows[key]
        state.timers.cancel(PROVISIONER_RETRY, key)
        state.ledger.let_go(self._owner, things := _things(key, row))
        state.queue.wake_wanting(things)
        row.nodes = []
        self.rows.touch(key)

"""The volumes that provisioners are making, whichever scheduler asked.

Each counts against its driver's capacity until that is seen to fall by its size. A thin pool's never does, so a
volume that is made counts for a limited time.
"""

from typing_extensions import override

from deadreckon.core.inventory.charges import ChargeOwner, Thing
from deadreckon.core.kernel.concern import Context, Listener
from deadreckon.core.kernel.state import span
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.placement.volumes.claims import (
    as_terms,
    class_name,
    look_up,
    named_volume,
    reports_capacity,
    supply_tag,
)
from deadreckon.core.placement.volumes.members import set_member
from deadreckon.core.placement.volumes.stock import unreported
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.volumes import NEW_VOLUMES, NewVolumeRow
from deadreckon.schemas.kinds.claim import CLAIM
from deadreckon.schemas.kinds.storage import STORAGE_CAPACITY

UNREPORTED_VOLUME = Timer("unreported_volume", 21)

# Twice the interval at which external-provisioner polls by default.
_REPORT_WITHIN = span(120)


def _thing(key: str, row: NewVolumeRow) -> Thing:
    return unreported(key, row.storage_class, row.node, row.unreported_bytes)


class NewVolumes(Listener):
    def __init__(self, context: Context) -> None:
        self._state, self._concerns = context.state, context.concerns
        self.rows = context.state.store.table(NEW_VOLUMES)
        self._owner = ChargeOwner()
        self._by_node: dict[str, set[str]] = {}
        for key, row in self.rows.items():
            self._index(key, row)

    def awaited_on(self, node: str) -> list[str]:
        """The unbound claims that have selected it."""
        return sorted(key for key in self._by_node.get(node, ()) if not self.rows[key].is_made)

    def _index(self, key: str, row: NewVolumeRow) -> None:
        self._state.ledger.hold(self._owner, [_thing(key, row)])
        set_member(self._by_node, row.node, key, True)

    def forget(self, key: str) -> None:
        state, row = self._state, self.rows[key]
        self.rows.drop(key)
        state.ledger.let_go(self._owner, [_thing(key, row)])
        set_member(self._by_node, row.node, key, False)
        state.timers.cancel(UNREPORTED_VOLUME, key)
        if row.unreported_bytes and reports_capacity(state.objects, row.storage_class):
            state.queue.wake_tagged([supply_tag(row.storage_class)])

    @override
    def object_changed(self, kind: str, key: str, before: Json | None) -> None:
        now = look_up(self._state.objects, kind, key)
        if kind == CLAIM.name:
            self._claim_changed(key, now)
        elif kind == STORAGE_CAPACITY.name and now and before and None not in (now["free"], before["free"]):
            self._report(now, before["free"] - now["free"])

    def _claim_changed(self, key: str, claim: Json | None) -> None:
        state, row = self._state, self.rows.get(key)
        if row and claim and claim["uid"] == row.uid and named_volume(claim):
            self._made(key, row)
            return
        node = claim.get("selectedNode") if claim and "traits" in claim else None
        if row and not (claim and (claim["uid"], node) == (row.uid, row.node)):
            self.forget(key)
        if claim and node and key not in self.rows:
            row = NewVolumeRow(claim["uid"], class_name(claim), node, claim["traits"]["bytes"], state.now)
            self._index(key, self.rows.put(key, row))
            if node in state.ledger.closed:
                self._concerns.tell(Listener.drain_blockers_changed, node)

    def _made(self, key: str, row: NewVolumeRow) -> None:
        state = self._state
        if not (row.unreported_bytes and reports_capacity(state.objects, row.storage_class)):
            self.forget(key)
        elif not row.is_made:
            row.is_made = True
            self.rows.touch(key)
            state.timers.set(UNREPORTED_VOLUME, key, state.now + _REPORT_WITHIN)

    def _report(self, capacity: Json, fall: int) -> None:
        """The fall is put down to the volumes that are made, and then to the oldest: a report may outrun its claim."""
        ledger, grid = self._state.ledger, self._state.ledger.grid
        if fall <= 0 or capacity["topology"] is None or not self.rows:
            return
        nodes = grid.names_of(grid.matching_any(as_terms([capacity["topology"]])))
        rows = [(self.rows[key], key) for node in nodes for key in self._by_node.get(node, ())]
        for row, key in sorted(rows, key=lambda each: (not each[0].is_made, each[0].selected_at, each[1])):
            if row.storage_class == capacity["storageClass"] and (share := min(fall, row.unreported_bytes)):
                ledger.let_go(self._owner, [_thing(key, row)])
                row.unreported_bytes, fall = row.unreported_bytes - share, fall - share
                ledger.hold(self._owner, [_thing(key, row)])
                self.rows.touch(key)
                if row.is_made and not row.unreported_bytes:
                    self.forget(key)

"""The gangs' earmarks: their rows, the ledger's copy, and whom a change wakes."""

from collections.abc import Iterable

from deadreckon.core.concerns.gangs.spare import ByNode, add_to
from deadreckon.core.inventory.earmarks import DEVICES
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State
from deadreckon.core.kernel.timers import Timer
from deadreckon.core.scheduling.preparations import Seat
from deadreckon.schemas.concerns.gangs import EARMARKS, EarmarkPurpose, EarmarkRow

# Looks after one gang: its deadlines, its status and its warnings.
GANG = Timer("gang", 128)
# Puts one of its waiting members in the queue, so that the gang is tried at its turn.
GANG_RETRY = Timer("gang_retry", 129)


def needs_of(profile: Profile) -> tuple[tuple[str, int], ...]:
    return (*profile.needs, (DEVICES, 1)) if "deviceClaims" in profile.shape else profile.needs


def amounts_of(seats: Iterable[Seat], spare: ByNode) -> ByNode:
    nodes = {node: dict(amounts) for node, amounts in spare.items()}
    for seat in seats:
        add_to(nodes, seat.node, needs_of(seat.pod.profile))
    return nodes


class Keeping:
    def __init__(self, state: State) -> None:
        self._state = state
        self.rows = state.store.table(EARMARKS)
        # The gangs that have enough members and find no room.
        self.blocked: set[str] = set()
        for key, row in self.rows.items():
            state.ledger.earmarks.set(key, row)

    def purpose(self, key: str) -> EarmarkPurpose | None:
        return self.rows[key].purpose if key in self.rows else None

    def holder(self) -> str | None:
        """Among the gangs that have not started."""
        return next((key for key, row in self.rows.items() if row.purpose == "hold" and not row.is_repair), None)

    def keep(
        self,
        key: str,
        purpose: EarmarkPurpose,
        priority: int,
        nodes: ByNode,
        ends_at: int,
        lends_until: int = 0,
        is_repair: bool = False,
    ) -> None:
        """One that goes on for the same purpose keeps the earlier end, so that nothing renews itself for ever."""
        state, before = self._state, self.rows.get(key)
        nodes = {node: amounts for node, amounts in nodes.items() if node in state.nodes}
        if before and before.purpose == purpose:
            ends_at = min(ends_at, before.ends_at)
        is_kept = nodes and ends_at > state.now
        self._set(key, EarmarkRow(purpose, priority, ends_at, nodes, lends_until, is_repair) if is_kept else None)

    def drop(self, key: str, *purposes: EarmarkPurpose) -> None:
        """Whatever it is for, unless purposes are named."""
        if key in self.rows and (not purposes or self.purpose(key) in purposes):
            self._set(key, None)

    def _set(self, key: str, row: EarmarkRow | None) -> None:
        state, before = self._state, self.rows.get(key)
        if row == before:
            return
        state.ledger.earmarks.set(key, row)
        state.ledger.version += 1
        state.revise()
        if row:
            self.rows.put(key, row)
            state.timers.no_later_than(GANG, key, row.ends_at)
        else:
            self.rows.drop(key)
        if before is None:
            return
        is_as_strict = row and row.lends_until <= before.lends_until and row.priority >= before.priority
        for node, amounts in before.nodes.items():
            if not (row and is_as_strict and row.nodes.get(node) == amounts):
                state.queue.space_freed(node)
        if before.purpose == "hold" and not before.is_repair and self.holder() is None:
            for other in self.blocked - {key}:
                state.schedule_now(GANG_RETRY, other)

"""Keeps a fleet supplied from the last declaration that served, while a newer one has failed and never served.

Rooms of the newer one are then trials: they go on within `maxSurge`, and the first that serves ends the fallback.
"""

from deadreckon.core.concerns.fleets.declarations import Declarations, surge
from deadreckon.core.concerns.fleets.rooms import Bucket, Rooms
from deadreckon.core.concerns.fleets.server_container import start_error
from deadreckon.core.concerns.fleets.tally import LIVING, SERVING, Tally
from deadreckon.core.concerns.fleets.timers import FLEET
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.concerns.fleets import FleetRow, RoomBackoff
from deadreckon.schemas.fleet_objects import revision_of


def is_on_trial(fleet: FleetRow) -> bool:
    """An earlier declaration has served, and the one in force has not."""
    served = fleet.last_served
    return bool(served) and served != fleet.declared and revision_of(served) != revision_of(fleet.declared)


def begin_fallback(fleet: FleetRow) -> None:
    if fleet.fallback is None and is_on_trial(fleet):
        fleet.fallback = RoomBackoff()


def dependable(tally: Tally) -> int:
    """The rooms that need no replacement from the fallback."""
    return tally.count_where(lambda b: b.state in LIVING and not (tally.is_as_declared(b) or _is_moving(b)))


def spare_trials(fleet: FleetRow, tally: Tally, desired: int) -> int:
    """Below zero when trials take the place of rooms that would serve. Rooms that move need the surge first."""
    moving = tally.count_where(lambda bucket: _is_moving(bucket) and bucket.displaced != "unreachable")
    trials = tally.count_where(lambda b: b.state in LIVING and tally.is_as_declared(b) and not _is_moving(b))
    return max(surge(fleet.declared["maxSurge"], desired) - moving, 0) - trials


def _is_moving(bucket: Bucket) -> bool:
    """A busy room is not replaced ahead of time: its replacement would be surplus, and be deleted again."""
    return bucket.must_move and bucket.state in ("starting", "ready")


class Fallback:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms

    def note_served(self, key: str) -> None:
        fleet = self._fleets.rows.get(key)
        if not self._state.logic.tends_fleets or fleet is None or fleet.deleted or fleet.last_served == fleet.declared:
            return
        tally = Tally(self._rooms, key, fleet)
        is_proven = fleet.last_served and not is_on_trial(fleet)
        if is_proven or tally.count_where(lambda bucket: bucket.state in SERVING and tally.is_as_declared(bucket)):
            fleet.last_served, fleet.fallback = fleet.declared, None
            self._fleets.rows.touch(key)

    def review_trials(self, key: str, fleet: FleetRow, tally: Tally) -> list[str]:
        """Falls back if a trial cannot start, though it has not failed yet. Returns the trials that are stuck."""
        if not is_on_trial(fleet):
            return []
        stuck = []
        for trial in tally.keys_where(lambda bucket: bucket.state == "starting" and tally.is_as_declared(bucket)):
            room = self._rooms.rows[trial]
            pod = self._rooms.pod_of(room)
            overdue_at = (room.created_at or room.heard_at) + span(self._rooms.timeouts(room).startup_seconds)
            has_error, is_overdue = room.is_refused or bool(start_error(pod)), self._state.now >= overdue_at
            if has_error or (is_overdue and not (pod and pod.node)):
                begin_fallback(fleet)
            if has_error or is_overdue:
                stuck.append(trial)
            else:
                self._state.timers.no_later_than(FLEET, key, overdue_at)
        return stuck

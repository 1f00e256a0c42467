"""Keeps a fleet supplied from the last declaration that served, while a newer one does not start or keeps crashing.

Rooms of the newer one are then trials, and go on within `maxSurge`. The first that is available ends the fallback;
after a crash loop it must be proven.
"""

from deadreckon.core.concerns.fleets.crash_loops import crash_loop_of
from deadreckon.core.concerns.fleets.declarations import Declarations, surge
from deadreckon.core.concerns.fleets.rooms import Bucket, Rooms, bucket_of, fleet_key
from deadreckon.core.concerns.fleets.server_container import start_error
from deadreckon.core.concerns.fleets.tally import LIVING, Tally
from deadreckon.core.concerns.fleets.timers import FLEET
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_objects import revision_of
from deadreckon.schemas.fleet_rows import FleetRow, RoomBackoff, RoomRow


def is_on_trial(fleet: FleetRow) -> bool:
    """An earlier declaration has served, and the one in force is not proven."""
    served = fleet.last_served
    return bool(served) and served != fleet.declared and revision_of(served) != revision_of(fleet.declared)


def may_fall_back(fleet: FleetRow, tally: Tally) -> bool:
    return is_on_trial(fleet) and (fleet.is_crash_looping or not tally.serving_as_declared("available", "proven"))


def begin_fallback(fleet: FleetRow, tally: Tally) -> None:
    if fleet.fallback is None and may_fall_back(fleet, tally):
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
        rooms.on_proven = self.note_proof

    def note_proof(self, room: RoomRow) -> None:
        """The room has served long enough, or to the end of a match."""
        key = fleet_key(room)
        fleet = self._fleets.rows[key]
        # A large fleet's rooms are proven together, and all but the first have nothing to add.
        if fleet.last_served is fleet.declared and not (
            fleet.fallback or fleet.early_crashes or fleet.is_crash_looping
        ):
            return
        tally = Tally(self._rooms, key, fleet)
        if fleet.deleted or (loop := crash_loop_of(fleet, tally, room)) is None:
            return
        loop.count_proof(room)
        if tally.is_as_declared(bucket_of(room)) and not fleet.is_crash_looping:
            fleet.last_served, fleet.fallback = fleet.declared, None
        self._fleets.rows.touch(key)

    def declare(self, key: str, data: Json) -> None:
        """A declaration that is replaced before it could be proven has served, if nothing speaks against it."""
        self.note_served(key)
        fleet, serving = self._fleets.rows.get(key), None
        if fleet and not (fleet.deleted or fleet.is_crash_looping or (fleet.early_crashes and fleet.last_served)):
            serving = fleet.declared if Tally(self._rooms, key, fleet).serving_as_declared("available") else None
        self._fleets.declared(data)
        if fleet and serving and serving.get("uid") == fleet.declared.get("uid"):
            known = {revision_of(each) for each in (serving, fleet.last_served) if each}
            if revision_of(fleet.declared) not in known:
                fleet.last_served = serving

    def note_served(self, key: str) -> None:
        fleet = self._fleets.rows.get(key)
        if not self._state.logic.tends_fleets or fleet is None or fleet.deleted or fleet.last_served == fleet.declared:
            return
        tally = Tally(self._rooms, key, fleet)
        was_proven = fleet.last_served and not is_on_trial(fleet)
        if was_proven or (tally.serving_as_declared("proven") and not fleet.is_crash_looping):
            fleet.last_served = fleet.declared
        if not may_fall_back(fleet, tally):
            fleet.fallback = None
        self._fleets.rows.touch(key)

    def review_trials(self, key: str, fleet: FleetRow, tally: Tally) -> list[str]:
        """Falls back if a trial cannot start, though it has not failed yet. Returns the trials that are stuck."""
        if not may_fall_back(fleet, tally):
            return []
        stuck = []
        for trial in tally.keys_where(lambda bucket: bucket.state == "starting" and tally.is_as_declared(bucket)):
            room = self._rooms.rows[trial]
            pod = self._rooms.pod_of(room)
            overdue_at = (room.created_at or room.heard_at) + span(self._rooms.timeouts(room).startup_seconds)
            has_error, is_overdue = room.is_refused or bool(start_error(pod)), self._state.now >= overdue_at
            if has_error or (is_overdue and not (pod and pod.node)):
                begin_fallback(fleet, tally)
            if has_error or is_overdue:
                stuck.append(trial)
            else:
                self._state.timers.no_later_than(FLEET, key, overdue_at)
        return stuck

"""Tells a version whose rooms keep failing soon after they are ready from one that has had bad luck."""

from collections.abc import Callable

from deadreckon.core.concerns.fleets.rooms import Bucket, bucket_of
from deadreckon.core.concerns.fleets.tally import LIVING, SERVING, Tally
from deadreckon.schemas.fleet_rows import FleetRow, RoomBackoff, RoomRow

_FEWEST_CRASHES = 2
# So that a few crashes among hundreds of new rooms are no loop.
_MOST_ROOMS_PER_CRASH = 4


class CrashLoop:
    """Of the declaration in force, or of the fallback."""

    def __init__(self, backoff: FleetRow | RoomBackoff, tally: Tally, includes: Callable[[Bucket], bool]) -> None:
        self.backoff = backoff
        self._tally = tally
        self.includes = includes

    def _unproven(self, states: tuple[str, ...]) -> int:
        return self._tally.count_where(lambda b: b.state in states and b.maturity != "proven" and self.includes(b))

    def count_crash(self) -> None:
        backoff = self.backoff
        backoff.early_crashes += 1
        if backoff.early_crashes >= max(_FEWEST_CRASHES, self._unproven(SERVING) / _MOST_ROOMS_PER_CRASH):
            backoff.is_crash_looping = True

    def count_proof(self, room: RoomRow) -> None:
        """In a loop, a room whose contemporaries crashed may only have been lucky."""
        if not self.backoff.is_crash_looping or (room.created_at or 0) >= self.backoff.failed_at:
            self._end()

    def end_if_outlived(self) -> bool:
        """Once no further room is due: those that are left are all proven, so no later one could end the loop."""
        has_rooms = self._tally.count_where(lambda bucket: bucket.state in SERVING and self.includes(bucket))
        if is_over := bool(self.backoff.is_crash_looping and has_rooms and not self._unproven(LIVING)):
            self._end()
        return is_over

    def _end(self) -> None:
        backoff = self.backoff
        if backoff.is_crash_looping:
            backoff.failures_in_a_row = backoff.retry_at = 0
        backoff.early_crashes, backoff.is_crash_looping = 0, False


def crash_loops(fleet: FleetRow, tally: Tally) -> list[CrashLoop]:
    loops = [CrashLoop(fleet, tally, tally.is_as_declared)]
    if fleet.fallback:
        loops.append(CrashLoop(fleet.fallback, tally, lambda bucket: bucket.is_fallback))
    return loops


def crash_loop_of(fleet: FleetRow, tally: Tally, room: RoomRow) -> CrashLoop | None:
    return next((loop for loop in crash_loops(fleet, tally) if loop.includes(bucket_of(room))), None)

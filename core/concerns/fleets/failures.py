"""Why a room failed, and how long its fleet then waits before it tries again."""

from deadreckon.core.concerns.fleets.crash_loops import crash_loop_of, crash_loops
from deadreckon.core.concerns.fleets.fallback import begin_fallback
from deadreckon.core.concerns.fleets.rooms import ENDED, RELEASED, Rooms, bucket_of
from deadreckon.core.concerns.fleets.server_container import crashed_container, server_exit, start_error
from deadreckon.core.concerns.fleets.tally import SERVING, Tally
from deadreckon.core.concerns.fleets.timers import FLEET
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.schemas.fleet_rows import CrashRow, FleetRow, RoomBackoff, RoomRow

_CRASHES_KEPT = 10
_UNHEALTHY = "Unhealthy"


def describe_crash(crash: CrashRow) -> str:
    if crash.reason == _UNHEALTHY:
        return "its server sent no more health pings"
    how = "restarted" if crash.exit_code is None else f"exited with code {crash.exit_code}"
    return f"its container {crash.container} {how}" + (f" ({crash.reason})" if crash.reason else "")


class RoomFailures:
    def __init__(self, state: State, rooms: Rooms) -> None:
        self._state = state
        self._rooms = rooms

    def crash_of(self, room: RoomRow) -> CrashRow | None:
        pod, settings, time = self._rooms.pod_of(room), room.settings or {}, self._state.cluster.time
        if (found := crashed_container(room, pod)) is not None:
            code, reason = found.get("exitCode"), found.get("exitReason", "")
            return CrashRow(room.name, room.version, found["name"], code, reason, time)
        # The sidecar reports a Shutdown as `terminating`, and only a failed health check as this.
        if "sdk" in settings and room.report == "terminated" and not server_exit(room, pod):
            return CrashRow(room.name, room.version, settings.get("container", ""), None, _UNHEALTHY, time)
        return None

    def record(self, fleet: FleetRow, tally: Tally, room: RoomRow) -> str:
        """Of a failed room that is about to be deleted. Returns the cause."""
        if crash := self.crash_of(room):
            cause, is_fault = f"crashed: {describe_crash(crash)}", True
            if all(each.room != room.name for each in fleet.crashes):
                fleet.crashes = [crash, *fleet.crashes][:_CRASHES_KEPT]
                fleet.crash_count += 1
        else:
            cause, is_fault = self._cause(room)
        is_unproven = self._state.logic.tends_fleets and room.was_ready and room.maturity != "proven"
        if is_unproven and not is_fault and room.report != RELEASED:
            if room.has_had_match:
                self._rooms.on_proven(room)
            elif room.report not in ENDED:
                cause, is_fault = "exited before it had a match", True
        if not is_fault or room.node_standing == "unreachable":
            return cause
        if is_unproven and (loop := crash_loop_of(fleet, tally, room)):
            loop.count_crash()
        bucket = bucket_of(room)
        if not tally.is_outdated(bucket):
            self._back_off(fleet, room, cause)
        elif fleet.fallback and room.is_fallback:
            self._back_off(fleet.fallback, room, cause)
        if tally.is_as_declared(bucket) and (fleet.is_crash_looping or not room.was_ready):
            begin_fallback(fleet, tally)
        return cause

    def _cause(self, room: RoomRow) -> tuple[str, bool]:
        """And whether it is a fault, unlike a room that leaves after its match."""
        now, pod, timeouts = self._state.now, self._rooms.pod_of(room), self._rooms.timeouts(room)
        if pod and pod.fact["phase"] == "Failed" and not server_exit(room, pod):
            return "failed", True
        if (pod and pod.finished) or room.report in ENDED or server_exit(room, pod):
            return "ended", not room.was_ready
        if room.pulling_at is not None and now >= room.pulling_at + span(timeouts.pull_seconds):
            error = start_error(pod) or "its image was still being pulled"
            return f"did not run within {timeouts.pull_seconds:g} s: {error}", True
        if room.unready_at is not None and now >= room.unready_at + span(timeouts.startup_seconds):
            return f"was not ready within {timeouts.startup_seconds:g} s", True
        return f"was silent for {timeouts.silence_seconds:g} s", True

    def _back_off(self, backoff: FleetRow | RoomBackoff, room: RoomRow, cause: str) -> None:
        now, policy, failures = self._state.now, self._state.policy.rooms, backoff.failures_in_a_row
        # Rooms that were already there when one failed say nothing about the next attempt.
        if failures and (room.created_at or 0) < backoff.failed_at:
            return
        if failures:
            backoff.retry_at = now + doubled(policy.backoff_seconds, failures - 1, policy.max_backoff_seconds)
        backoff.failures_in_a_row += 1
        backoff.failed_at, backoff.last_failure = now, f"{room.name} {cause}"

    def forgive(self, fleet: FleetRow, tally: Tally) -> None:
        """A backoff ends once a room that was made after the last failure serves, unless rooms crash after that."""
        if fleet.failures_in_a_row and not fleet.is_crash_looping:
            self._end_backoff(fleet, tally.keys(*SERVING, old=False))
        if fleet.fallback and fleet.fallback.failures_in_a_row and not fleet.fallback.is_crash_looping:
            self._end_backoff(fleet.fallback, tally.keys_where(lambda b: b.state in SERVING and b.is_fallback))

    def review_crash_loops(self, key: str, fleet: FleetRow, tally: Tally) -> None:
        """Call once the missing rooms are created."""
        state = self._state
        for loop in crash_loops(fleet, tally):
            if not loop.backoff.is_crash_looping:
                continue
            if state.now < loop.backoff.retry_at:
                state.timers.no_later_than(FLEET, key, loop.backoff.retry_at)
            elif loop.end_if_outlived():
                state.schedule_now(FLEET, key)

    def _end_backoff(self, backoff: FleetRow | RoomBackoff, serving: list[str]) -> None:
        if any((self._rooms.rows[key].created_at or 0) >= backoff.failed_at for key in serving):
            backoff.failures_in_a_row = backoff.retry_at = 0

"""A fleet's status, and why it is not yet as declared."""

from dataclasses import replace

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.fallback import is_on_trial
from deadreckon.core.concerns.fleets.maturity import proving_seconds
from deadreckon.core.concerns.fleets.rooms import Rooms
from deadreckon.core.concerns.fleets.server_container import start_error
from deadreckon.core.concerns.fleets.tally import LIVING, Tally
from deadreckon.core.concerns.fleets.timers import FLEET_STATUS, PORT_CHECK_PERIOD
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.fleet_commands import FleetStatus
from deadreckon.schemas.fleet_objects import template_digest
from deadreckon.schemas.fleet_rows import FleetRow, RoomRow

# An unsettled fleet is looked at this often, since a room that cannot be placed tells it nothing.
_WATCH = 5 * SECOND
# A deleted fleet is remembered this long, so that a late declaration does not revive it.
_REMEMBERED = 600 * SECOND
_OVERDUE = 60 * SECOND
_SLOW_PULL = 180 * SECOND
# A fleet that stalls again and again gets an Event at most this often, for one declaration.
_STALL_WARNINGS = 600 * SECOND


class Statuses:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms

    def _status(self, key: str, fleet: FleetRow) -> Json:
        tally = Tally(self._rooms, key, fleet)
        condition, message = self._condition(fleet, tally)
        declared, served = fleet.declared, fleet.last_served
        return {
            "namespace": fleet.namespace,
            "fleet": fleet.name,
            **{field: declared[field] for field in ("uid", "generation", "version") if field in declared},
            "desired": fleet.desired,
            "replicas": tally.count(*LIVING),
            "ready": tally.count("ready"),
            "occupied": tally.count("busy"),
            "updated": tally.count_where(lambda bucket: bucket.state in LIVING and not tally.is_outdated(bucket)),
            "state": condition,
            "message": message,
            **({"served": _served_version(served)} if is_on_trial(fleet) else {}),
        }

    def with_versions(self, key: str) -> Json:
        """Its status for readers, and its rooms by version and state."""
        fleet = self._fleets.rows[key]
        fleet = replace(fleet, desired=self._fleets.desired_now(key, Tally(self._rooms, key, fleet).count("busy")))
        versions: dict[str, dict[str, int]] = {}
        for bucket, keys in sorted(self._rooms.buckets.get(key, {}).items()):
            if bucket.state != "stray":
                states = versions.setdefault(bucket.version, {})
                states[bucket.state] = states.get(bucket.state, 0) + len(keys)
        return {**self._status(key, fleet), "versions": dict(sorted(versions.items()))}

    def publish(self, key: str) -> None:
        state, fleet = self._state, self._fleets.rows.get(key)
        if fleet is None:
            return
        status = self._status(key, fleet)
        if status != fleet.status:
            if status["state"] == "Stalled" != fleet.status.get("state") and state.logic.tends_fleets:
                self._warn_of_stall(fleet, status["message"])
            fleet.status, fleet.status_at = status, state.now
            self._fleets.rows.touch(key)
            state.emit(FleetStatus, **status, reason=status["state"])
        if status["state"] == "Deleted" and state.now >= fleet.status_at + _REMEMBERED:
            self._fleets.rows.drop(key)
        elif status["state"] == "Deleted":
            state.timers.set(FLEET_STATUS, key, fleet.status_at + _REMEMBERED)
        elif Tally(self._rooms, key, fleet).count("starting", "deleting") or state.now < fleet.retry_at:
            state.timers.set(FLEET_STATUS, key, state.now + _WATCH)

    def _warn_of_stall(self, fleet: FleetRow, message: str) -> None:
        state = self._state
        if fleet.stall_warned_at is None or state.now >= fleet.stall_warned_at + _STALL_WARNINGS:
            fleet.stall_warned_at = state.now
            state.warn("Fleet", fleet.declared, "Stalled", f"Version {fleet.declared['version']}: {message}")

    def _condition(self, fleet: FleetRow, tally: Tally) -> tuple[str, str]:
        old, busy_old = tally.count(*LIVING, old=True), tally.count("busy", old=True)
        if fleet.deleted:
            if not tally.count(*LIVING, "failed", "deleting"):
                return "Deleted", "Every room is gone."
            if self._state.logic.tends_fleets and not tally.count(*LIVING):
                return "Deleting", f"Waiting until {tally.count('failed', 'deleting')} deleted room(s) are gone."
            return "Deleting", f"Waiting for {tally.count('busy')} occupied and {tally.count('ready')} ready room(s)."
        if fleet.refusal:
            return "Refused", f"{fleet.refusal}. The fleet runs on as last accepted."
        obstacle = self._obstacle(fleet, tally)
        if fleet.fallback and (obstacle or old):
            return "Stalled", f"{obstacle} {describe_fallback(fleet)}".lstrip()
        if obstacle:
            return "Stalled", obstacle
        if old:
            waiting = f"; {busy_old} of them must finish a match first" if busy_old else ""
            if fleet.declared.get("minReadySeconds") and (new := tally.serving_as_declared("new")):
                waiting += f"; {new} new room(s) have yet to serve for minReadySeconds"
            if old == tally.count_where(lambda bucket: bucket.state in LIVING and bucket.displaced != "fine"):
                return "RollingOut", f"{old} room(s) remain on nodes that are leaving or unreachable{waiting}."
            return "RollingOut", f"{old} old room(s) remain{waiting}."
        if tally.count("starting", "unknown") or tally.count(*LIVING) != fleet.desired:
            return "Scaling", f"{tally.count('ready', 'busy')} of {fleet.desired} room(s) serve."
        return "Steady", ""

    def _obstacle(self, fleet: FleetRow, tally: Tally) -> str:
        now, rooms = self._state.now, self._rooms
        if fleet.is_crash_looping and fleet.desired:
            seconds = proving_seconds(fleet.declared)
            return f"Rooms keep failing within {seconds} s of being ready; the last: {fleet.last_failure}."
        serving = tally.count("ready", "busy", old=False)
        # A first failure is replaced at once, so a fleet whose other rooms serve is not held up by it.
        is_isolated = self._state.logic.tends_fleets and fleet.failures_in_a_row == 1 and serving and not fleet.fallback
        if fleet.failures_in_a_row and serving < fleet.desired and not is_isolated:
            return f"Rooms have failed {fleet.failures_in_a_row} time(s) in a row; the last: {fleet.last_failure}."
        for key in tally.keys("starting", old=False):
            if obstacle := self._obstacle_of(rooms.rows[key]):
                return obstacle
        if tally.count("ready", old=True):
            for key in tally.keys_where(lambda bucket: bucket.was_serving):
                if now >= rooms.rows[key].commanded_at + _OVERDUE:
                    return f"{rooms.rows[key].name} is still terminating, and downSurge allows no more deletions."
        return ""

    def _obstacle_of(self, room: RoomRow) -> str:
        now, pod, timeouts = self._state.now, self._rooms.pod_of(room), self._rooms.timeouts(room)
        if room.is_refused:
            return f"The API server refuses the pod of {room.name}; see the Fleet's Events."
        if pod and pod.scheduling and pod.scheduling.message:
            if self._may_get_other_ports(room):
                return ""
            return f"{room.name} cannot be placed: {pod.scheduling.message}"
        if pod and pod.permit and pod.permit.message:
            return f"{room.name} is held: {pod.permit.message}."
        if error := start_error(pod):
            return f"{room.name} cannot start: {error}."
        if room.pulling_at is not None:
            is_slow = now >= room.pulling_at + min(_SLOW_PULL, span(timeouts.pull_seconds) // 2)
            return f"{room.name} is still pulling its image, or initializing." if is_slow else ""
        if self._state.logic.tends_fleets and room.unready_at is not None:
            is_overdue = now >= room.unready_at + max(_OVERDUE, span(timeouts.startup_seconds) // 2)
        else:
            is_overdue = room.created_at is not None and now >= room.created_at + _OVERDUE
        if not is_overdue:
            return ""
        if pod is None:
            return f"The pod of {room.name} has not appeared; see the Fleet's Events."
        return f"{room.name} has not {'reported ready' if 'ready' in pod.fact else 'become Ready'}."

    def _may_get_other_ports(self, room: RoomRow) -> bool:
        """The port check has not had its turn, and may yet make the room again where it fits."""
        if not (self._state.logic.avoids_held_ports and room.ports) or room.created_at is None:
            return False
        return self._state.now < room.created_at + 2 * PORT_CHECK_PERIOD


def describe_fallback(fleet: FleetRow) -> str:
    version = fleet.last_served["version"]
    source = f"the earlier template of {version}" if version == fleet.declared["version"] else version
    note = f"Lost rooms are replaced from {source}, the last that served."
    if fleet.fallback and fleet.fallback.failures_in_a_row:
        return f"{note} Those fail too; the last: {fleet.fallback.last_failure}."
    return note


def _served_version(served: Json) -> Json:
    # In sorted order, as a restored row has it.
    return {"template": template_digest(served), "version": served["version"]}

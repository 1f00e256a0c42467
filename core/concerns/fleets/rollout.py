"""Creates and deletes rooms until a fleet is as declared. Scaling, rollout, rollback and drains are one rule."""

import base64
import hashlib
from collections.abc import Iterable
from typing import Any, TypedDict

from deadreckon.core.concerns.fleets.declarations import Declarations, surge
from deadreckon.core.concerns.fleets.failures import RoomFailures, describe_crash
from deadreckon.core.concerns.fleets.fallback import Fallback, dependable, may_fall_back, spare_trials
from deadreckon.core.concerns.fleets.ports import PortChooser
from deadreckon.core.concerns.fleets.rooms import Rooms, bucket_of, fleet_key, room_key, settings_of
from deadreckon.core.concerns.fleets.scale_down import in_order_of_deletion
from deadreckon.core.concerns.fleets.server_container import server_exit
from deadreckon.core.concerns.fleets.tally import LIVING, SERVING, Tally
from deadreckon.core.concerns.fleets.timers import FLEET, FLEET_STATUS, PORT_CHECK, PORT_CHECK_PERIOD, ROOM
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.fleet_commands import OnRoom, RoomCreate, RoomDelete, RoomShield, RoomUnshield
from deadreckon.schemas.fleet_objects import revision_of
from deadreckon.schemas.fleet_rows import FleetRow, RoomBackoff, RoomRow
from deadreckon.schemas.sidecar import sidecar_for

# Reasons of `room.delete` that `report` counts as evictions.
REPLACED, OLD_AND_IDLE = "replaced", "old, and not serving"

_LIVE_BATCH = 256
_BATCH_PAUSE = SECOND // 10


class Rollout:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms, fallback: Fallback) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self._fallback = fallback
        self._failures = RoomFailures(state, rooms)
        self.ports = PortChooser(state, rooms)

    def reconcile(self, key: str) -> None:
        state, fleet = self._state, self._fleets.rows.get(key)
        if fleet is None:
            return
        tally = Tally(self._rooms, key, fleet)
        self._fallback.note_served(key)
        for failed in tally.keys("failed"):
            self._delete(failed, self._failures.record(fleet, tally, self._rooms.rows[failed]))
        desired = self._fleets.update_desired(key, tally.count("busy"), tally.count(*LIVING))
        if fleet.deleted and state.logic.tends_fleets:
            for idle in tally.keys("starting", "ready"):
                self._delete(idle, "its fleet is deleted")
        stuck_trials = self._fallback.review_trials(key, fleet, tally)
        if fleet.fallback and (excess := -spare_trials(fleet, tally, desired)) > 0:
            for trial in sorted(stuck_trials, key=self._least_advanced)[:excess]:
                self._delete(trial, "it does not start, and makes way for the last version that served")
        self._delete_starting(fleet, tally, desired)
        self._delete_ready(fleet, tally, desired)
        self._failures.forgive(fleet, tally)
        self._create_missing(key, fleet, tally, desired)
        self._failures.review_crash_loops(key, fleet, tally)
        self._fleets.rows.touch(key)
        if state.logic.avoids_held_ports and tally.count("starting"):
            state.timers.no_later_than(PORT_CHECK, key, state.now + PORT_CHECK_PERIOD)
        state.timers.no_later_than(FLEET_STATUS, key, max(state.now, fleet.status_at + SECOND))

    def _delete_starting(self, fleet: FleetRow, tally: Tally, desired: int) -> None:
        on_trial, of_fallback = may_fall_back(fleet, tally), []
        for key in tally.keys("starting", old=True):
            room = self._rooms.rows[key]
            bucket = bucket_of(room)
            if on_trial and room.is_fallback and not bucket.must_move:
                of_fallback.append(key)
                continue
            # One that served before may be back in a moment. It is all we have if the surge fails or fits nowhere.
            may_serve = room.was_ready or (bucket.displaced != "fine" and not tally.is_outdated(bucket))
            if not may_serve or tally.available() >= desired:
                self._delete(key, OLD_AND_IDLE)
        if of_fallback and (excess := dependable(tally) - desired) > 0:
            for key in sorted(of_fallback, key=self._least_advanced)[:excess]:
                self._delete(key, "more rooms than desired")
        if (excess := tally.count(*LIVING, old=False) - desired) > 0:
            for key in sorted(tally.keys("starting", old=False), key=self._least_advanced)[:excess]:
                self._delete(key, "more rooms than desired")

    def _delete_ready(self, fleet: FleetRow, tally: Tally, desired: int) -> None:
        allowed = min(
            surge(fleet.declared["downSurge"], desired) - tally.unconfirmed_deletions(),
            tally.count(*SERVING) - desired,
        )
        if allowed <= 0:
            return
        replaced = max(min(allowed, tally.available() - desired), 0)
        old = in_order_of_deletion(self._state, self._rooms, fleet, tally.keys("ready", old=True))[:replaced]
        for key in old:
            self._delete(key, REPLACED)
        if (excess := min(tally.count(*LIVING, old=False) - desired, allowed - len(old))) > 0:
            # Allocation takes names from the front.
            last_first = tally.keys("ready", old=False)[::-1]
            for key in sorted(in_order_of_deletion(self._state, self._rooms, fleet, last_first)[:excess]):
                self._delete(key, "more rooms than desired")

    def _least_advanced(self, key: str) -> tuple[bool, int]:
        room = self._rooms.rows[key]
        pod = self._rooms.pod_of(room)
        return bool(pod and pod.node), -(room.created_at or 0)

    def _delete(self, key: str, reason: str) -> None:
        room = self._rooms.rows[key]
        room.deleted = "ready" if room.state == "ready" else "idle"
        self._send_delete(room, reason)
        self._rooms.refresh(key)

    def _send_delete(self, room: RoomRow, reason: str) -> None:
        room.commanded_at = self._state.now
        self._state.emit(
            RoomDelete,
            **_reference(room),
            uid=room.uid or None,
            crash=self._crash_report(room),
            expires=self._state.expiry,
            reason=reason,
        )

    def _crash_report(self, room: RoomRow) -> Any:
        if (crash := self._failures.crash_of(room)) is None:
            return None
        fleet = self._fleets.rows.get(fleet_key(room))
        owner = {"fleetUid": fleet.declared["uid"]} if fleet and fleet.declared.get("uid") else {}
        message = f"Room {room.name} of version {room.version} crashed: {describe_crash(crash)}."
        return {"container": crash.container, "message": message, **owner}

    def _create_missing(self, key: str, fleet: FleetRow, tally: Tally, desired: int) -> None:
        most = desired + surge(fleet.declared["maxSurge"], desired)
        if fleet.fallback:
            lost = min(desired - dependable(tally), most - tally.within_surge())
            self._create(fleet, fleet.last_served, self._may_create(key, fleet.fallback, lost), desired)
        missing = min(desired - tally.count(*LIVING, old=False), most - tally.within_surge())
        if fleet.fallback:
            missing = min(missing, spare_trials(fleet, tally, desired))
        self._create(fleet, fleet.declared, self._may_create(key, fleet, missing), desired)

    def _may_create(self, key: str, backoff: FleetRow | RoomBackoff, missing: int) -> int:
        """How many of the missing rooms are created now."""
        state = self._state
        if missing <= 0:
            return 0
        if state.now < backoff.retry_at:
            state.timers.no_later_than(FLEET, key, backoff.retry_at)
            return 0
        if state.cluster.live and missing > _LIVE_BATCH:
            backoff.retry_at = state.now + _BATCH_PAUSE
            return _LIVE_BATCH
        return missing

    def _create(self, fleet: FleetRow, declared: Json, count: int, desired: int) -> None:
        if not count:
            return
        is_fallback = declared is not fleet.declared
        reason = f"{desired} desired" + (f", and {fleet.declared['version']} has not served" if is_fallback else "")
        self._add_rooms(fleet, declared, self.ports.for_new_rooms(fleet, declared, count), reason)

    def _add_rooms(self, fleet: FleetRow, declared: Json, ports_of_each: Iterable[list[Json]], reason: str) -> None:
        state, is_fallback, revision = self._state, declared is not fleet.declared, revision_of(declared)
        for ports in ports_of_each:
            created, room = self._rooms.get_or_add(fleet.namespace, fleet.name, self._new_name(fleet))
            room.version, room.created_at = declared["version"], state.now
            room.ports = ports
            if state.logic.tends_fleets:
                room.revision, room.is_fallback, room.settings = revision, is_fallback, settings_of(declared)
            self._send_create(declared, room, reason)
            self._rooms.refresh(created)

    def remake(self, declared: Json, key: str, reason: str, ports: list[Json]) -> None:
        room = self._rooms.rows[key]
        self._delete(key, reason)
        fleet = self._fleets.rows[fleet_key(room)]
        self._add_rooms(fleet, declared, [ports], f"in place of {room.name}, whose port is held")

    def _new_name(self, fleet: FleetRow) -> str:
        """From the id that its command will have, so no two rooms ever share one."""
        state = self._state
        seed = f"{state.name}/{state.cluster.offset}/{len(state.commands)}/{state.cluster.time}".encode()
        while True:
            seed = hashlib.blake2b(seed, digest_size=5).digest()
            name = f"{fleet.name}-{base64.b32encode(seed).decode().lower()}"
            is_taken = room_key(fleet.namespace, fleet.name, name) in self._rooms.rows
            if not is_taken and f"{fleet.namespace}/{name}" not in state.pods.by_name:
                return name

    def _send_create(self, declared: Json, room: RoomRow, reason: str) -> None:
        room.commanded_at = self._state.now
        ports: list[Any] = [dict(sorted(port.items())) for port in room.ports]
        sidecar: Any = sidecar_for(declared, self._state.policy.rooms.silence_seconds)
        self._state.emit(
            RoomCreate,
            **_reference(room),
            version=room.version,
            ports=ports,
            template=declared["template"],
            fleet_uid=declared.get("uid") or None,
            sidecar=sidecar,
            report_refusal=self._state.logic.tends_fleets or None,
            expires=self._state.expiry,
            reason=reason,
        )

    def review_room(self, key: str) -> None:
        state, rooms = self._state, self._rooms
        rooms.refresh(key)
        room = rooms.rows[key]
        pod = rooms.pod_of(room)
        is_silent = state.now >= room.heard_at + span(rooms.timeouts(room).silence_seconds)
        if room.state == "stray" and state.now >= rooms.forgotten_at(room):
            rooms.drop(key)
            return
        if rooms.awaits_command(room) and state.now >= rooms.overdue_at(room):
            if not self._repeat(room):
                if room.report != "occupied":
                    rooms.drop(key)
                    return
                # It has a match, so its pod exists, however late the watch is.
                room.created_at, room.deleted = None, ""
            rooms.refresh(key)
        if pod and room.state != "deleting" and room.shielded != (room.state == "busy"):
            room.shielded = not room.shielded
            command: type[OnRoom] = RoomShield if room.shielded else RoomUnshield
            state.emit(command, **_reference(room), uid=room.uid or None, reason=f"it is {room.state}")
        if room.state == "busy" and room.report == "occupied" and is_silent and not room.warned:
            room.warned = True
            message = "The room is occupied but silent. It is kept until it reports or `deadreckon release` frees it."
            state.warn("Pod", {"namespace": room.namespace, "name": room.name, "uid": room.uid}, "SilentRoom", message)
        state.timers.cancel(ROOM, key)
        # A pull is seen to be over only by the refresh after the one that finds the room ready.
        if room.warned or room.pulling_at is not None:
            rooms.refresh(key)
        else:
            rooms.set_timer(key)

    def _repeat(self, room: RoomRow) -> bool:
        """Send its command again. False if the room never came to be and is no longer wanted."""
        fleet = self._fleets.rows.get(fleet_key(room))
        if not room.deleted:
            if fleet is None or fleet.deleted or (declared := _source_of(room, fleet)) is None:
                return False
            self._send_create(declared, room, "its pod is not yet seen")
        elif not room.uid:
            return False
        elif room.report in ("occupied", "reserved") and not server_exit(room, self._rooms.pod_of(room)):
            # It was taken before the deletion landed.
            room.deleted = ""
        else:
            self._send_delete(room, "not yet seen terminating")
        return True


def _source_of(room: RoomRow, fleet: FleetRow) -> Json | None:
    """The declaration that the room was made from, if rooms of that are still wanted."""
    if not room.revision:
        return fleet.declared if fleet.declared["version"] == room.version else None
    sources = (fleet.declared, fleet.last_served) if room.is_fallback else (fleet.declared,)
    return next((each for each in sources if each and revision_of(each) == room.revision), None)


class _RoomReference(TypedDict):
    namespace: str
    fleet: str
    room: str


def _reference(room: RoomRow) -> _RoomReference:
    return {"namespace": room.namespace, "fleet": room.fleet, "room": room.name}

"""Creates and deletes rooms until a fleet is as declared. Scaling, rollout, rollback and drains are one rule."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any, TypedDict

from deadreckon.core.concerns.fleets.declarations import Declarations, surge
from deadreckon.core.concerns.fleets.ports import PortChooser
from deadreckon.core.concerns.fleets.rooms import Bucket, Rooms, fleet_key, room_key
from deadreckon.core.concerns.fleets.timers import FLEET, FLEET_STATUS, ROOM
from deadreckon.core.kernel.state import State, doubled, span
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.concerns.fleets import (
    FleetRow,
    OnRoom,
    RoomCreate,
    RoomDelete,
    RoomRow,
    RoomShield,
    RoomUnshield,
)

LIVING = ("starting", "unknown", "ready", "busy")
SERVING = ("ready", "busy")

_LIVE_BATCH = 256
_BATCH_PAUSE = SECOND // 10


class Tally:
    """A fleet's rooms, by state and by whether they are old. Reads the index, so it follows every change."""

    def __init__(self, rooms: Rooms, key: str, fleet: FleetRow) -> None:
        self._rooms = rooms
        self._key = key
        self._version = fleet.declared["version"]

    def _is_old(self, bucket: Bucket) -> bool:
        return bucket.version != self._version or bucket.drain == "leaving"

    def where(self, test: Callable[[Bucket], bool]) -> list[set[str]]:
        return [keys for bucket, keys in self._rooms.buckets.get(self._key, {}).items() if test(bucket)]

    def _sets(self, states: tuple[str, ...], old: bool | None) -> list[set[str]]:
        return self.where(lambda bucket: bucket.state in states and old in (None, self._is_old(bucket)))

    def count(self, *states: str, old: bool | None = None) -> int:
        return sum(map(len, self._sets(states, old)))

    def keys(self, *states: str, old: bool | None = None) -> list[str]:
        return sorted(key for keys in self._sets(states, old) for key in keys)

    def unconfirmed_deletions(self) -> int:
        return sum(map(len, self.where(lambda bucket: bucket.was_serving)))


class Rollout:
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self._ports = PortChooser(state, rooms)

    def reconcile(self, key: str) -> None:
        state, fleet = self._state, self._fleets.rows.get(key)
        if fleet is None:
            return
        tally = Tally(self._rooms, key, fleet)
        self._delete_failed(fleet, tally)
        desired = self._fleets.update_desired(key, tally.count("busy"))
        self._delete_surplus(fleet, tally, desired)
        self._create_missing(key, fleet, tally, desired)
        self._fleets.rows.touch(key)
        state.timers.no_later_than(FLEET_STATUS, key, max(state.now, fleet.status_at + SECOND))

    def _delete_failed(self, fleet: FleetRow, tally: Tally) -> None:
        state, policy = self._state, self._state.policy.rooms
        for key in tally.keys("failed"):
            room = self._rooms.rows[key]
            cause, is_fault = self._cause_of_failure(room)
            # Rooms that were already there when one failed say nothing about the next attempt.
            is_new_attempt = not fleet.failures_in_a_row or (room.created_at or 0) >= fleet.failed_at
            if is_fault and is_new_attempt and room.version == fleet.declared["version"]:
                if fleet.failures_in_a_row:
                    wait = doubled(policy.backoff_seconds, fleet.failures_in_a_row - 1, policy.max_backoff_seconds)
                    fleet.retry_at = state.now + wait
                fleet.failures_in_a_row += 1
                fleet.failed_at, fleet.last_failure = state.now, f"{room.name} {cause}"
            self._delete(key, cause)

    def _cause_of_failure(self, room: RoomRow) -> tuple[str, bool]:
        """And whether it is a fault, unlike a room that leaves after its match."""
        pod, policy = self._rooms.pod_of(room), self._state.policy.rooms
        if pod and pod.fact["phase"] == "Failed":
            return "failed", True
        if (pod and pod.finished) or room.report not in ("", "ready"):
            return "ended", not room.was_ready
        if room.unready_at is not None and self._state.now >= room.unready_at + span(policy.startup_seconds):
            return f"was not ready within {policy.startup_seconds:g} s", True
        return f"was silent for {policy.silence_seconds:g} s", True

    def _delete_surplus(self, fleet: FleetRow, tally: Tally, desired: int) -> None:
        for key in tally.keys("starting", old=True):
            # One that served before may be back in a moment, and is all we have if the surge fails.
            if not self._rooms.rows[key].was_ready or tally.count(*SERVING) >= desired:
                self._delete(key, "old, and not serving")
        if (excess := tally.count(*LIVING, old=False) - desired) > 0:
            for key in sorted(tally.keys("starting", old=False), key=self._least_advanced)[:excess]:
                self._delete(key, "more rooms than desired")
        allowed = min(
            surge(fleet.declared["downSurge"], desired) - tally.unconfirmed_deletions(),
            tally.count(*SERVING) - desired,
        )
        if allowed <= 0:
            return
        old = tally.keys("ready", old=True)[:allowed]
        for key in old:
            self._delete(key, "replaced")
        if (excess := min(tally.count(*LIVING, old=False) - desired, allowed - len(old))) > 0:
            # Allocation takes names from the front.
            for key in tally.keys("ready", old=False)[-excess:]:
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
            RoomDelete, **_reference(room), uid=room.uid or None, expires=self._state.expiry, reason=reason
        )

    def _create_missing(self, key: str, fleet: FleetRow, tally: Tally, desired: int) -> None:
        state = self._state
        if fleet.failures_in_a_row and self._a_replacement_serves(fleet, tally):
            fleet.failures_in_a_row = fleet.retry_at = 0
        missing = desired - tally.count(*LIVING, old=False)
        missing = min(missing, desired + surge(fleet.declared["maxSurge"], desired) - tally.count(*LIVING))
        if missing <= 0:
            return
        if state.now < fleet.retry_at:
            state.timers.no_later_than(FLEET, key, fleet.retry_at)
            return
        if state.cluster.live and missing > _LIVE_BATCH:
            missing = _LIVE_BATCH
            fleet.retry_at = state.now + _BATCH_PAUSE
        for ports in self._ports.for_new_rooms(fleet, fleet.declared, missing):
            created, room = self._rooms.get_or_add(fleet.namespace, fleet.name, self._new_name(fleet))
            room.version, room.created_at = fleet.declared["version"], state.now
            room.ports = ports
            self._send_create(fleet, room, f"{desired} desired")
            self._rooms.refresh(created)

    def _a_replacement_serves(self, fleet: FleetRow, tally: Tally) -> bool:
        rooms = self._rooms.rows
        return any((rooms[key].created_at or 0) >= fleet.failed_at for key in tally.keys(*SERVING, old=False))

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

    def _send_create(self, fleet: FleetRow, room: RoomRow, reason: str) -> None:
        room.commanded_at = self._state.now
        ports: list[Any] = [dict(sorted(port.items())) for port in room.ports]
        self._state.emit(
            RoomCreate,
            **_reference(room),
            version=room.version,
            ports=ports,
            template=fleet.declared["template"],
            fleet_uid=fleet.declared.get("uid") or None,
            expires=self._state.expiry,
            reason=reason,
        )

    def review_room(self, key: str) -> None:
        state, rooms = self._state, self._rooms
        rooms.refresh(key)
        room = rooms.rows[key]
        pod = rooms.pod_of(room)
        is_silent = state.now >= room.heard_at + span(state.policy.rooms.silence_seconds)
        if room.state == "stray" and state.now >= rooms.forgotten_at(room):
            rooms.drop(key)
            return
        if rooms.awaits_command(room) and state.now >= room.commanded_at + span(state.policy.commands.repeat_seconds):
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
        rooms.refresh(key)

    def _repeat(self, room: RoomRow) -> bool:
        """Send its command again. False if the room never came to be and is no longer wanted."""
        fleet = self._fleets.rows.get(fleet_key(room))
        if not room.deleted:
            if fleet is None or fleet.deleted or fleet.declared["version"] != room.version:
                return False
            self._send_create(fleet, room, "its pod is not yet seen")
        elif not room.uid:
            return False
        elif room.report == "occupied":
            # A match began before the deletion landed.
            room.deleted = ""
        else:
            self._send_delete(room, "not yet seen terminating")
        return True


class _RoomReference(TypedDict):
    namespace: str
    fleet: str
    room: str


def _reference(room: RoomRow) -> _RoomReference:
    return {"namespace": room.namespace, "fleet": room.fleet, "room": room.name}

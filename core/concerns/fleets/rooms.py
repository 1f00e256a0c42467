"""Each room's state, from its pod, its reports and its allocation, in whichever order they arrive.

stray     only a report so far
starting  created or seen, not serving, and certainly without players
unknown   found running, not created by us, not yet heard from: it may be busy
ready     its pod is Ready on a node that can be reached, and its last report says so
busy      occupied, reserved, or allocated and held
failed    ended, crashed, silent or too slow to start: to be replaced
deleting  we sent `room.delete`, or its pod is terminating
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.maturity import maturity_of
from deadreckon.core.concerns.fleets.node_standing import node_standing
from deadreckon.core.concerns.fleets.server_container import is_pulling, server_exit
from deadreckon.core.concerns.fleets.timeouts import Timeouts, timeouts_of
from deadreckon.core.concerns.fleets.timers import FLEET, ROOM
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concerns, DrainStage, Listener
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.state import State, span
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.fleet_rows import ROOMS, NodeStanding, RoomMaturity, RoomRow, RoomState
from deadreckon.schemas.kinds.node import NodeFact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.port_plans import SDK_POLICY

RELEASED = "released"
ENDED = ("terminating", "terminated", RELEASED)
GOING = ("failed", "deleting")
_PROTECTED = ("busy", "unknown")
_LONGEST_MATCH = 24 * 3600 * SECOND
# Taken from the version in force for a room whose own we never knew. A guess at its capacities could overfill it.
_ASSUMED_SETTINGS = ("container", "sdk", "timeouts")


class Bucket(NamedTuple):
    state: RoomState
    version: str
    drain: str
    # A ready room that we deleted: these count against `downSurge`.
    was_serving: bool
    # Its node's standing, if the room is to be replaced for that.
    displaced: NodeStanding
    revision: str
    is_fallback: bool
    maturity: RoomMaturity

    @property
    def must_move(self) -> bool:
        return self.drain == "leaving" or self.displaced != "fine"


def bucket_of(room: RoomRow) -> Bucket:
    # No kubelet confirms a deletion on an unreachable node.
    was_serving = room.deleted == "ready" and room.node_standing != "unreachable"
    return Bucket(
        room.state,
        room.version,
        room.drain,
        was_serving,
        _displaced(room),
        room.revision,
        room.is_fallback,
        room.maturity,
    )


def _displaced(room: RoomRow) -> NodeStanding:
    # A room that was placed on such a node tolerates it, and so would each replacement.
    if room.node_standing == room.arrival_standing:
        return "fine"
    if room.node_standing == "unreachable":
        return "fine" if room.state == "busy" else "unreachable"
    # A drain of ours says itself when each room is to go.
    return "fine" if room.drain else room.node_standing


def settings_of(declared: Json, wanted: tuple[str, ...] = (*_ASSUMED_SETTINGS, "counters", "lists")) -> Json:
    return {"timeouts": {}} | {name: declared[name] for name in wanted if name in declared}


def fleet_key(room: RoomRow) -> str:
    return f"{room.namespace}/{room.fleet}"


def room_key(namespace: str, fleet: str, name: str) -> str:
    return f"{namespace}/{fleet}/{name}"


def _key_of_pod(fact: PodFact | None) -> str:
    fleet = fact.get("labels", {}).get(names.FLEET) if fact else None
    return room_key(fact["namespace"], fleet, fact["name"]) if fact and fleet else ""


class Rooms(Listener):
    def __init__(self, state: State, concerns: Concerns, fleets: Declarations) -> None:
        self._state, self._concerns, self._fleets = state, concerns, fleets
        self.rows = state.store.table(ROOMS)
        # fleet: {bucket: room keys}
        self.buckets: dict[str, dict[Bucket, set[str]]] = {}
        self._filed: dict[str, Bucket] = {}
        self._ports: dict[str, list[int]] = {}
        # By port: the rooms that have it.
        self.port_use = np.zeros(2**16, np.int32)
        # With the room's key; for a refresh also its state before, and whether its pod changed.
        self.on_refresh: Callable[[str, RoomState, bool], None] = lambda *_: None
        self.on_drop: Callable[[str], None] = lambda _: None
        # Told when a room is given up, and again when it is gone.
        self.on_end: Callable[[RoomRow], None] = lambda _: None
        self.on_proven: Callable[[RoomRow], None] = lambda _: None
        for key, room in self.rows.items():
            self._file(key, room, bucket_of(room))
            self._count_ports(key, self.port_numbers(room))

    def of_pod(self, pod: PodInfo) -> RoomRow | None:
        return self.rows.get(_key_of_pod(pod.fact)) if names.FLEET in pod.profile.labels else None

    def pod_of(self, room: RoomRow) -> PodInfo | None:
        return self._state.pods.get(room.uid)

    def timeouts(self, room: RoomRow) -> Timeouts:
        return timeouts_of(room, self._state.policy.rooms)

    def ports_of(self, room: RoomRow) -> list[Json]:
        pod = self.pod_of(room)
        if not (ports := pod.fact.get("playerPorts") if pod else None):
            chosen = (port for port in room.ports if port.get("policy") != SDK_POLICY)
            ports = [(port["name"], port["hostPort"] or port["containerPort"], port["protocol"]) for port in chosen]
        return [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in ports]

    def port_numbers(self, room: RoomRow) -> list[int]:
        of_sdk = (port["hostPort"] for port in room.ports if port.get("policy") == SDK_POLICY)
        return [*(port["port"] for port in self.ports_of(room)), *of_sdk]

    def _file(self, key: str, room: RoomRow, bucket: Bucket) -> None:
        self._filed[key] = bucket
        self.buckets.setdefault(fleet_key(room), {}).setdefault(bucket, set()).add(key)

    def _count_ports(self, key: str, ports: list[int]) -> None:
        for port in self._ports.pop(key, ()):
            self.port_use[port] -= 1
        for port in ports:
            self.port_use[port] += 1
        if key in self.rows:
            self._ports[key] = ports

    def _unfile(self, key: str, room: RoomRow) -> None:
        if (bucket := self._filed.pop(key, None)) is None:
            return
        buckets = self.buckets[fleet_key(room)]
        buckets[bucket].remove(key)
        if not buckets[bucket]:
            del buckets[bucket]
        if not buckets:
            del self.buckets[fleet_key(room)]

    def get_or_add(self, namespace: str, fleet: str, name: str) -> tuple[str, RoomRow]:
        key = room_key(namespace, fleet, name)
        maturity: RoomMaturity = "new" if self._state.logic.tends_fleets else "proven"
        room = self.rows.get(key)
        return key, room or self.rows.put(key, RoomRow(namespace, fleet, name, self._state.now, maturity=maturity))

    def drop(self, key: str) -> None:
        if room := self.rows.drop(key):
            self._unfile(key, room)
            self._count_ports(key, [])
            self._state.timers.cancel(ROOM, key)
            self._state.schedule_now(FLEET, fleet_key(room))
            self.on_drop(key)
            self.on_end(room)

    def refresh(self, key: str, pod_changed: bool = False) -> None:
        """Call after any change to the room."""
        state, room = self._state, self.rows[key]
        pod = self.pod_of(room)
        if state.logic.tends_fleets:
            room.settings = self._settings(room)
            self._follow_pod(room, pod)
        if room.request and (room.report in ("occupied", *ENDED) or state.now >= room.held_until_at):
            room.request = ""
        if room.report in ("occupied", "reserved") or (pod and "ready" in pod.fact and room.report == "ready"):
            room.was_ready, room.unready_at = True, None
        elif room.pulling_at is not None:
            room.unready_at = None
        elif room.unready_at is None and pod and "started" in pod.fact:
            room.unready_at = state.now
        before, room.state = room.state, self._classify(room, pod)
        matures_at = self._mature(room) if state.logic.tends_fleets and room.maturity != "proven" else None
        if pod_changed or before == "stray":
            self._count_ports(key, self.port_numbers(room))
        if (bucket := bucket_of(room)) != self._filed.get(key) or pod_changed:
            self._unfile(key, room)
            self._file(key, room, bucket)
            state.schedule_now(FLEET, fleet_key(room))
        if before != room.state and pod and pod.home:
            self._protection_changed(pod, before, room)
        self.rows.touch(key)
        self.on_refresh(key, before, pod_changed)
        if room.state in GOING and before not in GOING:
            self.on_end(room)
        self._set_timer(key, room, pod, matures_at)

    def set_timer(self, key: str) -> None:
        """In place of `refresh`, if only `shielded` has changed since the last."""
        state, room, matures_at = self._state, self.rows[key], None
        if state.logic.tends_fleets and (fleet := self._fleets.rows.get(fleet_key(room))):
            _, matures_at = maturity_of(room, fleet.declared, state.now)
        self._set_timer(key, room, self.pod_of(room), matures_at)

    def _set_timer(self, key: str, room: RoomRow, pod: PodInfo | None, matures_at: int | None) -> None:
        due = self._review_times(room, pod)
        if matures_at is not None:
            due.append(matures_at)
        if due:
            self._state.timers.no_later_than(ROOM, key, max(min(due), self._state.now))

    def _mature(self, room: RoomRow) -> int | None:
        """Returns when its maturity next changes."""
        state, fleet = self._state, self._fleets.rows.get(fleet_key(room))
        room.has_had_match |= room.state == "busy"
        if room.state not in ("ready", "busy"):
            room.serving_since_at = None
        elif room.serving_since_at is None:
            room.serving_since_at = state.now
        if fleet is None:
            return None
        room.maturity, changes_at = maturity_of(room, fleet.declared, state.now)
        if room.maturity == "proven":
            self.on_proven(room)
        return changes_at

    def _settings(self, room: RoomRow) -> Json | None:
        """An old room keeps its own, so that a new version's shorter time-out does not end it."""
        fleet = self._fleets.rows.get(fleet_key(room))
        # A fleet that we know only by its deletion has no template.
        if fleet is None or not fleet.declared["template"]:
            return room.settings
        if room.version != fleet.declared["version"]:
            return room.settings or settings_of(fleet.declared, _ASSUMED_SETTINGS)
        if room.settings is None or not room.revision:
            return settings_of(fleet.declared)
        # Its pod stays as we made it.
        timeouts = fleet.declared.get("timeouts", {})
        if not timeouts and room.settings.get("timeouts") == {}:
            return room.settings
        return room.settings | {"timeouts": timeouts}

    def _follow_pod(self, room: RoomRow, pod: PodInfo | None) -> None:
        state = self._state
        if room.watched_since is None:
            room.watched_since = state.cluster.time
        if not is_pulling(room, pod):
            room.pulling_at = None
        elif room.pulling_at is None:
            room.pulling_at = state.now
        if pod and pod.node:
            node = state.nodes.get(pod.node)
            # Rooms are told of a drain when their node is deleted, too.
            room.node_standing = "unreachable" if node is None and room.drain else node_standing(node)
            if room.node_standing == "fine" or (room.arrival_standing is None and room.revision):
                room.arrival_standing = room.node_standing

    def fleet_declared(self, key: str) -> None:
        rooms = self.buckets.get(key, {}).values() if self._state.logic.tends_fleets else ()
        for each in sorted(each for keys in rooms for each in keys):
            room = self.rows[each]
            is_maturing = room.serving_since_at is not None and room.maturity != "proven"
            if is_maturing or room.settings != self._settings(room):
                self.refresh(each)

    @override
    def node_changed(self, name: str, before: NodeFact | None) -> None:
        state = self._state
        if not state.logic.tends_fleets or node_standing(before) == node_standing(state.nodes.get(name)):
            return
        assumed = (pod for pod in state.pods.off_node.values() if pod.charged_node == name)
        for key in sorted(_key_of_pod(pod.fact) for pod in (*state.pods.on(name), *assumed) if self.of_pod(pod)):
            if node_standing(before) == "fine":
                # Also one whose bind is not yet seen: it was placed before the change.
                self.rows[key].arrival_standing = "fine"
            self.refresh(key)

    def _protection_changed(self, pod: PodInfo, before: RoomState, room: RoomRow) -> None:
        if before in _PROTECTED or room.state in _PROTECTED:
            self._state.revise()
            # It may have become a possible victim.
            self._state.queue.space_freed(pod.home)
            if room.drain:
                self._concerns.tell(Listener.drain_blockers_changed, pod.home)

    def _classify(self, room: RoomRow, pod: PodInfo | None) -> RoomState:
        if room.deleted or (pod and pod.terminating):
            return "deleting"
        if pod is None and room.created_at is None:
            return "stray"
        if (pod and pod.finished) or room.report in ENDED or server_exit(room, pod):
            return "failed"
        if room.request or room.claimed or room.report == "occupied":
            return "busy"
        if (limits := self._limits(room, pod)) and self._state.now >= min(limits):
            return "failed"
        if room.report == "reserved":
            return "busy"
        if pod and "ready" in pod.fact and room.report == "ready":
            return "starting" if room.node_standing == "unreachable" else "ready"
        return (
            "unknown" if pod and "started" in pod.fact and room.created_at is None and not room.report else "starting"
        )

    def _limits(self, room: RoomRow, pod: PodInfo | None) -> list[int]:
        """When an idle room is given up on."""
        timeouts = self.timeouts(room)
        limits = [room.heard_at + span(timeouts.silence_seconds)] if room.report and pod else []
        if room.pulling_at is not None:
            limits.append(room.pulling_at + span(timeouts.pull_seconds))
        return limits if room.unready_at is None else [*limits, room.unready_at + span(timeouts.startup_seconds)]

    def _review_times(self, room: RoomRow, pod: PodInfo | None) -> list[int]:
        due = []
        if pod and room.state != "deleting" and room.shielded != (room.state == "busy"):
            due.append(0)
        if room.state == "stray":
            due.append(self.forgotten_at(room))
        if room.state == "busy" and room.report == "occupied" and not room.warned:
            due.append(room.heard_at + span(self.timeouts(room).silence_seconds))
        if room.request:
            due.append(room.held_until_at)
        is_reserved = room.state == "busy" and room.report == "reserved" and not (room.request or room.claimed)
        if room.state in ("starting", "unknown", "ready") or is_reserved:
            due += self._limits(room, pod)
        if self.awaits_command(room):
            due.append(self.overdue_at(room))
        return due

    def forgotten_at(self, room: RoomRow) -> int:
        """When a report whose pod never came is dropped."""
        patience = span(self.timeouts(room).silence_seconds)
        return room.heard_at + (max(patience, _LONGEST_MATCH) if room.report == "occupied" else patience)

    def overdue_at(self, room: RoomRow) -> int:
        """When the command that it awaits is repeated, or the room forgotten."""
        commands = self._state.policy.commands
        # If its pod came after we forgot, it could get a match, and then the deletion.
        is_unseen = room.deleted and not room.uid and self._state.logic.outwaits_room_deletion
        return room.commanded_at + span(max(commands.repeat_seconds, commands.expiry_seconds if is_unseen else 0))

    def awaits_command(self, room: RoomRow) -> bool:
        """We have not seen the effect of its `room.create` or `room.delete`."""
        pod = self.pod_of(room)
        if room.deleted:
            return not (pod and pod.terminating)
        return pod is None and room.state in ("starting", "busy")

    @override
    @skips_plain_pods()
    def pod_changed(self, pod: PodInfo, before: PodFact | None) -> None:
        fleet = pod.profile.labels.get(names.FLEET)
        if self.rows and (old_key := _key_of_pod(before)) and old_key != _key_of_pod(pod.fact):
            self.drop(old_key)
        if fleet:
            key, room = self.get_or_add(pod.fact["namespace"], fleet, pod.fact["name"])
            if before is None and pod.profile.labels.get(names.BUSY) == "true":
                # We shielded it in a history that is lost. It has a match until it says otherwise.
                room.shielded = True
                room.report = room.report or ("" if room.request else "occupied")
            room.uid, room.version = pod.uid, pod.profile.labels.get(names.FLEET_VERSION, "")
            room.is_refused = False
            self.refresh(key, pod_changed=True)

    @override
    @skips_plain_pods()
    def pod_ended(self, pod: PodInfo) -> None:
        if names.FLEET in pod.profile.labels:
            self.drop(_key_of_pod(pod.fact))

    @override
    def policy_changed(self) -> None:
        for key in sorted(self.rows):
            self.refresh(key)

    @override
    def start_over(self) -> None:
        now = self._state.now
        for key, room in sorted(self.rows.items()):
            # Rooms did not report to us meanwhile, and a shield that we noted may never have been sent.
            room.heard_at, room.unready_at, room.shielded = now, None, room.shielded and room.state != "busy"
            room.pulling_at = None
            self.refresh(key)

    def room_reported(self, data: Json) -> None:
        key, room = self.get_or_add(data["namespace"], data["fleet"], data["room"])
        room.heard_at, room.warned = self._state.now, False
        sequence = data.get("sequence")
        if sequence is None or room.sequence is None or sequence >= room.sequence:
            room.report = data["status"]
            room.sequence = room.sequence if sequence is None else sequence
        self.refresh(key)

    def room_released(self, data: Json) -> None:
        key = room_key(data["namespace"], data["fleet"], data["room"])
        if room := self.rows.get(key):
            room.report = RELEASED
            self.refresh(key)

    def room_refused(self, data: Json) -> None:
        key = room_key(data["namespace"], data["fleet"], data["room"])
        if (room := self.rows.get(key)) and room.state == "starting" and not (room.uid or room.is_refused):
            room.is_refused = True
            self.rows.touch(key)
            self._state.schedule_now(FLEET, fleet_key(room))

    def hold(self, key: str, request: str) -> None:
        state, room = self._state, self.rows[key]
        room.request, room.held_until_at = request, state.now + span(self.timeouts(room).hold_seconds)
        self.refresh(key)

    @override
    def drain_changed(self, pod: PodInfo, stage: DrainStage) -> None:
        room = self.of_pod(pod)
        if room and room.drain != stage:
            room.drain = stage
            self.refresh(_key_of_pod(pod.fact))

    @override
    def pod_preempted(self, pod: PodInfo) -> None:
        """A preempted room must not be allocated in the moment before it goes."""
        room = self.of_pod(pod)
        if room and not room.deleted:
            room.deleted, room.commanded_at = "idle", self._state.now
            self.refresh(_key_of_pod(pod.fact))

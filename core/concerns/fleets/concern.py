"""How fleets and their rooms take part in the model."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from typing_extensions import override

from deadreckon.core.concerns.fleets.allocation import Allocator
from deadreckon.core.concerns.fleets.contents import Contents
from deadreckon.core.concerns.fleets.contents_explanation import explain_answers, explain_contents
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.explanation import FleetExplainer
from deadreckon.core.concerns.fleets.fallback import Fallback
from deadreckon.core.concerns.fleets.forwarding import Forwarding
from deadreckon.core.concerns.fleets.maestro_calls import MaestroCalls
from deadreckon.core.concerns.fleets.pending import PendingAllocations
from deadreckon.core.concerns.fleets.port_clashes import PortClashes
from deadreckon.core.concerns.fleets.rollout import Rollout
from deadreckon.core.concerns.fleets.room_index import RoomIndex
from deadreckon.core.concerns.fleets.room_status import RoomStatuses
from deadreckon.core.concerns.fleets.rooms import Rooms, fleet_key
from deadreckon.core.concerns.fleets.seats import SeatCounts
from deadreckon.core.concerns.fleets.status import Statuses
from deadreckon.core.concerns.fleets.tally import LIVING
from deadreckon.core.concerns.fleets.timers import (
    FLEET,
    FLEET_STATUS,
    PORT_CHECK,
    ROOM,
    ROOM_HOLD,
    ROOM_OFFERS,
    ROOM_STATUS,
    UNKNOWN_FLEET,
)
from deadreckon.core.concerns.fleets.unknown_fleets import UnknownFleets
from deadreckon.core.explain.answer import Answer, Subject
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Concern, Context, Gauge
from deadreckon.core.kernel.plain_pods import skips_plain_pods
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.kernel.timers import Timer
from deadreckon.schemas.base import Json
from deadreckon.schemas.concerns.fleets import FLEETS

_BUSY = "a busy or unaccounted room"
_ALLOCATED = Reason("RoomAllocated", "{pod} is an allocated room", _BUSY)
_OCCUPIED = Reason("RoomOccupied", "{pod} is an occupied room", _BUSY)
_UNREPORTED = Reason("RoomUnreported", "{pod} is a room that has not reported yet", _BUSY)
_UNKNOWN_FLEET = Reason("UnknownFleet", "{pod} is a room of an unknown fleet", _BUSY, is_lasting=True)


class Fleets(Concern):
    schemas = FLEETS
    gauges = (
        Gauge("rooms", "rooms", "Game rooms."),
        Gauge("rooms_ready", "rooms_ready", "Rooms that can be allocated."),
        Gauge("rooms_occupied", "rooms_occupied", "Rooms that are occupied or allocated."),
    )

    def __init__(self, context: Context) -> None:
        self._state = state = context.state
        self.declarations = declarations = Declarations(state)
        self.rooms = rooms = Rooms(state, context.concerns, declarations)
        self.statuses = Statuses(state, declarations, rooms)
        self.contents = contents = Contents(state, declarations, rooms)
        self.room_statuses = RoomStatuses(state, rooms, contents)
        self._pending = pending = PendingAllocations(state, rooms, contents, self.room_statuses.server_is_behind)
        self._unknown_fleets = UnknownFleets(state, declarations, rooms)
        self._forwarding = forwarding = Forwarding(state, declarations, rooms, self.room_statuses)
        self._maestro = MaestroCalls(declarations, rooms, contents, pending, forwarding, self._unknown_fleets)
        declarations.seats_of = SeatCounts(state, declarations, rooms, contents).of
        index = RoomIndex(state, rooms, contents)
        self._allocator = Allocator(state, declarations, rooms, contents, pending, index, self.room_statuses)
        self._fallback = Fallback(state, declarations, rooms)
        self._rollout = Rollout(state, declarations, rooms, self._fallback)
        self._clashes = PortClashes(state, declarations, rooms, self._rollout.ports, self._rollout.remake)
        self._explainer = FleetExplainer(state, declarations, rooms, self.statuses)
        self.listeners = (
            declarations,
            rooms,
            forwarding,
            index,
            self.room_statuses,
            self._allocator,
            self._rollout.ports,
        )

    @override
    def event_handlers(self) -> Mapping[str, Callable[[Json], None]]:
        return {
            "fleet.declared": self._declared,
            "fleet.refused": self.declarations.refused,
            "fleet.deleted": self.declarations.deleted,
            "room.reported": self._maestro.reported,
            "room.announced": self._maestro.announced,
            "room.requested": self._allocator.requested,
            "room.asked": self.room_statuses.asked,
            "room.refused": self.rooms.room_refused,
            "room.released": self.rooms.room_released,
        }

    def _declared(self, data: Json) -> None:
        key = f"{data['namespace']}/{data['name']}"
        self._fallback.declare(key, data)
        self.rooms.fleet_declared(key)

    @override
    def timer_handlers(self) -> Mapping[Timer, Callable[[str], None]]:
        return {
            ROOM: self._rollout.review_room,
            FLEET: self._rollout.reconcile,
            FLEET_STATUS: self.statuses.publish,
            PORT_CHECK: self._clashes.check,
            ROOM_HOLD: self._pending.lapse,
            ROOM_STATUS: self.room_statuses.publish,
            ROOM_OFFERS: self._forwarding.send_offers,
            UNKNOWN_FLEET: self._unknown_fleets.warn,
        }

    @override
    @skips_plain_pods()
    def eviction_blocker(self, pod: PodInfo) -> Reason | None:
        if (room := self.rooms.of_pod(pod)) is None:
            return None
        # Also one whose match began as we deleted it: that deletion may yet expire.
        if room.state == "busy" or room.report == "occupied":
            return (_ALLOCATED if room.request else _OCCUPIED).about(pod=pod.full_name)
        return _UNREPORTED.about(pod=pod.full_name) if room.state == "unknown" else None

    @override
    def move_blocker(self, pod: PodInfo) -> Reason | None:
        if (room := self.rooms.of_pod(pod)) and fleet_key(room) not in self.declarations.rows:
            return _UNKNOWN_FLEET.about(pod=pod.full_name)
        return None

    @override
    def manages(self, pod: PodInfo) -> bool:
        return self.rooms.of_pod(pod) is not None

    @override
    def read_gauges(self) -> Mapping[str, int]:
        rooms = Counter[str]()
        for buckets in self.rooms.buckets.values():
            for bucket, keys in buckets.items():
                rooms[bucket.state] += len(keys)
        living = sum(rooms[each] for each in LIVING)
        return {"rooms": living, "rooms_ready": rooms["ready"], "rooms_occupied": rooms["busy"]}

    @override
    def summarize(self, summary: Json) -> None:
        summary["fleets"] = {key: self.statuses.with_versions(key) for key in sorted(self.declarations.rows)}

    @override
    def subjects(self) -> Mapping[str, Iterable[str]]:
        rooms = (f"{room.namespace}/{room.name}" for room in self.rooms.rows.values())
        crashed = (
            f"{each.namespace}/{crash.room}" for each in self.declarations.rows.values() for crash in each.crashes
        )
        # Requests are too many, and too short-lived, to search among.
        return {"fleet": self.declarations.rows, "room": dict.fromkeys((*rooms, *crashed)), "request": ()}

    @override
    def explain(self, answer: Answer, subject: Subject) -> PodInfo | None:
        if subject.kind == "fleet" and subject.full_name in self.declarations.rows:
            self._explainer.fleet(answer, subject.full_name)
        if subject.kind == "request" and (answers := self._allocator.answers_to(subject.namespace, subject.name)):
            explain_answers(answer, subject.namespace, answers)
        for key, room in self.rooms.rows.items() if subject.kind == "room" else ():
            if (room.namespace, room.name) == subject[1:]:
                self._explainer.room(answer, room)
                explain_contents(answer, self.contents, key, self._state.now)
                return self.rooms.pod_of(room)
        if subject.kind == "room":
            self._explainer.crashed_room(answer, subject.namespace, subject.name)
        return None

"""Game servers in the room pods, and a matchmaker that asks for rooms and sends players to them."""

from collections.abc import Callable
from dataclasses import dataclass

from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.concerns.fleets import RoomAllocate, RoomAnswer
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.kubelets import Kubelets
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World


@dataclass
class Room:
    pod: Json
    # The request whose players are in it, or on their way.
    match: str = ""
    hung: bool = False


class Games:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world = world
        self._kubelets = kubelets
        self.ping_seconds = 25.0
        self.match_seconds = (3.0, 60.0)
        # The matchmaker asks twice with one key, and waits this long each time.
        self.patience_seconds = 6.0
        # By the pod's UID, while its server runs.
        self.rooms: dict[str, Room] = {}
        self.waiting: set[str] = set()
        # Told of a room and a request, just before that request's players go to it.
        self.observers: list[Callable[[Room, str], None]] = []
        self._sequence = 0
        self._requests = 0
        world.store.observe("Pod", self._on_pod)

    def request(self, fleet: str) -> None:
        self._requests += 1
        request = f"match-{self._requests}"
        self.waiting.add(request)
        self._ask(fleet, request)
        self._world.later(self.patience_seconds, self._ask, fleet, request)
        self._world.later(2 * self.patience_seconds, self.waiting.discard, request)

    def hear(self, answer: RoomAnswer) -> None:
        """Takes every published answer, repeats included."""
        request = answer.request
        if request not in self.waiting:
            return
        self.waiting.remove(request)
        if not isinstance(answer, RoomAllocate):
            return
        pod = self._world.store.get("Pod", (answer.namespace, answer.room))
        # The players find nobody there when the room has crashed or hung since its last report.
        if pod and (room := self.rooms.get(reading.uid(pod))) and not room.hung:
            for observer in self.observers:
                observer(room, request)
            room.match = request
            self._world.tally["matches"] += 1
            self._world.soon(self._report, room)
            self._world.later(self._world.lag + self._world.random.uniform(*self.match_seconds), self._end_match, room)

    def _ask(self, fleet: str, request: str) -> None:
        if request in self.waiting:
            expires = format_time(self._world.now() + int(self.patience_seconds * SECOND))
            self._world.report(
                "room.requested", namespace=manifests.NAMESPACE, fleet=fleet, request=request, expires=expires
            )

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        if names.FLEET not in reading.labels(pod):
            return
        if change.deleted or not reading.active(pod):
            self.rooms.pop(reading.uid(pod), None)
        elif reading.phase(pod) == "Running" and reading.uid(pod) not in self.rooms:
            room = self.rooms[reading.uid(pod)] = Room(pod)
            self._world.soon(self._ping, room)

    def _ping(self, room: Room) -> None:
        if not room.match and self._world.chance(self._world.mishaps / 2):
            room.hung = True
        if self._report(room):
            self._world.later(self.ping_seconds, self._ping, room)

    def _report(self, room: Room) -> bool:
        if room.hung or reading.uid(room.pod) not in self.rooms:
            return False
        self._sequence += 1
        self._world.report(
            "room.reported",
            namespace=manifests.NAMESPACE,
            fleet=reading.labels(room.pod)[names.FLEET],
            room=reading.name(room.pod),
            status="occupied" if room.match else "ready",
            sequence=self._sequence,
        )
        return True

    def _end_match(self, room: Room) -> None:
        room.match = ""
        # Some servers exit after a match, and some take another.
        if self._world.chance(0.3):
            self._kubelets.finish(room.pod, "Succeeded")
        else:
            self._report(room)

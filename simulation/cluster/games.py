"""Game servers in the room pods, and a matchmaker that asks for rooms and sends players to them."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from zlib import crc32

from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json, format_time
from deadreckon.schemas.fleet_commands import RoomAllocate, RoomAnswer
from deadreckon.simulation.cluster import manifests, reading
from deadreckon.simulation.cluster.kubelets import Kubelets
from deadreckon.simulation.cluster.store import Change
from deadreckon.simulation.cluster.world import World

SEATS = 4
_MAPS = ("dust", "snow")


def map_of(room: str) -> str:
    """The label that a room's server reports."""
    return _MAPS[crc32(room.encode()) % len(_MAPS)]


def matches_on(wanted_map: str | None) -> Json:
    """A backfill's selectors."""
    return {"selectors": [{"state": "occupied", **({"matchLabels": {"map": wanted_map}} if wanted_map else {})}]}


@dataclass
class Room:
    pod: Json
    # The request whose players are in it, or on their way.
    match: str = ""
    hung: bool = False
    # Who have come by backfill.
    players: int = 0
    # The last allocation that it has heard of. None for a server that does not say.
    seen: int | None = None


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
        # Told of a room and a request, just after that request's players have joined its match.
        self.seat_observers: list[Callable[[Room, str], None]] = []
        # Its own, so that backfill leaves the rest of a seed's cluster as it is. None where the logic lacks backfill.
        self.backfill: Random | None = None
        # The share of servers that say which allocation they have heard of.
        self.sends_seen = 0.5
        # By request, the map that it selects.
        self.wanted_maps: dict[str, str] = {}
        self._sequence = 0
        self._requests = 0
        world.store.observe("Pod", self._on_pod)

    def request(self, fleet: str) -> None:
        self._request(fleet, "match", {})

    def _request_seats(self, fleet: str, seats: int) -> None:
        """Its selector asks for no space, so only the addition itself keeps it out of a full match."""
        wanted = _MAPS[self._requests // 3 % len(_MAPS)] if self._requests % 3 == 0 else ""
        request = self._request(fleet, "seats", matches_on(wanted) | {"counters": {"players": {"add": seats}}})
        if wanted:
            self.wanted_maps[request] = wanted

    def _request(self, fleet: str, kind: str, criteria: Json) -> str:
        self._requests += 1
        request = f"{kind}-{self._requests}"
        self.waiting.add(request)
        self._ask(fleet, request, criteria)
        self._world.later(self.patience_seconds, self._ask, fleet, request, criteria)
        self._world.later(2 * self.patience_seconds, self.waiting.discard, request)
        return request

    def hear(self, answer: RoomAnswer) -> None:
        """Takes every published answer, repeats included."""
        is_awaited = answer.request in self.waiting
        self.waiting.discard(answer.request)
        if not isinstance(answer, RoomAllocate):
            return
        pod = self._world.store.get("Pod", (answer.namespace, answer.room))
        # The players find nobody there when the room has crashed or hung since its last report.
        if not pod or not (room := self.rooms.get(reading.uid(pod))) or room.hung:
            return
        if room.seen is not None and answer.number and answer.number > room.seen:
            room.seen = answer.number
            self._world.soon(self._report, room)
        if is_awaited and answer.backfill:
            self._send_to_match(room, answer)
        elif is_awaited:
            self._begin_match(room, answer)

    def _begin_match(self, room: Room, answer: RoomAllocate) -> None:
        for observer in self.observers:
            observer(room, answer.request)
        room.match = answer.request
        self._world.tally["matches"] += 1
        self._world.soon(self._report, room)
        self._world.later(self._world.lag + self._world.random.uniform(*self.match_seconds), self._end_match, room)
        if random := self.backfill:
            rush = random.uniform(0, self.match_seconds[0])
            for _ in range(random.randint(0, SEATS)):
                self._world.later(
                    rush + random.uniform(0, 0.5), self._request_seats, answer.fleet, random.randint(1, 3)
                )

    def _send_to_match(self, room: Room, answer: RoomAllocate) -> None:
        assert self.backfill
        seats = answer.changes.counters["players"].add if answer.changes and answer.changes.counters else 0
        if room.seen is None:
            self._world.later(self.backfill.uniform(0, self._world.lag), self._join, room, answer.request, seats)
        else:
            self._join(room, answer.request, seats)

    def _join(self, room: Room, request: str, seats: int) -> None:
        assert self.backfill
        if room.match:
            room.players += seats
            self._world.tally["backfills"] += 1
            for observer in self.seat_observers:
                observer(room, request)
            self._world.later(self.backfill.uniform(0, self._world.lag), self._report, room)
            self._world.later(self.backfill.uniform(*self.match_seconds), self._leave, room, room.match)

    def _leave(self, room: Room, match: str) -> None:
        if room.match == match and room.players:
            room.players -= 1
            self._report(room)

    def _ask(self, fleet: str, request: str, criteria: Json) -> None:
        if request in self.waiting:
            expires = format_time(self._world.now() + int(self.patience_seconds * SECOND))
            self._world.report(
                "room.requested",
                namespace=manifests.NAMESPACE,
                fleet=fleet,
                request=request,
                expires=expires,
                **criteria,
            )

    def _on_pod(self, change: Change) -> None:
        pod = change.new
        if names.FLEET not in reading.labels(pod):
            return
        if change.deleted or not reading.active(pod):
            self.rooms.pop(reading.uid(pod), None)
        elif reading.phase(pod) == "Running" and reading.uid(pod) not in self.rooms:
            room = self.rooms[reading.uid(pod)] = Room(pod)
            room.seen = 0 if self.backfill and self.backfill.random() < self.sends_seen else None
            self._world.soon(self._ping, room)

    def _ping(self, room: Room) -> None:
        if not room.match and self._world.chance(self._world.mishaps / 2):
            # One that sends `seen` would, once allocated, wait for an operator.
            room.hung = room.seen is None
        if self._report(room):
            self._world.later(self.ping_seconds, self._ping, room)

    def _report(self, room: Room) -> bool:
        if room.hung or reading.uid(room.pod) not in self.rooms:
            return False
        self._sequence += 1
        players: Json = {"counters": {"players": {"count": room.players, "capacity": SEATS}}, "seen": room.seen}
        players["labels"] = {"map": map_of(reading.name(room.pod))}
        self._world.report(
            "room.reported",
            namespace=manifests.NAMESPACE,
            fleet=reading.labels(room.pod)[names.FLEET],
            room=reading.name(room.pod),
            status="occupied" if room.match else "ready",
            sequence=self._sequence,
            **(players if self.backfill else {}),
        )
        return True

    def _end_match(self, room: Room) -> None:
        room.match, room.players = "", 0
        # Some servers exit after a match, and some take another.
        if self._world.chance(0.3):
            self._kubelets.finish(room.pod, "Succeeded")
        else:
            self._report(room)

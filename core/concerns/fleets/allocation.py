"""Gives each request one ready room, and the same answer when it comes again."""

import heapq

import orjson
from typing_extensions import override

from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.rooms import Rooms, room_key
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.rows import Recent
from deadreckon.core.kernel.state import STALE, State
from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.concerns.fleets import ANSWERS, RoomAllocate, RoomUnavailable

MOST_ANSWERS = 50_000


class Allocator(Listener):
    def __init__(self, state: State, fleets: Declarations, rooms: Rooms) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        # request: the answer's own fields, as JSON, which takes a fraction of a dict's memory
        self._answers = Recent(state.store, ANSWERS, MOST_ANSWERS)
        # Answered once the whole entry is applied, so that a report later in it still counts.
        self._requests: list[Json] = []

    def requested(self, data: Json) -> None:
        self._requests.append(data)

    @override
    def events_applied(self) -> None:
        if not self._requests:
            return
        requests, self._requests = self._requests, []
        # Rooms report to us and not through the watcher, so matches can go on while the model is stale.
        not_acting = self._state.not_acting_reason()
        acting = (not_acting is None or not_acting.code == STALE.code) and not self._state.cluster.shadow
        offers: dict[str, list[str]] = {}
        for request in requests:
            asked = {field: request[field] for field in ("namespace", "fleet", "request")}
            key, fleet = _answer_key(request), f"{request['namespace']}/{request['fleet']}"
            if earlier := self._earlier_answer(request, acting):
                answer = earlier
            elif not acting:
                answer = {"code": "NotActing"}
            elif "expires" in request and parse_time(request["expires"]) < self._state.cluster.time:
                answer = {"code": "Expired"}
            else:
                if fleet not in offers:
                    offers[fleet] = self._best_rooms(fleet, len(requests))
                answer = self._decide(fleet, offers[fleet], request["request"])
                self._remember(key, answer)
            if "room" in answer:
                self._state.emit(RoomAllocate, **asked, **answer, reason="ready")
            else:
                self._state.emit(RoomUnavailable, **asked, code=answer["code"], reason=answer["code"])

    def _earlier_answer(self, request: Json, acting: bool) -> Json | None:
        if (key := _answer_key(request)) not in self._answers:
            return None
        answer: Json = orjson.loads(self._answers[key])
        if answer.get("host") != "" or not self._state.logic.readdresses_allocations:
            return answer
        # It outlived lost history. Its address is known once the lists are in, unless the room is gone by then.
        room = self._rooms.rows.get(found := room_key(request["namespace"], request["fleet"], answer["room"]))
        if not (acting and room and self._rooms.pod_of(room)):
            return None
        self._remember(key, answer := self._address(found))
        return answer

    def _remember(self, key: str, answer: Json) -> None:
        self._answers.add(key, orjson.dumps(answer).decode())

    def _best_rooms(self, key: str, most: int) -> list[str]:
        """The best last: the current version before old ones, then by name."""
        fleet = self._fleets.rows.get(key)
        if fleet is None or fleet.deleted:
            return []
        found = [
            (bucket.version != fleet.declared["version"], room)
            for bucket, rooms in self._rooms.buckets.get(key, {}).items()
            if bucket.state == "ready" and not bucket.drain
            for room in heapq.nsmallest(most, rooms)
        ]
        return [room for _, room in sorted(found, reverse=True)]

    def _decide(self, key: str, offers: list[str], request: str) -> Json:
        if not offers:
            fleet = self._fleets.rows.get(key)
            return {"code": "NoReadyRoom" if fleet and not fleet.deleted else "NoSuchFleet"}
        self._rooms.hold(offers[-1], request)
        return self._address(offers.pop())

    def _address(self, key: str) -> Json:
        room = self._rooms.rows[key]
        pod = self._rooms.pod_of(room)
        node = self._state.nodes.get(pod.node) if pod else None
        host = (node and node["address"]) or (pod.node if pod else "")
        return {"room": room.name, "host": host, "ports": self._rooms.ports_of(room)}

    @override
    def barrier_reached(self, data: Json) -> None:
        """These answers were published before history was lost, and they stand."""
        for allocation in data["allocations"]:
            # After lost history its pod is yet to be listed.
            key, _ = self._rooms.get_or_add(allocation["namespace"], allocation["fleet"], allocation["room"])
            self._rooms.hold(key, allocation["request"])
            unknown = {"host": ""} if self._state.logic.readdresses_allocations else {}
            self._remember(_answer_key(allocation), self._address(key) | unknown)


def _answer_key(request: Json) -> str:
    return f"{request['namespace']}/{request['fleet']}/{request['request']}"

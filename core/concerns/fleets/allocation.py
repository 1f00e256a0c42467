"""Gives each request one room, and the same answer when it comes again."""

import heapq

import orjson
from typing_extensions import override

from deadreckon.core.concerns.fleets.contents import CHANGES, Contents, key_of
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.pending import PendingAllocations
from deadreckon.core.concerns.fleets.room_index import RoomIndex
from deadreckon.core.concerns.fleets.room_status import RoomStatuses
from deadreckon.core.concerns.fleets.rooms import Rooms, room_key
from deadreckon.core.concerns.fleets.selection import Selection
from deadreckon.core.kernel.concern import Listener
from deadreckon.core.kernel.rows import Recent, canonical_copy
from deadreckon.core.kernel.state import STALE, State
from deadreckon.schemas.base import Json, parse_time
from deadreckon.schemas.fleet_commands import RoomAllocate, RoomUnavailable
from deadreckon.schemas.fleet_rows import ANSWERS
from deadreckon.schemas.room_contents import ANY_FLEET

MOST_ANSWERS = 50_000
# A longer answer is kept without its changes and the room's contents. Its repeat has the contents as they are then.
LONGEST_KEPT_ANSWER = 2048
_ESSENTIAL = ("fleet", "room", "node", "host", "ports", "number", "backfill")


class Allocator(Listener):
    def __init__(
        self,
        state: State,
        fleets: Declarations,
        rooms: Rooms,
        contents: Contents,
        pending: PendingAllocations,
        index: RoomIndex,
        statuses: RoomStatuses,
    ) -> None:
        self._state = state
        self._fleets = fleets
        self._rooms = rooms
        self._contents = contents
        self._pending = pending
        self._index = index
        self._statuses = statuses
        self._selection = Selection(state, fleets, contents, index)
        # request: the answer's own fields, as JSON, which takes a fraction of a dict's memory
        self._answers = Recent(state.store, ANSWERS, MOST_ANSWERS)
        # Answered once the whole entry is applied, so that a report later in it still counts.
        self._requests: list[Json] = []

    def requested(self, data: Json) -> None:
        self._requests.append(data)

    @override
    def events_applied(self) -> None:
        if self._state.cluster.live and self._state.logic.matches_rooms:
            # A little in each step, so that no request waits for all of it.
            self._index.current()
        if self._requests:
            self._answer_requests()
        self._statuses.send_urgent()

    def _answer_requests(self) -> None:
        requests, self._requests = self._requests, []
        # Rooms report to us and not through the watcher, so matches can go on while the model is stale.
        not_acting = self._state.not_acting_reason()
        acting = (not_acting is None or not_acting.code == STALE.code) and not self._state.cluster.shadow
        offers: dict[str, list[str]] = {}
        for request in requests:
            if earlier := self._earlier_answer(request, acting):
                answer = earlier
            elif not acting:
                answer = {"code": "NotActing"}
            elif "expires" in request and parse_time(request["expires"]) < self._state.cluster.time:
                answer = {"code": "Expired"}
            else:
                is_selective = self._state.logic.matches_rooms
                answer = self._decide(request) if is_selective else self._decide_by_name(request, offers, len(requests))
                self._remember(_answer_key(request), answer)
                self._fleets.count_answer(_as_counted(request, answer), answer.get("code", "Allocated"))
            fields = {
                "namespace": request["namespace"],
                "fleet": request["fleet"],
                "request": request["request"],
                **answer,
            }
            if fields["fleet"] != request["fleet"]:
                fields["requested_fleet"] = request["fleet"]
            if "room" in answer:
                self._state.emit(RoomAllocate, **fields, reason="occupied" if answer.get("backfill") else "ready")
            else:
                self._state.emit(RoomUnavailable, **fields, reason=answer["code"])

    def _earlier_answer(self, request: Json, acting: bool) -> Json | None:
        if (key := _answer_key(request)) not in self._answers:
            return None
        answer: Json = orjson.loads(self._answers[key])
        if "room" not in answer:
            return answer
        found = room_key(request["namespace"], answer.get("fleet") or request["fleet"], answer["room"])
        room = self._rooms.rows.get(found)
        if answer["host"] == "" and self._state.logic.readdresses_allocations:
            # It outlived lost history. Its address is known once the lists are in, unless the room is gone by then.
            if not (acting and room and self._rooms.pod_of(room)):
                return None
            self._remember(key, answer := answer | self._address(found))
        if room and "labels" not in answer and self._state.logic.matches_rooms:
            return answer | canonical_copy(self._contents.values(found).as_fields())
        return answer

    def answers_to(self, namespace: str, request: str) -> dict[str, Json]:
        """By the fleet that was asked."""
        asked = (
            (fleet, key)
            for key in self._answers
            if key.startswith(f"{namespace}/") and key.endswith(f"/{request}")
            for fleet in [key[len(namespace) + 1 : -len(request) - 1]]
        )
        return {fleet: orjson.loads(self._answers[key]) for fleet, key in sorted(asked) if fleet and "/" not in fleet}

    def _remember(self, key: str, answer: Json) -> None:
        encoded = orjson.dumps(answer)
        if len(encoded) > LONGEST_KEPT_ANSWER and "number" in answer:
            encoded = orjson.dumps({field: answer[field] for field in answer if field in _ESSENTIAL})
        self._answers.add(key, encoded.decode())

    def _decide(self, request: Json) -> Json:
        changes = {part: request[part] for part in CHANGES if request.get(part)}
        key = self._selection.choose(request, changes)
        if not isinstance(key, str):
            return key
        room = self._rooms.rows[key]
        backfill = {"backfill": True} if room.state == "busy" else {}
        number = self._pending.allocate(key, request["request"], changes)
        if self._contents.has_sdk(room):
            self._statuses.send_in_this_step(key, "allocated")
        contents = canonical_copy({"changes": changes, **self._contents.values(key).as_fields()})
        return {"fleet": room.fleet, **self._address(key), "number": number, **backfill, **contents}

    def _decide_by_name(self, request: Json, offers: dict[str, list[str]], most: int) -> Json:
        """As logics 1 to 4 do: the current version before old ones, then by name. `offers` has the best last."""
        key = f"{request['namespace']}/{request['fleet']}"
        fleet = self._fleets.rows.get(key)
        if fleet is None or fleet.deleted:
            return {"code": "NoSuchFleet"}
        if key not in offers:
            found = [
                (bucket.version != fleet.declared["version"], room)
                for bucket, rooms in self._rooms.buckets.get(key, {}).items()
                if bucket.state == "ready" and not bucket.drain
                for room in heapq.nsmallest(most, rooms)
            ]
            offers[key] = [room for _, room in sorted(found, reverse=True)]
        if not offers[key]:
            return {"code": "NoReadyRoom"}
        self._rooms.hold(offers[key][-1], request["request"])
        return self._address(offers[key].pop())

    def _address(self, key: str) -> Json:
        room = self._rooms.rows[key]
        place = self._statuses.place_of(room)
        if not self._state.logic.matches_rooms:
            del place["node"]
        return {"room": room.name, **place}

    @override
    def barrier_reached(self, data: Json) -> None:
        """These answers were published before history was lost, and they stand."""
        for allocation in data["allocations"]:
            # After lost history its pod is yet to be listed.
            self._rooms.get_or_add(allocation["namespace"], allocation["fleet"], allocation["room"])
            key, request = key_of(allocation), allocation
            known: Json = {"host": ""} if self._state.logic.readdresses_allocations else {}
            if self._state.logic.matches_rooms:
                self._pending.restore(allocation)
                known |= canonical_copy(
                    {
                        part: allocation[part]
                        for part in ("fleet", "number", "backfill", "changes")
                        if part in allocation
                    }
                )
                request = allocation | {"fleet": allocation.get("requestedFleet", allocation["fleet"])}
            else:
                self._rooms.hold(key, allocation["request"])
            self._remember(_answer_key(request), self._address(key) | known)


def _answer_key(request: Json) -> str:
    return f"{request['namespace']}/{request['fleet']}/{request['request']}"


def _as_counted(request: Json, answer: Json) -> Json:
    """A request to every fleet counts for the one that served it, or else the first that a selector names."""
    if request["fleet"] != ANY_FLEET:
        return request
    named = (each["fleet"] for each in (answer, *request.get("selectors", ())) if "fleet" in each)
    return request | {"fleet": next(named, ANY_FLEET)}

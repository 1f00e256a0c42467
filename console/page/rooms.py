"""What the page draws of fleets, and of their rooms' counters and lists."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from deadreckon.core.concerns.fleets.concern import Fleets
from deadreckon.core.concerns.fleets.tally import LIVING
from deadreckon.core.model import Model
from deadreckon.core.summary import fleet_summary
from deadreckon.history.travel.seen_rooms import living_rooms, seen_state
from deadreckon.history.travel.series import MOST_FLEETS
from deadreckon.schemas.base import Json

_ROOMS_LISTED = 5
_NAMES_LISTED = 6


class _Seats(NamedTuple):
    kind: str
    name: str
    used: int
    capacity: int


def fleets(model: Model, has_record: bool) -> Json:
    keys = sorted(model.concern(Fleets).declarations.rows)
    return {"total": len(keys), "items": [_fleet(model, key, has_record) for key in keys[:MOST_FLEETS]]}


def room_figures(model: Model) -> dict[str, int]:
    """The gauges of rooms, for a source of which no command was sent."""
    rooms = model.concern(Fleets).rooms
    states = Counter(seen_state(rooms, room) for room in rooms.rows.values())
    living = sum(states[each] for each in LIVING)
    return {"rooms": living, "rooms_ready": states["ready"], "rooms_occupied": states["busy"]}


def _fleet(model: Model, key: str, has_record: bool) -> Json:
    status, versions, states = fleet_summary(model, key), Counter[str](), Counter[str]()
    for (version, state), count in sorted(living_rooms(model, key, has_record).items()):
        versions[version] += count
        states[state] += count
    status |= {"living": versions, **_contents(model.concern(Fleets), key, has_record)}
    if not has_record:
        status |= {"ready": states["ready"], "occupied": states["busy"]}
        status |= {"replicas": versions.total(), "updated": versions[status["version"]]}
    return status


def _contents(fleets: Fleets, fleet: str, has_record: bool) -> Json:
    """Each counter and list summed over the living rooms, and the rooms that hold the most."""
    used, capacity = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    holding: list[tuple[int, str, list[_Seats]]] = []
    for bucket, keys in fleets.rooms.buckets.get(fleet, {}).items():
        for key in keys:
            room = fleets.rooms.rows[key]
            if (bucket.state if has_record else seen_state(fleets.rooms, room)) not in LIVING:
                continue
            seats = sorted(_seats(fleets, key, has_record))
            for each in seats:
                used[each.kind, each.name] += each.used
                capacity[each.kind, each.name] += each.capacity
            if held := sum(each.used for each in seats):
                holding.append((-held, f"{room.namespace}/{room.name}", seats))
    totals = [_Seats(*name, used[name], capacity[name]) for name in sorted(capacity)]
    fullest = [{"room": name, "seats": _shown(seats)} for _, name, seats in heapq.nsmallest(_ROOMS_LISTED, holding)]
    return {"seats": _shown(totals), "seatNames": len(totals), "fullest": {"total": len(holding), "items": fullest}}


def _shown(seats: list[_Seats]) -> list[Json]:
    # As floats, because a sum of 64-bit counters may be too large an integer for orjson.
    return [
        {"kind": each.kind, "name": each.name, "used": float(each.used), "capacity": float(each.capacity)}
        for each in seats[:_NAMES_LISTED]
    ]


def _seats(fleets: Fleets, key: str, has_record: bool) -> Iterator[_Seats]:
    row, settings = fleets.contents.row(key), fleets.rooms.rows[key].settings or {}
    # Most fleets have none, and their rooms' values need not be worked out.
    if not (row.counters or row.lists or settings.get("counters") or settings.get("lists")):
        return
    _, _, counters, lists = fleets.contents.values(key)
    if row.pending and not has_record:
        # No server was told of those allocations.
        counters = settings.get("counters", {}) if row.counters is None else row.counters
        lists = settings.get("lists", {}) if row.lists is None else row.lists
    yield from (_Seats("counter", name, each["count"], each["capacity"]) for name, each in counters.items())
    yield from (_Seats("list", name, len(each["values"]), each["capacity"]) for name, each in lists.items())

"""Seats: the units of the counter or the list that a fleet autoscales on."""

from typing import NamedTuple

from deadreckon.schemas.base import Json


class Seats(NamedTuple):
    taken: int
    free: int


NO_SEATS = Seats(0, 0)


def scales_on_seats(declared: Json) -> bool:
    return not declared.get("autoscaling", {}).keys().isdisjoint(("counter", "list"))


def seats_in(scaling: Json, counters: Json, lists: Json) -> Seats:
    """Of one room. It has none if it lacks the counter or the list."""
    found = counters.get(scaling["counter"]) if "counter" in scaling else lists.get(scaling["list"])
    if found is None:
        return NO_SEATS
    taken = found["count"] if "counter" in scaling else len(found["values"])
    return Seats(taken, max(found["capacity"] - taken, 0))


def seats_of_new_room(declared: Json) -> Seats:
    return seats_in(declared["autoscaling"], declared.get("counters", {}), declared.get("lists", {}))

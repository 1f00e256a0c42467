"""Finds the best room for a request, or says what ruled the rooms out."""

from collections.abc import Callable, Iterator
from functools import partial

from deadreckon.core import words
from deadreckon.core.concerns.fleets import room_values
from deadreckon.core.concerns.fleets.bitmap_index import BitmapIndex
from deadreckon.core.concerns.fleets.contents import Contents
from deadreckon.core.concerns.fleets.declarations import Declarations
from deadreckon.core.concerns.fleets.room_index import MATCHES_ON_NODE, OFFERED_LAST, WITHHELD, RoomIndex
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.fleet_rows import FleetRow
from deadreckon.schemas.room_contents import ANY_FLEET, MOST_TRIES

_ANY_READY_ROOM = ({"state": "ready"},)
_LONGEST_MESSAGE = 512
_SINGULAR = {"are": "is", "have": "has", "lack": "lacks", "fail": "fails"}


class Selection:
    def __init__(self, state: State, fleets: Declarations, contents: Contents, rooms: RoomIndex) -> None:
        self._state = state
        self._fleets = fleets
        self._contents = contents
        self._rooms = rooms

    def choose(self, request: Json, changes: Json) -> str | Json:
        """A room's key; or a `code` and a `message`."""
        index, selectors = self._rooms.current(), request.get("selectors") or _ANY_READY_ROOM
        # Put into words only if no selector finds a room.
        causes: list[Callable[[], str]] = []
        has_fleet = False
        for selector in selectors:
            name = selector.get("fleet") or request["fleet"]
            if not (fleets := self._living_fleets(request["namespace"], name)):
                causes.append(partial(self._absence, request["namespace"], name))
                continue
            has_fleet, state = True, selector["state"]
            rooms = index.tagged_any([("fleet", fleet) for fleet in fleets]) & index.tagged(state)
            stages = [(rooms, "")]
            for stage in _narrowed(index, rooms, selector, changes):
                stages.append(stage)
                if not stage[0]:
                    break
            else:
                if rooms and (key := self._best(index, stages[-1][0], fleets, request, changes)):
                    return key
                stages.append((0, "cannot take the changes"))
            causes.append(partial(_ruled_out, state, stages))
        obstacles = [cause() for cause in causes]
        if len(obstacles) > 1:
            obstacles = [f"selector {number}: {obstacle}" for number, obstacle in enumerate(obstacles, 1)]
        return {
            "code": "NoReadyRoom" if has_fleet else "NoSuchFleet",
            "message": "; ".join(obstacles)[:_LONGEST_MESSAGE],
        }

    def _absence(self, namespace: str, name: str) -> str:
        """Why no living fleet has the name."""
        deleted = self._named(namespace, name).values()
        if any(fleet.status.get("state") != "Deleted" for fleet in deleted):
            return ("every fleet" if name == ANY_FLEET else f"the fleet {quoted(name)}") + " is being deleted"
        return "there is no fleet" + ("" if name == ANY_FLEET else f" {quoted(name)}")

    def _named(self, namespace: str, name: str) -> dict[str, FleetRow]:
        rows = self._fleets.rows
        keys = rows if name == ANY_FLEET else [key] if (key := f"{namespace}/{name}") in rows else []
        return {key: rows[key] for key in keys if rows[key].namespace == namespace}

    def _living_fleets(self, namespace: str, name: str) -> dict[str, Json]:
        if name == ANY_FLEET:
            return {key: fleet.declared for key, fleet in self._named(namespace, name).items() if not fleet.deleted}
        fleet = self._fleets.rows.get(key := f"{namespace}/{name}")
        return {key: fleet.declared} if fleet and fleet.namespace == namespace and not fleet.deleted else {}

    def _best(
        self, index: BitmapIndex, rooms: int, fleets: dict[str, Json], request: Json, changes: Json
    ) -> str | None:
        default = self._state.policy.placement.strategy
        packing = best_versions = 0
        for key, declared in fleets.items():
            if (request.get("scheduling") or declared.get("scheduling", default)) == "pack":
                packing |= index.tagged(("fleet", key))
            best_versions |= index.tagged(("version", key, _best_version(self._fleets.rows[key])))
        preferences = [~last] if (last := index.tagged(OFFERED_LAST)) else []
        preferences.append(best_versions)
        for kind in ("counters", "lists"):
            for name in sorted(changes.get(kind, ())):
                preferences.append(index.tagged((kind, name)))
        # The index has ruled out nearly all that cannot take the changes. Values that a list has already are the rest.
        for _ in range(MOST_TRIES):
            best = rooms
            for preferred in preferences:
                best = best & preferred or best
            if packs := best & packing:
                best = index.extreme(packs, MATCHES_ON_NODE, highest=True)
            for priority in request.get("priorities", ()):
                counted = f"{priority['type']}s", priority["key"]
                best = best & index.tagged(counted) or best
                best = index.extreme(best, (*counted, "available"), highest=priority["order"] == "descending")
            key, alone = index.first(best if packs else index.extreme(best, MATCHES_ON_NODE, highest=False))
            if not changes or room_values.can_take(self._contents.values(key), changes):
                return key
            if not (rooms := rooms ^ alone):
                break
        return None


def _best_version(fleet: FleetRow) -> str:
    """A match in a room of a crash loop would be lost."""
    return str((fleet.last_served if fleet.is_crash_looping and fleet.fallback else fleet.declared)["version"])


def _counted(count: int, cause: str) -> str:
    """A cause starts with a verb in the plural."""
    verb, rest = cause.split(" ", 1)
    return f"{count} {_SINGULAR.get(verb, verb) if count == 1 else verb} {rest}"


def _ruled_out(state: str, stages: list[tuple[int, str]]) -> str:
    counts = [rooms.bit_count() for rooms, _ in stages]
    if not counts[0]:
        return f"no room is {state}"
    losses = zip(counts, counts[1:], stages[1:], strict=False)
    causes = ", ".join(_counted(before - after, cause) for before, after, (_, cause) in losses if before > after)
    return f"of {words.counted(counts[0], f'{state} room')}, {causes}"


def _narrowed(index: BitmapIndex, rooms: int, selector: Json, changes: Json) -> Iterator[tuple[int, str]]:
    """The rooms that are left after each condition, and what is wrong with the others."""
    for key, value in sorted(selector.get("matchLabels", {}).items()):
        rooms &= index.tagged(("label", key, value))
        yield rooms, f"lack the label {key}={value}"
    for expression in selector.get("matchExpressions", ()):
        key, operator, values = expression["key"], expression["operator"], expression["values"]
        having = index.tagged_any(("label", key, value) for value in values) if values else index.tagged(("label", key))
        rooms &= having if operator in ("In", "Exists") else ~having
        yield rooms, f"fail the expression on {key}"
    for kind in ("counters", "lists"):
        if kind not in selector and kind not in changes:
            continue
        for name, wanted in sorted(selector.get(kind, {}).items()):
            rooms &= index.tagged((kind, name))
            yield rooms, f"have no {kind[:-1]} {name}"
            rooms = _within(index, rooms, kind, name, wanted)
            yield rooms, f"have {name} outside the selector's bounds"
        for name, change in sorted(changes.get(kind, {}).items()):
            having = index.tagged((kind, name))
            # An idle room's server may report its counters only once it has a match.
            if selector["state"] == "occupied":
                rooms &= having
                yield rooms, f"have no {kind[:-1]} {name}"
            if room_values.may_grow(change):
                counted = rooms & having
                if (spacious := _with_space(index, counted, kind, name, change)) != counted:
                    rooms ^= counted ^ spacious
                yield rooms, f"have too little space in {name}"
    for cause in WITHHELD:
        if withheld := index.tagged(cause):
            rooms ^= rooms & withheld
            yield rooms, cause


def _within(index: BitmapIndex, rooms: int, kind: str, name: str, wanted: Json) -> int:
    for number, least, most in (("available", "minAvailable", "maxAvailable"), ("count", "minCount", "maxCount")):
        if least in wanted:
            rooms = index.at_least(rooms, (kind, name, number), wanted[least])
        if most in wanted:
            rooms = index.at_most(rooms, (kind, name, number), wanted[most])
    return rooms & index.tagged(("value", name, wanted["containsValue"])) if "containsValue" in wanted else rooms


def _with_space(index: BitmapIndex, rooms: int, kind: str, name: str, change: Json) -> int:
    """Also those whose list has a value that the change names, since it may take less space there."""
    added, special = change["add"], 0
    if kind == "lists":
        added = len(set(change["add"]).difference(change["remove"]))
        special = rooms & index.tagged_any(("value", name, value) for value in (*change["add"], *change["remove"]))
    if "capacity" in change:
        return special | index.at_most(rooms, (kind, name, "count"), change["capacity"] - added)
    return special | index.at_least(rooms, (kind, name, "available"), added)

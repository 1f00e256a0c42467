"""A room's counters, lists and own metadata, and the changes that its server and its allocations make to them.

A refusal has Agones' code, and starts with Agones' words. For counters and lists that code is UNKNOWN, whatever the
cause, so servers can only match on the words.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from grpclib import GRPCError, Status

from deadreckon.core.concerns.fleets.room_values import changed_counters, changed_lists
from deadreckon.schemas.base import Json, Schema
from deadreckon.schemas.label_syntax import annotation_problem, label_problem
from deadreckon.schemas.names import LAST_ALLOCATED
from deadreckon.schemas.room_contents import MOST_LIST_VALUES, Annotations, Labels, RoomCounters, RoomLists

SDK_PREFIX = "agones.dev/sdk-"
# Kept in the control plane, so that a restarted sidecar still ends the reservation.
RESERVED_UNTIL = "deadreckon.io/reserved-until"


class ReportableContents(Schema):
    counters: RoomCounters
    lists: RoomLists
    labels: Labels
    annotations: Annotations


def _refusal(message: str) -> GRPCError:
    return GRPCError(Status.UNKNOWN, message)


def _own(metadata: dict[str, str]) -> dict[str, str]:
    bookkeeping = (LAST_ALLOCATED, RESERVED_UNTIL)
    return {key: value for key, value in metadata.items() if key.startswith(SDK_PREFIX) or key in bookkeeping}


@dataclass
class ServerContents:
    """Shaped as in `room.reported`. A counter or a list is replaced and never changed in place, so copies are cheap."""

    counters: dict[str, Json] = field(default_factory=dict)
    lists: dict[str, Json] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)

    def copy(self) -> "ServerContents":
        return ServerContents(dict(self.counters), dict(self.lists), dict(self.labels), dict(self.annotations))

    def adopt(self, status: Json) -> None:
        """Take the values of a `room.status`."""
        self.counters |= status["counters"]
        self.lists |= status["lists"]
        self._adopt_metadata(status)

    def _adopt_metadata(self, metadata: Json) -> None:
        self.labels |= _own(metadata.get("labels") or {})
        self.annotations |= _own(metadata.get("annotations") or {})

    def apply_changes(self, changes: Json) -> None:
        """Shaped as an allocation's. Its players come even if the seats were filled meanwhile, so none is cut off."""
        self.counters = changed_counters(self.counters, changes.get("counters", {}))
        lists = changed_lists(self.lists, changes.get("lists", {}))
        self.lists = {name: each | {"values": each["values"][:MOST_LIST_VALUES]} for name, each in lists.items()}
        self._adopt_metadata(changes.get("metadata") or {})

    def set_label(self, key: str, value: str) -> None:
        if problem := label_problem(key, value):
            raise GRPCError(Status.INVALID_ARGUMENT, problem)
        self.labels[SDK_PREFIX + key] = value

    def set_annotation(self, key: str, value: str) -> None:
        if problem := annotation_problem(key):
            raise GRPCError(Status.INVALID_ARGUMENT, problem)
        self.annotations[SDK_PREFIX + key] = value

    def counter(self, name: str) -> Json:
        if name not in self.counters:
            raise _refusal(f"counter not found: {name[:100]}")
        return self.counters[name]

    def update_counter(self, name: str, count: int | None, capacity: int | None, difference: int) -> None:
        if count is None and capacity is None and not difference:
            raise _refusal("invalid argument. Malformed CounterUpdateRequest: give count, capacity or countDiff")
        old = self.counter(name)
        if capacity is not None and capacity < 0:
            raise _refusal(f"out of range. Capacity must be greater than or equal to 0. Found Capacity: {capacity}")
        limit = old["capacity"] if capacity is None else capacity
        if count is not None and not 0 <= count <= limit:
            raise _count_out_of_range(count, limit)
        total = (old["count"] if count is None else count) + difference
        if total < 0 or (difference > 0 and total > limit):
            raise _count_out_of_range(total, limit)
        self.counters[name] = {"count": total if capacity is None else min(total, limit), "capacity": limit}

    def list_named(self, name: str) -> Json:
        if name not in self.lists:
            raise _refusal(f"list not found: {name[:100]}")
        return self.lists[name]

    def update_list(self, name: str, capacity: int | None, values: Iterable[str] | None) -> None:
        if capacity is not None and not 0 <= capacity <= MOST_LIST_VALUES:
            limits = f"[0,{MOST_LIST_VALUES}]"
            raise _refusal(f"out of range. Capacity must be within range {limits}. Found Capacity: {capacity}")
        old = self.list_named(name)
        wanted = dict.fromkeys(old["values"] if values is None else values)
        # Values that stay keep their places, so a lower capacity cuts off the newest.
        ordered = dict.fromkeys(each for each in old["values"] if each in wanted) | wanted
        limit = old["capacity"] if capacity is None else capacity
        self.lists[name] = {"values": list(ordered)[:limit], "capacity": limit}

    def add_value(self, name: str, value: str) -> None:
        old = self.list_named(name)
        if len(old["values"]) >= old["capacity"]:
            sizes = f"Current Capacity: {old['capacity']}, List Size: {len(old['values'])}"
            raise _refusal(f"out of range. No available capacity. {sizes}")
        if value in old["values"]:
            raise _refusal(f"already exists. Value: {value} already in List: {name}")
        self.lists[name] = old | {"values": [*old["values"], value]}

    def remove_value(self, name: str, value: str) -> None:
        old = self.list_named(name)
        if value not in old["values"]:
            raise _refusal(f"not found: value {value[:256]} not in list {name}")
        self.lists[name] = old | {"values": [each for each in old["values"] if each != value]}


def _count_out_of_range(count: int, capacity: int) -> GRPCError:
    return _refusal(
        f"out of range. Count must be within range [0,Capacity]. Found Count: {count}, Capacity: {capacity}"
    )

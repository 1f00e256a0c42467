"""Arithmetic on a room's counters and lists. Nothing here changes its arguments."""

from typing import NamedTuple

from deadreckon.schemas.base import Json
from deadreckon.schemas.limits import size_of
from deadreckon.schemas.room_contents import MOST_COUNTERS, MOST_LABELS, MOST_LIST_VALUES, REPORT_BYTES

# For each of `RoomValues`. Labels come from the pod, the server and allocations, and each may have its fill.
_MOST_KEYS = (4 * MOST_LABELS, 2 * MOST_LABELS, MOST_COUNTERS, MOST_COUNTERS)


class RoomValues(NamedTuple):
    labels: Json
    annotations: Json
    counters: Json
    lists: Json

    def as_fields(self) -> Json:
        return {"labels": self.labels, "annotations": self.annotations, "counters": self.counters, "lists": self.lists}


def changed_counters(counters: Json, changes: Json) -> Json:
    """A counter that the room lacks comes to be only if the change gives its capacity."""
    result = dict(counters)
    for name, change in changes.items():
        if name in counters or "capacity" in change:
            before = counters.get(name) or {"count": 0, "capacity": 0}
            count = min(max(before["count"] + change.get("add", 0), 0), 2**63 - 1)
            result[name] = {"capacity": change.get("capacity", before["capacity"]), "count": count}
    return result


def changed_lists(lists: Json, changes: Json) -> Json:
    """In Agones' order: the capacity, the additions, the removals. A value is in a list once."""
    result = dict(lists)
    for name, change in changes.items():
        if name in lists or "capacity" in change:
            before = lists.get(name) or {"values": [], "capacity": MOST_LIST_VALUES}
            values = dict.fromkeys((*before["values"], *change.get("add", ())))
            for value in change.get("remove", ()):
                values.pop(value, None)
            result[name] = {"capacity": change.get("capacity", before["capacity"]), "values": list(values)}
    return result


def changed(values: RoomValues, changes: Json) -> RoomValues:
    labels, annotations, counters, lists = values
    if metadata := changes.get("metadata"):
        labels, annotations = labels | metadata.get("labels", {}), annotations | metadata.get("annotations", {})
    if "counters" in changes:
        counters = changed_counters(counters, changes["counters"])
    if "lists" in changes:
        lists = changed_lists(lists, changes["lists"])
    return RoomValues(labels, annotations, counters, lists)


def may_grow(change: Json) -> bool:
    """Whether this change of a counter or a list could take it past its capacity."""
    added = change.get("add")
    return "capacity" in change or (added > 0 if isinstance(added, int) else bool(added))


def can_take(values: RoomValues, changes: Json) -> bool:
    after = changed(values, changes)
    for name, change in changes.get("counters", {}).items():
        if may_grow(change) and (counter := after.counters.get(name)) and counter["count"] > counter["capacity"]:
            return False
    for name, change in changes.get("lists", {}).items():
        if may_grow(change) and (held := after.lists.get(name)) and len(held["values"]) > held["capacity"]:
            return False
    # Or allocations alone could make a room's row and its status too large for a record.
    if "lists" in changes and REPORT_BYTES.most < size_of(after.lists) > size_of(values.lists):
        return False
    return not any(len(old) < len(new) > most for old, new, most in zip(values, after, _MOST_KEYS, strict=True))


def unaccounted_counters(changes: Json, reported: Json, rises: dict[str, int]) -> Json:
    """What is left of one allocation's changes after a report without `seen`. It uses up `rises`."""
    left = {}
    for name, change in changes.items():
        rest = dict(change)
        if name in reported:
            accounted = min(max(rest.get("add", 0), 0), rises.get(name, 0))
            rises[name] = rises.get(name, 0) - accounted
            # A subtraction yields to the server's own count, which errs on the full side.
            rest["add"] = max(rest.get("add", 0) - accounted, 0)
            if rest.get("capacity") == reported[name]["capacity"]:
                del rest["capacity"]
        if rest.get("add") or "capacity" in rest:
            left[name] = rest
    return left


def unaccounted_lists(changes: Json, reported: Json) -> Json:
    left = {}
    for name, change in changes.items():
        rest = dict(change)
        if name in reported:
            present = {*reported[name]["values"], *rest.get("remove", ())}
            rest["add"], rest["remove"] = [value for value in rest.get("add", ()) if value not in present], []
            if rest.get("capacity") == reported[name]["capacity"]:
                del rest["capacity"]
        if rest.get("add") or rest.get("remove") or "capacity" in rest:
            left[name] = rest
    return left

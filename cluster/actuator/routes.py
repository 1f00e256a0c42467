"""For each command: its handler, the object whose commands it keeps order with, and how hard to try."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from deadreckon.cluster.actuator import binding, draining, notices, pending
from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.notices import Outcome
from deadreckon.cluster.actuator.rooms import RoomActions
from deadreckon.schemas.base import Json

Lane = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Route:
    handler: Callable[[Calls], Awaitable[Outcome | None]]
    lane: Callable[[Json], Lane]
    # False for what only reports, and gives way to binds.
    urgent: bool = True
    # The model does not send it again, so an outage is waited out.
    once: bool = False
    # A later command of this type that waits in the same lane makes this one pointless.
    latest_wins: bool = False


def _pod(data: Json) -> Lane:
    return ("pod", data["uid"])


def _pod_status(data: Json) -> Lane:
    """A lane of its own, so that a bind never waits behind a report."""
    return ("status", data["uid"])


def _node(data: Json) -> Lane:
    return ("node", data["node"])


def _victim(data: Json) -> Lane:
    """A drain's evictions keep order with its cordon and uncordon."""
    return _pod(data) if data.get("plan") is None else _node(data)


def _room(data: Json) -> Lane:
    return ("room", data["namespace"], data["room"])


def _fleet(data: Json) -> Lane:
    return ("fleet", data["namespace"], data["fleet"])


def routes(rooms: RoomActions, hook: draining.RemoveHook | None) -> dict[str, Route]:
    return {
        "pod.bind": Route(binding.bind, _pod),
        "pod.unschedulable": Route(pending.explain, _pod_status, urgent=False, once=True, latest_wins=True),
        "pod.wait": Route(pending.explain, _pod_status, urgent=False, once=True, latest_wins=True),
        "pod.reject": Route(pending.explain, _pod_status, urgent=False, once=True),
        "pod.ungate": Route(pending.ungate, _pod),
        "pod.evict": Route(draining.evict, _victim),
        "node.cordon": Route(draining.cordon, _node, once=True),
        "node.uncordon": Route(draining.uncordon, _node, once=True),
        "node.remove": Route(functools.partial(draining.remove, hook), _node, once=True, latest_wins=True),
        "room.create": Route(rooms.create, _room),
        "room.delete": Route(rooms.delete, _room),
        "room.shield": Route(rooms.shield, _room, once=True),
        "room.unshield": Route(rooms.shield, _room, once=True),
        "fleet.status": Route(rooms.status, _fleet, urgent=False, once=True, latest_wins=True),
        "object.warn": Route(notices.warn, _pod_status, urgent=False, once=True),
    }

"""Maestro's forwarder protocol, `eventforwarder.GRPCForwarder`: its messages, filled in as Maestro fills them."""

from decimal import Decimal
from typing import Any, NamedTuple

import orjson

from deadreckon.cluster.protobuf_messages import message_classes
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.fleet_commands import RoomForward
from deadreckon.schemas.maestro import PLAYER_JOIN
from deadreckon.schemas.room_settings import FleetForwarder

# On the wire an enum is an int32.
_MESSAGES = {
    "Room": {
        1: "string game",
        2: "string roomId",
        4: "string host",
        5: "int32 port",
        6: "map string metadata",
        7: "string roomType",
    },
    "RoomStatus": {1: "Room room", 2: "int32 statusType"},
    "RoomEvent": {1: "Room room", 2: "string eventType"},
    "PlayerEvent": {1: "string playerId", 2: "Room room", 3: "int32 eventType", 4: "map string metadata"},
    "Response": {1: "int32 code", 2: "string message"},
}
FORWARDER_MESSAGES = message_classes("forwarder", _MESSAGES)
_STATUS_TYPES = {"ready": 0, "occupied": 1, "terminating": 2, "terminated": 3}


class ForwarderCall(NamedTuple):
    path: str
    message: Any


def call_for(order: RoomForward, forwarder: FleetForwarder) -> ForwarderCall:
    fixed, said = forwarder.metadata or {}, order.metadata
    room: Json = {"game": forwarder.game or order.fleet, "roomId": order.room}
    if order.call == "playerEvent":
        room_type = {"roomType": fixed["roomType"]} if "roomType" in fixed else {}
        metadata = _as_texts({**said, "eventType": order.event, **room_type})
        event_type = 0 if order.event == PLAYER_JOIN else 1
        fields = {"playerId": order.player, "room": room, "eventType": event_type, "metadata": metadata}
        return _call("SendPlayerEvent", "PlayerEvent", fields)
    said = {**said, "eventType": order.call}
    room["host"] = order.host
    if order.ports:
        room["port"] = next((each for each in order.ports if each.name == "clientPort"), order.ports[0]).port
        said["ports"] = orjson.dumps([each.to_json() for each in order.ports], option=orjson.OPT_SORT_KEYS).decode()
    # Maestro lets the forwarder's metadata win in an event, and the room's in a status.
    if order.call == "roomEvent":
        room["metadata"] = _as_texts({**said, "roomEvent": order.event, **fixed})
        return _call("SendRoomEvent", "RoomEvent", {"room": room, "eventType": order.event})
    if order.event not in _STATUS_TYPES:
        raise BadInput("event", f"{quoted(order.event)} is not a status of Maestro's")
    room["metadata"] = _as_texts({**fixed, **said, "pingType": order.event})
    if isinstance(fixed.get("roomType"), str):
        room["roomType"] = fixed["roomType"]
    method = "SendRoomResync" if order.call == "resync" else "SendRoomStatus"
    return _call(method, "RoomStatus", {"room": room, "statusType": _STATUS_TYPES[order.event]})


def _call(method: str, message: str, fields: Json) -> ForwarderCall:
    return ForwarderCall(f"/eventforwarder.GRPCForwarder/{method}", FORWARDER_MESSAGES[message](**fields))


def _as_texts(metadata: Json) -> dict[str, str]:
    return {key: as_go_prints(value) for key, value in metadata.items()}


def as_go_prints(value: object) -> str:
    """A JSON value under Go's `%v`, which is the text that matchmakers have been parsing."""
    match value:
        case None:
            return "<nil>"
        case bool():
            return str(value).lower()
        case int() | float():
            number = Decimal(repr(float(value))).normalize()
            if -4 <= number.adjusted() < 6:
                return f"{number:f}"
            return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03d}"
        case list():
            return f"[{' '.join(map(as_go_prints, value))}]"
        case dict():
            return f"map[{' '.join(f'{key}:{as_go_prints(value[key])}' for key in sorted(value))}]"
    return str(value)

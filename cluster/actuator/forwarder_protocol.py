"""Maestro's forwarder protocol, `eventforwarder.GRPCForwarder`: its messages, filled in as Maestro fills them."""

from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import orjson
from google.protobuf import descriptor_pb2, message_factory

from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.concerns.fleets import RoomForward
from deadreckon.schemas.maestro import PLAYER_JOIN
from deadreckon.schemas.room_settings import FleetForwarder

_PACKAGE = "eventforwarder"
_Field = descriptor_pb2.FieldDescriptorProto
_STRING, _INT, _MAP = "string", "int32", "Entry"
# Each field's number and type. On the wire an enum is an int32, and a map a list of entries.
_MESSAGES = {
    _MAP: {"key": (1, _STRING), "value": (2, _STRING)},
    "Room": {
        "game": (1, _STRING),
        "roomId": (2, _STRING),
        "host": (4, _STRING),
        "port": (5, _INT),
        "metadata": (6, _MAP),
        "roomType": (7, _STRING),
    },
    "RoomStatus": {"room": (1, "Room"), "statusType": (2, _INT)},
    "RoomEvent": {"room": (1, "Room"), "eventType": (2, _STRING)},
    "PlayerEvent": {"playerId": (1, _STRING), "room": (2, "Room"), "eventType": (3, _INT), "metadata": (4, _MAP)},
    "Response": {"code": (1, _INT), "message": (2, _STRING)},
}
_STATUS_TYPES = {"ready": 0, "occupied": 1, "terminating": 2, "terminated": 3}


class ForwarderCall(NamedTuple):
    path: str
    message: Any


@cache
def message_types() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="forwarder.proto", package=_PACKAGE, syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            label = _Field.LABEL_REPEATED if kind == _MAP else _Field.LABEL_OPTIONAL
            added = message.field.add(name=field, number=number, label=label)
            if kind in _MESSAGES:
                added.type, added.type_name = _Field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                added.type = _Field.TYPE_STRING if kind == _STRING else _Field.TYPE_INT32
    return {name.partition(".")[2]: each for name, each in message_factory.GetMessages([file]).items()}


def call_for(order: RoomForward, forwarder: FleetForwarder) -> ForwarderCall:
    fixed, said = forwarder.metadata or {}, order.metadata
    room: Json = {"game": forwarder.game or order.fleet, "roomId": order.room}
    if order.call == "playerEvent":
        room_type = {"roomType": fixed["roomType"]} if "roomType" in fixed else {}
        metadata = _entries({**said, "eventType": order.event, **room_type})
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
        room["metadata"] = _entries({**said, "roomEvent": order.event, **fixed})
        return _call("SendRoomEvent", "RoomEvent", {"room": room, "eventType": order.event})
    if order.event not in _STATUS_TYPES:
        raise BadInput("event", f"{quoted(order.event)} is not a status of Maestro's")
    room["metadata"] = _entries({**fixed, **said, "pingType": order.event})
    if isinstance(fixed.get("roomType"), str):
        room["roomType"] = fixed["roomType"]
    method = "SendRoomResync" if order.call == "resync" else "SendRoomStatus"
    return _call(method, "RoomStatus", {"room": room, "statusType": _STATUS_TYPES[order.event]})


def _call(method: str, message: str, fields: Json) -> ForwarderCall:
    return ForwarderCall(f"/{_PACKAGE}.GRPCForwarder/{method}", message_types()[message](**fields))


def _entries(metadata: Json) -> list[Json]:
    return [{"key": key, "value": as_go_prints(value)} for key, value in metadata.items()]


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

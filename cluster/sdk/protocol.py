"""The messages and calls of Agones' SDK. The names of calls and fields, and the numbers, are its wire format."""

from typing import Any, NamedTuple

from deadreckon.cluster.protobuf_messages import message_classes

# A protobuf message of a class that is made at import.
Message = Any

_MESSAGES = {
    "Empty": {},
    "KeyValue": {1: "string key", 2: "string value"},
    "Duration": {1: "int64 seconds"},
    "GameServer": {1: "ObjectMeta object_meta", 2: "Spec spec", 3: "Status status"},
    "ObjectMeta": {
        1: "string name",
        2: "string namespace",
        3: "string uid",
        4: "string resource_version",
        5: "int64 generation",
        6: "int64 creation_timestamp",
        7: "int64 deletion_timestamp",
        8: "map string annotations",
        9: "map string labels",
    },
    "Spec": {1: "Health health"},
    "Health": {
        1: "bool disabled",
        2: "int32 period_seconds",
        3: "int32 failure_threshold",
        4: "int32 initial_delay_seconds",
    },
    "Status": {
        1: "string state",
        2: "string address",
        3: "repeated Port ports",
        5: "map CounterStatus counters",
        6: "map ListStatus lists",
        7: "repeated Address addresses",
    },
    "Port": {1: "string name", 2: "int32 port"},
    "Address": {1: "string type", 2: "string address"},
    "CounterStatus": {1: "int64 count", 2: "int64 capacity"},
    "ListStatus": {1: "int64 capacity", 2: "repeated string values"},
    "Named": {1: "string name"},
    "Counter": {1: "string name", 2: "int64 count", 3: "int64 capacity"},
    "CounterUpdate": {
        1: "string name",
        2: ".google.protobuf.Int64Value count",
        3: ".google.protobuf.Int64Value capacity",
        4: "int64 countDiff",
    },
    "UpdateCounter": {1: "CounterUpdate counterUpdateRequest"},
    "List": {1: "string name", 2: "int64 capacity", 3: "repeated string values"},
    "UpdateList": {1: "List list", 2: ".google.protobuf.FieldMask update_mask"},
    "ListValue": {1: "string name", 2: "string value"},
}
MESSAGE_CLASSES = message_classes("sdk", _MESSAGES)


class SdkCall(NamedTuple):
    # The method of `SdkService` that answers it.
    handler: str
    grpc_path: str
    request: str
    reply: str
    http_method: str
    http_path: str
    # The field of the request that a REST body fills, if not the request itself.
    body_field: str = ""


_SDK, _BETA, _ALPHA = (f"/agones.dev.sdk{stage}.SDK/" for stage in ("", ".beta", ".alpha"))
_COUNTER, _LIST = "/v1beta1/counters/{name}", "/v1beta1/lists/{name}"

HEALTH = SdkCall("ping", _SDK + "Health", "Empty", "Empty", "POST", "/health")
WATCH = SdkCall("watch", _SDK + "WatchGameServer", "Empty", "GameServer", "GET", "/watch/gameserver")
UNARY_CALLS = (
    SdkCall("ready", _SDK + "Ready", "Empty", "Empty", "POST", "/ready"),
    SdkCall("allocate", _SDK + "Allocate", "Empty", "Empty", "POST", "/allocate"),
    SdkCall("shutdown", _SDK + "Shutdown", "Empty", "Empty", "POST", "/shutdown"),
    SdkCall("reserve", _SDK + "Reserve", "Duration", "Empty", "POST", "/reserve"),
    SdkCall("get_game_server", _SDK + "GetGameServer", "Empty", "GameServer", "GET", "/gameserver"),
    SdkCall("set_label", _SDK + "SetLabel", "KeyValue", "Empty", "PUT", "/metadata/label"),
    SdkCall("set_annotation", _SDK + "SetAnnotation", "KeyValue", "Empty", "PUT", "/metadata/annotation"),
    SdkCall("get_counter", _BETA + "GetCounter", "Named", "Counter", "GET", _COUNTER),
    SdkCall(
        "update_counter", _BETA + "UpdateCounter", "UpdateCounter", "Counter", "PATCH", _COUNTER, "counterUpdateRequest"
    ),
    SdkCall("get_list", _BETA + "GetList", "Named", "List", "GET", _LIST),
    SdkCall("update_list", _BETA + "UpdateList", "UpdateList", "List", "PATCH", _LIST, "list"),
    SdkCall("add_list_value", _BETA + "AddListValue", "ListValue", "List", "POST", _LIST + ":addValue"),
    SdkCall("remove_list_value", _BETA + "RemoveListValue", "ListValue", "List", "POST", _LIST + ":removeValue"),
)
# Agones' alpha player tracking, which counters and lists supersede.
REFUSED_CALLS = tuple(
    SdkCall("", _ALPHA + name, "Empty", "Empty", method, f"/alpha/player/{path}")
    for name, method, path in (
        ("PlayerConnect", "POST", "connect"),
        ("PlayerDisconnect", "POST", "disconnect"),
        ("SetPlayerCapacity", "PUT", "capacity"),
        ("GetPlayerCapacity", "GET", "capacity"),
        ("GetPlayerCount", "GET", "count"),
        ("IsPlayerConnected", "GET", "connected/{player}"),
        ("GetConnectedPlayers", "GET", "connected"),
    )
)

"""Reading a command that was written by hand. The declarations say what we send; the actuator can do with less.

A new command needs nothing here.
"""

from typing import get_args

from deadreckon.schemas.base import Json, validate
from deadreckon.schemas.declarations import CommandData

_ALWAYS_OPTIONAL = {"reason": "", "expires": "8999-12-31T00:00:00Z"}
_COUNTS = ("desired", "replicas", "ready", "occupied", "updated")
# These are only copied to Kubernetes, so any text will do. A later release may add values too.
_FREE_TEXT = {
    "pod.unschedulable": "code",
    "pod.wait": "code",
    "pod.reject": "code",
    "object.warn": "kind",
    "fleet.status": "state",
    "pool.status": "state",
}


def read_payload(declared: type[CommandData], data: Json) -> CommandData:
    given = {field: value for field, value in data.items() if value is not None}
    data = _ALWAYS_OPTIONAL | _unread_fields(declared.TYPE, given) | given
    if declared.TYPE == "room.create" and isinstance(ports := data.get("ports"), list):
        data["ports"] = [{"name": "", **port} if isinstance(port, dict) else port for port in ports]
    if (field := _FREE_TEXT.get(declared.TYPE)) and isinstance(text := data.get(field), str):
        values = get_args(declared.model_fields[field].annotation)
        if values and text not in values:
            return validate(declared, data | {field: values[0]}).model_copy(update={field: text})
    return validate(declared, data)


def _unread_fields(name: str, given: Json) -> Json:
    """Defaults for the fields that applying this command does not depend on."""
    match name:
        case "pod.wait" | "pod.reject":
            return {"workload": "", "version": "", "checks": [], "gated": False}
        case "pod.evict" if "plan" not in given:
            return {"node": ""}
        case "object.warn":
            return {"namespace": ""}
        case "vm.stop" if not given.get("launcher"):
            return {"namespace": "", "name": "", "node": ""}
        case "room.delete" if given.get("uid"):
            return {"fleet": ""}
        case "room.allocate":
            return {"host": "", "ports": []}
        case "fleet.status" if given.get("state") == "Deleted":
            return {"version": "", "message": "", **dict.fromkeys(_COUNTS, 0)}
    return {}

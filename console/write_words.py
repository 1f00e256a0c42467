"""What a write to a claim or a volume does, in words. The page and the command line share them."""

from deadreckon.core import words
from deadreckon.schemas.base import Json

_DEVICES_NAMED = 4


def what_it_writes(command_type: str, data: Json) -> str:
    """Empty for any other command, and for one of a later release that lacks these fields."""
    try:
        return _gist(command_type, data)
    except (KeyError, TypeError):
        return ""


def _gist(command_type: str, data: Json) -> str:
    name = "/".join(filter(None, (data["namespace"], data["name"])))
    match command_type:
        case "volume.bind":
            return f"{data['claimNamespace']}/{data['claim']} gets the volume {name}"
        case "volume.provision":
            return f"{name} gets a new volume for {data['node']}"
        case "volume.unselect":
            return f"{name} no longer selects {data['node']}"
        case "resourceclaim.protect":
            return f"{name} gets its finalizer"
        case "resourceclaim.reserve" if results := (data.get("allocation") or {}).get("devices", {}).get("results"):
            devices = [f"{each['pool']}/{each['device']}" for each in results]
            return f"{name} gets {words.listed(devices, most=_DEVICES_NAMED)}"
        case "resourceclaim.reserve" | "resourceclaim.release" if data["reservedFor"]:
            return f"{name} is reserved for {words.listed([each['name'] for each in data['reservedFor']])}"
        case "resourceclaim.release":
            return f"{name} gives its devices back"
        case "write.withdraw":
            return f"the write to {data['kind']} {name} is withdrawn"
    return ""

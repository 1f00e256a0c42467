"""Objects as the Kubernetes Python clients' `to_dict()` writes them: snake_case fields, and null for what is unset."""

from datetime import datetime
from functools import lru_cache
from typing import Any

from deadreckon.schemas.base import Json

# The keys of these are a user's own: labels, annotations, resource names and a driver's options.
_MAPS = frozenset(
    {"labels", "annotations", "matchLabels", "nodeSelector", "disruptedPods", "fieldsV1"}
    | {"requests", "limits", "capacity", "allocatable", "overhead", "allocatedResources", "allocatedResourceStatuses"}
    | {"options", "userAnnotations", "volumeAttributes"}
)
# Words that the API capitalises in its own way, as in hostIP and podCIDRs.
_ACRONYMS = {
    word.lower(): word
    for word in ("API", "CIDR", "CIDRs", "FQDN", "ID", "IO", "IP", "IPC", "IPs", "PID", "URI", "UUID", "WWNs")
}


def in_api_spelling(found: Json) -> Json:
    """As the API server sent it. An object that is spelt so already is returned as it is."""
    fields = "".join(found)
    for part in (found.get("metadata"), found.get("spec"), found.get("status")):
        if isinstance(part, dict):
            fields += "".join(part)
    return dict(_respelt(found)) if "_" in fields else found


def _respelt(value: Any) -> Any:
    if isinstance(value, dict):
        named = ((_api_name(field), item) for field, item in value.items() if item is not None)
        return {name: item if name in _MAPS else _respelt(item) for name, item in named}
    if isinstance(value, list):
        return [_respelt(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


def _api_name(field: str) -> str:
    # A long name is nobody's field, and would be kept alive by the cache.
    return _camel_case(field) if "_" in field and len(field) < 100 else field


@lru_cache(maxsize=2048)
def _camel_case(field: str) -> str:
    # Python's reserved words start with an underscore: `_exec`, `_continue`.
    first, *rest = field.removeprefix("_").split("_")
    return first + "".join(_ACRONYMS.get(word) or word.capitalize() for word in rest)

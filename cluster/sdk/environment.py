"""The sidecar's whole configuration: variables that the actuator writes and the sidecar reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import orjson
from pydantic import Field

from deadreckon.schemas.base import BadInput, quoted, validate
from deadreckon.schemas.names import SDK_GRPC_PORT, SDK_HTTP_PORT
from deadreckon.schemas.sidecar import SidecarSettings

DEFAULT_PORTS = {SDK_GRPC_PORT: 9357, SDK_HTTP_PORT: 9358}
ROOM_SETUP = "DEADRECKON_ROOM_SETUP"
API_CA = "DEADRECKON_API_CA"


@dataclass(frozen=True)
class SidecarOptions:
    """What an actuator is told of the sidecars that it adds."""

    image: str | None = None
    # In PEM: the authority of the HTTP API's certificate.
    api_ca: str | None = None


class RoomSetup(SidecarSettings):
    """Enough to answer the server before the control plane has been reached."""

    namespace: str = "default"
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    ports: list[tuple[str, int]] = Field(default_factory=list)


@dataclass(frozen=True)
class SidecarEnvironment:
    # Holds the room's credential.
    room_url: str = field(repr=False)
    fleet: str
    room: str
    setup: RoomSetup
    grpc_port: int
    http_port: int
    api_ca: str | None


def read_environment(variables: Mapping[str, str]) -> SidecarEnvironment:
    api, fleet, room = (_required(variables, f"DEADRECKON_{name}") for name in ("API", "FLEET", "ROOM"))
    if not _is_http_url(api):
        raise BadInput("DEADRECKON_API", "should be an address such as http://deadreckon.deadreckon:8080")
    try:
        setup = validate(RoomSetup, orjson.loads(variables.get(ROOM_SETUP) or "{}"))
    except orjson.JSONDecodeError:
        raise BadInput(ROOM_SETUP, "is not JSON") from None
    except BadInput as error:
        raise error.within(ROOM_SETUP) from None
    ports = sdk_ports(variables)
    room_url = f"{api.rstrip('/')}/scheduler/{quote(fleet, safe='')}/rooms/{quote(room, safe='')}"
    return SidecarEnvironment(
        room_url, fleet, room, setup, ports[SDK_GRPC_PORT], ports[SDK_HTTP_PORT], variables.get(API_CA)
    )


def sdk_ports(variables: Mapping[str, str]) -> dict[str, int]:
    ports = {}
    for name, default in DEFAULT_PORTS.items():
        given = variables.get(name) or str(default)
        if not (given.isascii() and given.isdigit() and len(given) <= 5 and 0 < int(given) < 2**16):
            raise BadInput(name, f"{quoted(given)} is not a port from 1 to 65535")
        ports[name] = int(given)
    if ports[SDK_GRPC_PORT] == ports[SDK_HTTP_PORT]:
        raise BadInput(SDK_HTTP_PORT, f"is the same as {SDK_GRPC_PORT}")
    return ports


def _required(variables: Mapping[str, str], name: str) -> str:
    if not variables.get(name):
        raise BadInput(name, "is not set; the actuator sets it in each room of a fleet with `sdk: agones`")
    return variables[name]


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

"""The SDK sidecar in a room's pod.

It is a native sidecar: it starts before the server, is restarted by itself, gets TERM only after the server has ended,
and never keeps the pod from ending.
"""

import orjson

from deadreckon.cluster.actuator.calls import CallRefused
from deadreckon.cluster.actuator.room_ports import port_annotations
from deadreckon.cluster.sdk.environment import API_CA, DEFAULT_PORTS, ROOM_SETUP, SidecarOptions, sdk_ports
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json
from deadreckon.schemas.fleet_commands import RoomCreate
from deadreckon.schemas.names import SDK_HTTP_PORT

SIDECAR_NAME = "deadreckon-sdk"

_RESOURCES = {"requests": {"cpu": "30m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}}
# Meets the `restricted` Pod Security Standard. The user is the image's.
_SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "runAsNonRoot": True,
    "runAsUser": 10001,
    "seccompProfile": {"type": "RuntimeDefault"},
}
# Linux cannot start a program with a variable of 128 KiB.
_MOST_SETUP_BYTES = 120 * 1024


def add_sidecar(pod: Json, order: RoomCreate, address: str | None, options: SidecarOptions | None) -> None:
    """For a pod that is complete otherwise. Raises CallRefused."""
    if order.sidecar is None:
        return
    if not (options and options.image):
        raise CallRefused("`sdk: agones` needs the sidecar's image: set DEADRECKON_SIDECAR_IMAGE for the actuator")
    if not address:
        raise CallRefused("`sdk: agones` needs an address to report to: give the actuator --api-url")
    spec = pod["spec"]
    ports = _ports_wanted_by(spec["containers"], order.sidecar.container)
    for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
        container["env"] = _as_env(ports) + [each for each in container["env"] if each.get("name") not in ports]
    variables = {
        "DEADRECKON_API": address,
        "DEADRECKON_FLEET": order.fleet,
        "DEADRECKON_ROOM": order.room,
        ROOM_SETUP: _room_setup(pod, order, order.sidecar.to_json()),
        **({API_CA: options.api_ca} if options.api_ca else {}),
    }
    # The kubelet's own probes cannot reach loopback. Without one, the server's first call could find nobody listening.
    probe = ["python3", "-Sc", f"import socket; socket.create_connection(('127.0.0.1', {ports[SDK_HTTP_PORT]}))"]
    sidecar = {
        "name": SIDECAR_NAME,
        "image": options.image,
        "command": ["deadreckon", "sdk-server"],
        "restartPolicy": "Always",
        "env": _as_env(variables | ports),
        "resources": _RESOURCES,
        "securityContext": _SECURITY,
        "startupProbe": {"exec": {"command": probe}, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 120},
    }
    spec["initContainers"] = [sidecar, *(spec.get("initContainers") or ())]


def _as_env(variables: Json) -> list[Json]:
    return [{"name": name, "value": str(value)} for name, value in variables.items()]


def _ports_wanted_by(containers: list[Json], server_name: str | None) -> dict[str, int]:
    server = next((each for each in containers if each.get("name") == server_name), containers[0])
    stated = {each["name"]: each for each in server["env"] if each.get("name") in DEFAULT_PORTS}
    try:
        for name, variable in stated.items():
            if variable.get("valueFrom"):
                raise BadInput(name, "should have a plain value")
        return sdk_ports({name: str(variable.get("value") or "") for name, variable in stated.items()})
    except BadInput as error:
        raise CallRefused(str(error)) from None


def _room_setup(pod: Json, order: RoomCreate, settings: Json) -> str:
    metadata = pod["metadata"]
    setup = settings | {
        "namespace": order.namespace,
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
        "ports": _player_ports(pod, order),
    }
    # The kubelet would expand $(NAME) and $$.
    text = orjson.dumps(setup).replace(b"$", rb"\u0024")
    if len(text) > _MOST_SETUP_BYTES:
        raise CallRefused(f"with `sdk`, the template's metadata, counters and lists may take {_MOST_SETUP_BYTES} bytes")
    return text.decode()


def _player_ports(pod: Json, order: RoomCreate) -> list[tuple[str, int]]:
    if listed := port_annotations(pod["spec"], order.ports):
        return [(name, number) for name, number, _ in orjson.loads(listed[names.PLAYER_PORTS])]
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports") or ())
    return [(port.get("name") or "", port["hostPort"]) for port in ports if port.get("hostPort")]

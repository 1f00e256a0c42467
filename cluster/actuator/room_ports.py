"""Gives a room's pod the ports that the model chose, and tells the server which they are."""

from collections.abc import Sequence

import orjson

from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.fleet_commands import RoomPort
from deadreckon.schemas.port_plans import SDK_POLICY, port_variable


def open_ports(spec: Json, ports: Sequence[RoomPort]) -> None:
    for port in ports:
        for container in (*spec["containers"], *(spec.get("initContainers") or ())):
            if container.get("name", "") == port.container and _open(container, port):
                break


def _open(container: Json, chosen: RoomPort) -> bool:
    wanted = (chosen.container_port, chosen.protocol)
    listed = (each for each in container.get("ports") or () if not each.get("hostPort"))
    port = next((each for each in listed if (each.get("containerPort"), each.get("protocol") or "TCP") == wanted), None)
    if port is None and chosen.policy:
        port = {"containerPort": chosen.container_port, "protocol": chosen.protocol}
        container["ports"] = [*(container.get("ports") or ()), port]
    if port is not None and chosen.host_port:
        port["hostPort"] = chosen.host_port
    return port is not None


def port_variables(ports: Sequence[RoomPort]) -> dict[str, str]:
    return {
        port.name if port.policy == SDK_POLICY else port_variable(port.name): str(_for_players(port))
        for port in ports
        if port.policy
    }


def port_annotations(spec: Json, ports: Sequence[RoomPort]) -> dict[str, str]:
    """A container's ports cannot say which are for players, and their names are limited to 15 characters."""
    if not any(port.policy for port in ports):
        return {}
    listed = [(port.name, _for_players(port), port.protocol) for port in ports if port.policy != SDK_POLICY]
    if not listed:
        # On the node's network, and without `ports` in the Fleet: the template's own are the players'.
        of_sdk = {port.host_port for port in ports}
        listed = [
            (port.get("name", ""), port["containerPort"], port.get("protocol") or "TCP")
            for container in spec["containers"]
            for port in container.get("ports") or ()
            if port["containerPort"] not in of_sdk
        ]
    return {names.PLAYER_PORTS: orjson.dumps(listed).decode()}


def _for_players(port: RoomPort) -> int:
    return port.host_port or port.container_port

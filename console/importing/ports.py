"""Writes a room's ports in the plainer of a Fleet's two ways: in its template, or in `spec.ports`."""

import re

from deadreckon.console.importing.fields import Fields
from deadreckon.schemas.base import Json

_CONTAINER_PORT_NAME = re.compile(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")


def write_ports(spec: Json, ports: list[Json]) -> None:
    """`ports` are as in `spec.ports`. The template's own are for the cluster alone, and must get no host port."""
    pod = spec["template"]["spec"]
    containers = {each.get("name"): each for each in pod["containers"]}
    server = spec.get("container") or next(iter(containers))
    is_plain = (
        not any(each.get("ports") for each in containers.values())
        and not pod.get("hostNetwork")
        and all(_fits_template(port) and port.get("container", server) in containers for port in ports)
    )
    if not is_plain:
        spec["ports"] = ports
        return
    for port in ports:
        container = containers[port.get("container", server)]
        listed = {key: port[key] for key in ("name", "containerPort", "hostPort", "protocol") if key in port}
        container["ports"] = [*(container.get("ports") or ()), listed]


def _fits_template(port: Json) -> bool:
    is_ordinary = port.get("policy", "dynamic") in ("dynamic", "static") and port["protocol"] != "TCPUDP"
    return is_ordinary and "range" not in port and bool(_CONTAINER_PORT_NAME.fullmatch(port["name"]))


def named_ports(read: list[tuple[Fields, Json]]) -> list[Json]:
    """Each port comes with the fields that it was read from. One without a name of its own gets one."""
    taken, seen = {port["name"] for _, port in read}, {""}
    for index, (given, port) in enumerate(read):
        if port["name"] in seen:
            candidates = ("default", *(f"port-{number}" for number in range(index + 1, index + len(taken) + 2)))
            port["name"] = next(name for name in candidates if name not in taken)
            taken.add(port["name"])
            given.note("name", f"each port needs a name of its own, so it is {port['name']}")
        seen.add(port["name"])
    return [port for _, port in read]

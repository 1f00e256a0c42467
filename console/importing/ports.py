"""Writes a room's ports in the plainer of a Fleet's two ways: in its template, or in `spec.ports`."""

import re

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


def name_ports(ports: list[Json]) -> dict[int, str]:
    """Gives a name to each port that has none of its own, and returns those by the port's index."""
    taken, seen, given = {port.get("name") for port in ports}, {None, ""}, {}
    for index, port in enumerate(ports):
        if port.get("name") in seen:
            candidates = ("default", *(f"port-{number}" for number in range(index + 1, index + len(taken) + 2)))
            port["name"] = given[index] = next(name for name in candidates if name not in taken)
            taken.add(port["name"])
        seen.add(port["name"])
    return given

"""Which host ports each room of a fleet needs, from its template and its `ports`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.fleet_ports import FleetPort, PortRange
from deadreckon.schemas.kinds.pod_shape import host_port
from deadreckon.schemas.kinds.pod_spec import PodSpec

# The `policy` of a port that the SDK sidecar listens on. Its name is that of the variable that holds it.
SDK_POLICY = "sdk"


class PortNeed(NamedTuple):
    """Ports that share one number, which is chosen from `numbers` if they have any."""

    numbers: range | None
    # As in `room.create`, with 0 for the number to choose.
    ports: list[Json]


class PortPlan(NamedTuple):
    needs: list[PortNeed]
    # The host ports that every room has.
    fixed: frozenset[int]

    def filled(self, chosen: Mapping[int, int]) -> list[Json]:
        """The room's ports, given a number for the index of each need that has a range."""
        first: list[Json] = []
        last: list[Json] = []
        for index, need in enumerate(self.needs):
            for position, port in enumerate(need.ports):
                if number := chosen.get(index):
                    port = port | {"hostPort": number, "containerPort": port["containerPort"] or number}
                # Agones lists the UDP half of a TCPUDP port after all the others, and servers read ports by index.
                (last if position and "policy" in port else first).append(port)
        return [*first, *last]


def port_variable(name: str) -> str:
    return f"DEADRECKON_PORT_{re.sub('[^A-Z0-9]', '_', name.upper())}"


def plan_ports(
    spec: PodSpec, ports: Sequence[FleetPort] | None, port_range: PortRange, server: str | None, has_sdk: bool
) -> PortPlan:
    server = server or spec.containers[0].name
    if ports is None:
        needs = _needs_of_template(spec, port_range)
    else:
        needs = [_need_of(port, port_range, server) for port in ports]
    if has_sdk and spec.host_network:
        # On the node's network, the sidecars of two rooms cannot both have the SDK's usual ports.
        for name in (names.SDK_GRPC_PORT, names.SDK_HTTP_PORT):
            port = {"container": server, "name": name, "containerPort": 0, "protocol": "TCP", "policy": SDK_POLICY}
            needs.append(PortNeed(_numbers(port_range), [port]))
    fixed = {host_port(port, spec) for each in (*spec.containers, *spec.init_containers) for port in each.ports}
    fixed |= {port.host_port or ((port.container_port or 0) if spec.host_network else 0) for port in ports or ()}
    return PortPlan(needs, frozenset(fixed - {0}))


def _numbers(port_range: PortRange) -> range:
    return range(port_range.start, port_range.end + 1)


def _needs_of_template(spec: PodSpec, port_range: PortRange) -> list[PortNeed]:
    """A container's port that is listed for several protocols gets one number."""
    needs: list[PortNeed] = []
    latest: dict[tuple[str, int], PortNeed] = {}
    for container in () if spec.host_network else spec.containers:
        for port in (each for each in container.ports if not each.host_port):
            need = latest.get((container.name, port.container_port))
            if need is None or any(each["protocol"] == port.protocol for each in need.ports):
                need = latest[container.name, port.container_port] = PortNeed(_numbers(port_range), [])
                needs.append(need)
            named = {"container": container.name, "name": port.name}
            need.ports.append({**named, "containerPort": port.container_port, "protocol": port.protocol})
    return needs


def _need_of(port: FleetPort, port_range: PortRange, server: str) -> PortNeed:
    common = {
        "container": port.container or server,
        "containerPort": port.container_port or 0,
        "hostPort": port.host_port or 0,
        "policy": port.policy,
    }
    halves = {"-tcp": "TCP", "-udp": "UDP"} if port.protocol == "TCPUDP" else {"": port.protocol}
    return PortNeed(
        _numbers(port.range or port_range) if port.policy in ("dynamic", "passthrough") else None,
        [{**common, "name": port.name + suffix, "protocol": protocol} for suffix, protocol in halves.items()],
    )


def check_plan(plan: PortPlan, spec: PodSpec) -> None:
    """Raises ValueError if no valid pod could have these ports."""
    running = {each.name for each in spec.containers}
    running |= {each.name for each in spec.init_containers if each.restart_policy == "Always"}
    variables: set[str] = set()
    taken = {(port.protocol, port.host_port) for each in spec.containers for port in each.ports}
    for port in (port for need in plan.needs for port in need.ports):
        name, number = quoted(port["name"]), port.get("hostPort")
        if port["container"] not in running:
            raise ValueError(f"ports: {name} is for {quoted(port['container'])}, which is no container of the template")
        if port_variable(port["name"]) in variables:
            raise ValueError(f"ports: two names give the variable {port_variable(port['name'])}")
        if number and (port["protocol"], number) in taken:
            raise ValueError(f"ports: {name} has the host port {number}/{port['protocol']}, as another port does")
        if spec.host_network and (port["policy"] == "dynamic" or number not in (None, 0, port["containerPort"])):
            raise ValueError(f"ports: with hostNetwork, {name} must be passthrough, or static on its containerPort")
        variables.add(port_variable(port["name"]))
        taken.add((port["protocol"], number or 0))
    ranges = [need.numbers for need in plan.needs if need.numbers]
    for numbers in ranges:
        count = sum(other.start < numbers.stop and numbers.start < other.stop for other in ranges)
        count += sum(number in numbers for number in plan.fixed)
        if count > len(numbers):
            raise ValueError(f"ports: the range {numbers[0]}-{numbers[-1]} is too small for a room's {count} ports")

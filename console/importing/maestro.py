"""From a Maestro scheduler to a Fleet: version 10's, and what version 9's has in common with it."""

import math
import re
from collections.abc import Sequence
from typing import Any

from deadreckon.console.importing.fields import REQUIRED, Fields, Strings, without_empty
from deadreckon.console.importing.ports import named_ports, write_ports
from deadreckon.schemas.base import Json, quoted

_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(h|ms|m|s)"


def from_maestro(found: Fields) -> tuple[Json, Json]:
    """The Fleet's metadata and spec."""
    name, game, given = found.take("name", str, REQUIRED), found.take("game", str), found.child("spec", REQUIRED)
    if written := [*found.leave_out("state", "createdAt"), *given.leave_out("version")]:
        found.note(None, f"left out what Maestro wrote: {', '.join(written)}")
    most_at_once = found.checked("maxSurge", _amount) or "25%"
    spec = {
        "replicas": found.take("roomsReplicas", int, 0),
        "autoscaling": _autoscaling(found.child("autoscaling")),
        "maxSurge": most_at_once,
        "downSurge": found.checked("downSurge", _amount) or most_at_once,
        "portRange": port_range_of(found, "portRange"),
        "forwarders": [each for forwarder in found.children("forwarders") if (each := _forwarder(forwarder, game))],
    }
    pod = placement_of(given) | given.take_each(restartPolicy=str)
    pod["terminationGracePeriodSeconds"] = given.checked("terminationGracePeriod", _seconds) or None
    room_metadata = without_empty(found.take_each(labels=Strings, annotations=Strings))
    spec = without_empty(spec) | {"template": without_empty({"metadata": room_metadata}) | {"spec": without_empty(pod)}}
    if not (containers := given.children("containers")):
        raise given.fault("containers", "is required")
    add_containers(spec, containers, name, command="command", env="environment", port="port")
    matches = found.child("matchAllocation")
    if (most := matches.take("maxMatches", int, 1)) > 1:
        spec["counters"] = {"matches": {"capacity": most}}
        matches.note("maxMatches", "becomes the counter `matches`; set autoscaling.counter to scale by free matches")
    found.lose("pdbMaxUnavailable", "a room with a match is never evicted, and an idle one may always be")
    return fleet_metadata(found, name, game), spec


def fleet_metadata(found: Fields, name: str, game: str | None) -> Json:
    found.note(None, "give the server $(DEADRECKON_API) where it has Maestro's address")
    return without_empty({"name": name, "annotations": without_empty({"deadreckon.io/game": game})})


def _amount(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _seconds(text: str) -> int:
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f"{quoted(text)} is not a duration such as 100s")
    return math.ceil(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text)))


def port_range_of(owner: Fields, key: str) -> Json | None:
    ends = owner.child(key).take_each(start=int, end=int)
    return ends if any(ends.values()) else None


def placement_of(given: Fields) -> Json:
    pod: Json = {}
    if value := given.take("toleration", str):
        pod["tolerations"] = [{"key": "dedicated", "operator": "Equal", "value": value, "effect": "NoSchedule"}]
    if key := given.take("affinity", str):
        terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": ["true"]}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        pod["affinity"] = {"nodeAffinity": required}
    return pod


def add_containers(spec: Json, given: Sequence[Fields], scheduler: str, *, command: str, env: str, port: str) -> None:
    """The keywords are the names of the fields that the two versions spell differently."""
    containers, read = [], []
    for each in given:
        resources = {
            key: without_empty(each.child(key).take_each(cpu=str, memory=str)) for key in ("requests", "limits")
        }
        container = {
            "name": each.take("name", str, "server" if len(given) == 1 else REQUIRED),
            "image": each.take("image", str, REQUIRED),
            "imagePullPolicy": each.take("imagePullPolicy", str),
            "command": each.take(command, list[str]),
            "env": [_variable(variable, scheduler) for variable in each.children(env)],
            "resources": without_empty(resources),
        }
        containers.append(without_empty(container))
        read += [(listed, _port(listed, container["name"], port)) for listed in each.children("ports")]
    spec["template"]["spec"] = {"containers": containers, **spec["template"]["spec"]}
    ports = named_ports(read)
    if len(containers) > 1:
        server = max(range(len(containers)), key=lambda index: _signs_of_server(containers[index]["name"], ports))
        spec["container"] = containers[server]["name"]
        given[server].note(None, "taken for the game server, whose exit ends the room; if it is not, set `container`")
    write_ports(spec, ports)


def _signs_of_server(container: str, ports: list[Json]) -> tuple[bool, bool, bool]:
    """The strongest first. Maestro does not tell a server from its sidecars, so their order says little."""
    own = [port for port in ports if port["container"] == container]
    return any(port["name"] == "clientPort" for port in own), any(port["protocol"] == "UDP" for port in own), bool(own)


def _variable(given: Fields, scheduler: str) -> Json:
    name, value, source = given.take("name", str, REQUIRED), given.take("value", str), given.child("valueFrom")
    # Version 9 writes out the sources that are not used, with empty texts.
    secret = without_empty(source.child("secretKeyRef").take_each(name=str, key=str))
    field = without_empty(source.child("fieldRef").take_each(fieldPath=str))
    if value and (secret or field):
        given.lost("valueFrom", "the variable has a value too")
    if re.match("https?://", value or "") and "maestro" in f"{name} {value}".lower():
        given.note("value", f"if {quoted(name)} is Maestro's address, make it $(DEADRECKON_API), or rooms report there")
    if value or not (secret or field):
        return {"name": name, "value": value or ""}
    if secret:
        source.note(
            "secretKeyRef", f"copy the Secret {quoted(secret.get('name'))} from the namespace {quoted(scheduler)}"
        )
        if field:
            source.lost("fieldRef", "the variable has a secretKeyRef too")
    return {"name": name, "valueFrom": {"secretKeyRef": secret} if secret else {"fieldRef": field}}


def _port(given: Fields, container: str, number_field: str) -> Json:
    port = {
        "name": given.take("name", str, ""),
        "protocol": given.checked("protocol", _protocol, REQUIRED),
        "container": container,
        "containerPort": given.take(number_field, int, REQUIRED),
    }
    if given.take("hostPort", int):
        given.note("hostPort", "left out: each room gets one from the range, as in Maestro")
    return port | without_empty({"range": port_range_of(given, "hostPortRange")})


def _protocol(text: str) -> str:
    if text.upper() not in ("TCP", "UDP", "SCTP"):
        raise ValueError(f"should be tcp, udp or sctp, not {quoted(text)}")
    return text.upper()


def bounds_of(given: Fields) -> Json:
    """Version 10 spells no maximum as -1, and version 9 as 0."""
    least, most = given.take("min", int, 0), given.take("max", int, 0)
    return {"min": least, "max": most} if most > 0 else {"min": least}


def _autoscaling(given: Fields) -> Json | None:
    if not given.take("enabled", bool, False):
        given.lose_rest("autoscaling is not enabled")
        return None
    if given.take("cooldown", int):
        given.lost("cooldown", "set the policy's rooms.cooldownSeconds, which is for every fleet")
    bounds, policy = bounds_of(given), given.child("policy", REQUIRED)
    kind, parameters = policy.take("type", str, REQUIRED), policy.child("parameters")
    scaling: dict[str, Any] | None = None
    if kind == "roomOccupancy":
        occupancy = parameters.child(kind, REQUIRED)
        occupancy.lose("downThreshold", "a fleet scales down whenever demand has been lower for the cooldown")
        scaling = {"readyTarget": occupancy.take("readyTarget", float, REQUIRED), **bounds}
    elif kind == "fixedBuffer":
        scaling = {"buffer": parameters.child(kind, REQUIRED).take("amount", int, REQUIRED), **bounds}
    else:
        given.lost(None, f"import knows no policy {quoted(kind)}, so the Fleet stays at its replicas")
    parameters.lose_rest(f"the policy's type is {quoted(kind)}")
    return scaling


def _forwarder(given: Fields, game: str | None) -> Json | None:
    options = given.child("options")
    milliseconds = options.take("timeout", int)
    forwarder = {
        "name": given.take("name", str, REQUIRED),
        "address": given.take("address", str, REQUIRED),
        "game": game,
        "timeoutSeconds": milliseconds / 1000 if milliseconds else None,
        "metadata": options.take("metadata", Json),
    }
    kind, is_enabled = given.take("type", str, "gRPC"), given.take("enable", bool, False)
    if kind.lower() != "grpc" or not is_enabled:
        given.lost(None, "only gRPC is spoken" if is_enabled else "it is not enabled")
        return None
    return without_empty(forwarder)

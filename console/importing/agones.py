"""From an Agones Fleet to ours."""

from collections.abc import Mapping
from typing import Any, Literal

from deadreckon.console.importing.fields import REQUIRED, Fields, Strings, without_empty
from deadreckon.console.importing.pod_specs import pod_spec_of
from deadreckon.console.importing.ports import named_ports, write_ports
from deadreckon.schemas import names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.fleet_ports import PortRange

DEFAULT_RANGE = "default"

_FLEET_LABEL = "agones.dev/fleet"
_WRITTEN_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_WRITTEN_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "agones.dev/sdk-version")
_SDK_PORTS = {"grpcPort": (names.SDK_GRPC_PORT, 9357), "httpPort": (names.SDK_HTTP_PORT, 9358)}
_Scheduling = Literal["Packed", "Distributed", ""]


def metadata_of(found: Fields) -> Json:
    """Without what the cluster wrote into an object that was applied."""
    found.take_each(apiVersion=str, kind=str)
    metadata = found.child("metadata", REQUIRED)
    annotations = metadata.take("annotations", Strings, {})
    written = [*metadata.leave_out(*_WRITTEN_METADATA), *found.leave_out("status")]
    written += [f"the annotation {key}" for key in _WRITTEN_ANNOTATIONS if annotations.pop(key, None) is not None]
    if written:
        found.note(None, f"left out what the cluster wrote: {', '.join(written)}")
    for key in ("ownerReferences", "finalizers"):
        metadata.lose(key, "it belongs to the old object")
    prefix = metadata.take("generateName", str, "").rstrip("-.")
    if not (name := metadata.take("name", str) or prefix):
        raise metadata.fault("name", "is required")
    if prefix:
        metadata.note("generateName", f"a Fleet is applied by its name, which is {quoted(name)}")
    return without_empty(
        {"name": name, **metadata.take_each(namespace=str, labels=Strings), "annotations": annotations}
    )


def from_agones(found: Fields, ranges: Mapping[str, PortRange]) -> tuple[Json, Json]:
    """The Fleet's metadata and spec."""
    metadata, given = metadata_of(found), found.child("spec", REQUIRED)
    template = given.child("template", REQUIRED)
    server = template.child("spec", REQUIRED)
    pod_template = server.child("template", REQUIRED)
    pod = _pod(pod_template)
    spec = {
        "replicas": given.take("replicas", int, 0),
        **_surges(given.child("strategy")),
        "scheduling": _scheduling(given, server),
        "portRange": ranges[DEFAULT_RANGE].to_json() if DEFAULT_RANGE in ranges else None,
        "sdk": "agones",
        "container": _server_container(server, pod),
        "health": _health(server.child("health")),
        "counters": _contents(server.child("counters"), count=int, capacity=int),
        "lists": _contents(server.child("lists"), values=list[str], capacity=int),
    }
    room_metadata = _room_metadata(template.child("metadata"), pod_template.child("metadata"), metadata["name"])
    spec = without_empty(spec) | {"template": {"metadata": room_metadata, "spec": pod}}
    write_ports(spec, _ports(server, ranges))
    _sdk_server(server.child("sdkServer"), spec)
    _eviction(server.child("eviction"))
    server.lose("players", "the SDK's player tracking is not served; use a list or a counter")
    given.lose("allocationOverflow", "rooms of an old version get no labels or annotations for it")
    given.lose("priorities", "only ready rooms are scaled down, by their node; a request can give its own priorities")
    return metadata, spec


def _pod(template: Fields) -> Json:
    pod = pod_spec_of(template)
    if pod.get("serviceAccountName") == "agones-sdk":
        template.note("spec", "the service account agones-sdk goes when Agones is uninstalled; the sidecar needs none")
    elif not (pod.get("serviceAccountName") or pod.get("serviceAccount")):
        # Agones hides the token from such a server.
        pod.setdefault("automountServiceAccountToken", False)
    for container in pod["containers"]:
        request = _within(container, "livenessProbe", "httpGet")
        if request.get("path") == "/gshealthz":
            del container["livenessProbe"]
            template.lost(
                "spec", f"the livenessProbe of {quoted(container['name'])} asks Agones' sidecar; set `health`"
            )
    return pod


def _within(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _server_container(server: Fields, pod: Json) -> str | None:
    name = server.take("container", str)
    if len(pod["containers"]) == 1:
        if name and name != pod["containers"][0]["name"]:
            server.note("container", "left out: the only container is the server, as in Agones")
        return None
    if name not in [each["name"] for each in pod["containers"]]:
        raise server.fault("container", "should name the server's container, since there are several")
    return str(name)


def _surges(strategy: Fields) -> Json:
    if strategy.take("type", Literal["RollingUpdate", "Recreate", ""]) == "Recreate":
        strategy.lost(
            "type", "Recreate: all rooms are replaced at once, but an old one goes only when a new one serves"
        )
        strategy.lose("rollingUpdate", "Recreate does not use it")
        return {"maxSurge": "100%", "downSurge": "100%"}
    rolling = strategy.child("rollingUpdate")
    return {
        "maxSurge": rolling.take("maxSurge", int | str, "25%"),
        "downSurge": rolling.take("maxUnavailable", int | str, "25%"),
    }


def _scheduling(fleet: Fields, server: Fields) -> str:
    wanted = fleet.take("scheduling", _Scheduling)
    if wanted == "Packed":
        fleet.note("scheduling", "matches gather on few nodes; pods do too if the policy's placement.strategy is pack")
    if server.take("scheduling", _Scheduling) not in (None, "", wanted or "Packed"):
        server.note("scheduling", "left out: the fleet's own applies, as in Agones")
    return "spread" if wanted == "Distributed" else "pack"


def _health(health: Fields) -> Json:
    numbers = health.take_each(initialDelaySeconds=int, periodSeconds=int, failureThreshold=int)
    # Agones takes its default for a number that is not positive.
    return health.take_each(disabled=bool) | {key: number for key, number in numbers.items() if number > 0}


def _contents(declared: Fields, **kinds: Any) -> Json:
    return {name: declared.child(name).take_each(**kinds) for name in declared.keys()}  # noqa: SIM118 - not a dict


def _room_metadata(of_server: Fields, of_pod: Fields, fleet: str) -> Json:
    """A room is both, and selectors see the GameServer's."""
    merged: Json = {}
    for kind in ("labels", "annotations"):
        ours, pods = of_server.take(kind, Strings, {}), of_pod.take(kind, Strings, {})
        for key in (key for key in pods if ours.get(key, pods[key]) != pods[key]):
            of_pod.lost(kind, f"{quoted(key)} has another value in the GameServer's, which is kept")
        merged[kind] = pods | ours
        if ours and kind == "annotations":
            of_server.note(kind, "the server sees them, but an allocation's answer lacks them; it has the labels")
    for each in (of_server, of_pod):
        for key in ("name", "generateName", "namespace"):
            if each.take(key, str):
                each.note(key, "left out: the fleet names its rooms, as in Agones")
    merged["labels"][_FLEET_LABEL] = fleet
    return without_empty(merged)


def _ports(server: Fields, ranges: Mapping[str, PortRange]) -> list[Json]:
    read = [(each, port) for each in server.children("ports") if (port := _port(each, ranges))]
    return named_ports(read)


def _port(given: Fields, ranges: Mapping[str, PortRange]) -> Json | None:
    policy = (given.take("portPolicy", Literal["Dynamic", "Static", "Passthrough", "None", ""]) or "Dynamic").lower()
    port = {
        "name": given.take("name", str, ""),
        "policy": None if policy == "dynamic" else policy,
        "protocol": given.take("protocol", Literal["UDP", "TCP", "TCPUDP", "SCTP", ""]) or "UDP",
        "container": given.take("container", str),
        "containerPort": given.take("containerPort", int) or None,
        "hostPort": given.take("hostPort", int) or None,
    }
    range_name = given.take("range", str) or DEFAULT_RANGE
    if range_name != DEFAULT_RANGE and policy in ("dynamic", "passthrough"):
        if range_name in ranges:
            port["range"] = ranges[range_name].to_json()
        else:
            given.lost(
                "range",
                f"its numbers are in Agones' Helm values; give --port-range {quoted(f'{range_name}=START-END')}",
            )
    if policy != "static" and port.pop("hostPort"):
        given.lost("hostPort", "only a Static port has one")
    if policy == "none" and not port["containerPort"]:
        given.lost(None, "it has no number")
        return None
    if policy != "passthrough" and not port["containerPort"]:
        raise given.fault("containerPort", "is required")
    if policy == "static" and not port["hostPort"]:
        raise given.fault("hostPort", "is required for a Static port")
    return {"name": port["name"]} | without_empty(port)


def _sdk_server(given: Fields, spec: Json) -> None:
    pod = spec["template"]["spec"]
    server = next((each for each in pod["containers"] if each["name"] == spec.get("container")), pod["containers"][0])
    for key, (variable, default) in _SDK_PORTS.items():
        if (number := given.take(key, int) or default) == default:
            continue
        if pod.get("hostNetwork"):
            given.lost(key, f"on the node's network each room gets its own, in {variable}")
        else:
            others = [each for each in server.get("env", ()) if each.get("name") != variable]
            server["env"] = [{"name": variable, "value": str(number)}, *others]
    if given.take("logLevel", str) not in (None, "", "Info"):
        given.lost("logLevel", "the sidecar logs at one level")


def _eviction(given: Fields) -> None:
    if given.take("safe", Literal["Always", "OnUpgrade", "Never", ""]) in ("Always", "OnUpgrade"):
        given.lost("safe", "a room with a match is never evicted, so a drain waits for the match")

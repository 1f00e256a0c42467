import json
from pathlib import Path

import pytest
import yaml

from deadreckon.console.importing.conversion import import_manifests
from deadreckon.console.importing.output import as_yaml
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.fleet_ports import PortRange
from tests.support.programs import deadreckon

AGONES, MAESTRO = (Path(__file__).with_name(name) for name in ("agones.yaml", "maestro.yaml"))


@pytest.fixture
def convert(tmp_path):
    def run(*documents, ranges=None):
        for index, document in enumerate(documents):
            (tmp_path / f"{index}.yaml").write_text(document if isinstance(document, str) else json.dumps(document))
        fleets, remarks = import_manifests([str(tmp_path)], ranges or {})
        return fleets, losses(remarks)

    return run


def losses(remarks):
    return [remark.field for remark in remarks if remark.is_loss]


def agones(server=None, pod=None, metadata=None, **spec):
    template = {"spec": {"containers": [{"name": "server", "image": "game"}], **(pod or {})}}
    spec["template"] = {"spec": {"template": template, **(server or {})}}
    return {"apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": {"name": "a", **(metadata or {})}, "spec": spec}


def autoscaler(policy, **metadata):
    return {
        "apiVersion": "autoscaling.agones.dev/v1",
        "kind": "FleetAutoscaler",
        "metadata": {"name": "s", **metadata},
        "spec": {"fleetName": "a", "policy": policy},
    }


def buffer(size):
    return {"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": 2, "maxReplicas": 9}}


def test_an_agones_fleet_and_its_autoscaler_become_one_fleet():
    [fleet], remarks = import_manifests([str(AGONES)], {})
    assert fleet == yaml.safe_load("""
        apiVersion: deadreckon.io/v1alpha1
        kind: Fleet
        metadata: {name: duel, labels: {team: blue}}
        spec:
          replicas: 1
          autoscaling: {list: players, buffer: 12, min: 2, max: 10}
          maxSurge: 25%
          downSurge: 3
          scheduling: spread
          sdk: agones
          container: server
          health: {periodSeconds: 20}
          lists: {players: {capacity: 8}}
          ports:
            - {name: game, protocol: TCPUDP, containerPort: 7777}
            - {name: voice-for-everyone, policy: passthrough, protocol: UDP}
          template:
            metadata: {labels: {map: dust, agones.dev/fleet: duel}, annotations: {scrape: "yes"}}
            spec:
              automountServiceAccountToken: false
              containers:
                - {name: logs, image: "example.invalid/logs:1", ports: [{containerPort: 9090}]}
                - name: server
                  image: example.invalid/duel:1
                  env: [{name: AGONES_SDK_GRPC_PORT, value: "9400"}, {name: RATE, value: "1e3"}]
    """)
    assert losses(remarks) == ["spec.template.spec.eviction.safe", "spec.allocationOverflow"]
    assert "ConfigMap (1)" in str(remarks[-1])


def test_a_maestro_scheduler_becomes_a_fleet():
    [fleet], remarks = import_manifests([str(MAESTRO)], {})
    assert fleet["spec"] == yaml.safe_load("""
        replicas: 0
        autoscaling: {readyTarget: 0.25, min: 2}
        maxSurge: 2
        downSurge: 2
        portRange: {start: 40000, end: 40100}
        template:
          metadata: {labels: {region: eu}}
          spec:
            terminationGracePeriodSeconds: 100
            tolerations: [{key: dedicated, operator: Equal, value: games, effect: NoSchedule}]
            containers:
              - name: server
                image: example.invalid/brawl:1
                command: [./run]
                env: [{name: MODE, value: ranked}]
                resources: {requests: {cpu: 100m}}
                ports: [{name: play, containerPort: 5050, protocol: UDP}]
    """)
    assert losses(remarks) == ["autoscaling.cooldown", "forwarders[0]"]


def test_an_answer_of_maestros_api_in_snake_case(convert):
    port = {"name": "play", "protocol": "tcp", "port": 80, "host_port_range": {"start": 10, "end": 20}}
    forwarder = {"name": "mm", "enable": True, "type": "gRPC", "address": "mm:9", "options": {"timeout": "1500"}}
    policy = {"type": "fixedBuffer", "parameters": {"fixed_buffer": {"amount": 4}}}
    scheduler = {
        "name": "b",
        "game": "punch",
        "state": "in-sync",
        "spec": {"version": "v1.0.0", "containers": [{"name": "c", "image": "i", "ports": [port]}]},
        "forwarders": [forwarder],
        "autoscaling": {"enabled": True, "min": 1, "max": 9, "policy": policy},
        "match_allocation": {"max_matches": 3},
    }
    [fleet], lost = convert({"scheduler": scheduler})
    assert fleet["spec"]["forwarders"] == [{"name": "mm", "address": "mm:9", "game": "punch", "timeoutSeconds": 1.5}]
    assert fleet["spec"]["autoscaling"] == {"buffer": 4, "min": 1, "max": 9}
    assert (fleet["spec"]["ports"][0]["range"], lost) == ({"start": 10, "end": 20}, [])
    assert fleet["spec"]["counters"] == {"matches": {"capacity": 3}}


@pytest.mark.parametrize(
    ("first", "second", "server"),
    [
        ([], [("play", "tcp")], "second"),
        ([("metrics", "tcp")], [("play", "udp")], "second"),
        ([("statsd", "udp")], [("clientPort", "tcp")], "second"),
        ([("play", "udp")], [("voice", "udp")], "first"),
        ([], [], "first"),
    ],
)
def test_a_schedulers_server_is_told_from_its_sidecars_by_its_ports(tmp_path, first, second, server):
    containers = [
        {"name": name, "image": "i", "ports": [{"name": n, "protocol": p, "port": number} for n, p in ports]}
        for name, ports, number in (("first", first, 80), ("second", second, 81))
    ]
    (tmp_path / "s.yaml").write_text(json.dumps({"name": "s", "game": "g", "spec": {"containers": containers}}))
    [fleet], remarks = import_manifests([str(tmp_path)], {})
    assert fleet["spec"]["container"] == server
    assert f"spec.containers[{int(server == 'second')}]" in [remark.field for remark in remarks]


def test_a_variable_that_may_hold_maestros_address_is_named(tmp_path):
    values = {"MAESTRO_URL": "http://api", "ROOMS": "https://maestro.svc", "MAESTRO_PING": "10", "CDN": "http://cdn"}
    container = {"name": "c", "image": "i", "environment": [{"name": n, "value": v} for n, v in values.items()]}
    (tmp_path / "s.yaml").write_text(json.dumps({"name": "s", "game": "g", "spec": {"containers": [container]}}))
    named = [remark.field for remark in import_manifests([str(tmp_path)], {})[1] if "environment" in remark.field]
    assert named == [f"spec.containers[0].environment[{index}].value" for index in (0, 1)]


def test_a_scheduler_of_maestro_9(convert):
    [fleet], lost = convert("""
        name: old
        game: punch
        image: old:1
        cmd: [./run]
        occupiedTimeout: 60
        env: [{name: A, value: 1, valueFrom: {secretKeyRef: {name: "", key: ""}}}]
        ports: [{containerPort: 80, protocol: UDP, name: play}]
        autoscaling: {min: 3, max: 0, up: {delta: 2, trigger: {usage: 70}}}
    """)
    assert fleet["spec"]["autoscaling"] == {"readyTarget": 0.3, "min": 3}
    [container] = fleet["spec"]["template"]["spec"]["containers"]
    assert (container["command"], container["env"]) == (["./run"], [{"name": "A", "value": "1"}])
    assert lost == ["autoscaling.up.delta", "occupiedTimeout"]


def objects_in(value, path=""):
    if isinstance(value, dict):
        yield path, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from objects_in(item, f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".lstrip("."))


@pytest.mark.parametrize("sample", [AGONES, MAESTRO])
def test_a_field_that_import_has_never_heard_of_is_carried_or_named_wherever_it_is(sample, tmp_path):
    documents = [each for each in yaml.safe_load_all(sample.read_text()) if each.get("kind") != "ConfigMap"]
    for path, found in [pair for document in documents for pair in objects_in(document)]:
        found["novelty"] = {} if path.endswith(".lists") else "new"
        (tmp_path / "in.json").write_text(json.dumps(documents))
        del found["novelty"]
        fleets, remarks = import_manifests([str(tmp_path)], {})
        is_named = any(f"{path}.novelty".lstrip(".").startswith(field) for field in losses(remarks) if field)
        assert is_named or "novelty" in json.dumps(fleets), path


def test_a_note_says_that_the_matchmaker_does_not_get_the_game_servers_annotations(tmp_path):
    annotated = agones()
    annotated["spec"]["template"]["metadata"] = {"annotations": {"build": "41"}}
    (tmp_path / "fleet.json").write_text(json.dumps(annotated))
    _, remarks = import_manifests([str(tmp_path)], {})
    assert ("spec.template.metadata.annotations", False) in [(each.field, each.is_loss) for each in remarks]


def test_a_list_from_kubectl_loses_what_the_cluster_wrote(convert):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "agones.dev/sdk-version": "1", "a": "b"}
    written = {"uid": "u", "resourceVersion": "7", "managedFields": [{}], "annotations": annotations, "namespace": "eu"}
    applied = agones({"health": {}, "sdkServer": {}}, metadata=written) | {"status": {"replicas": 1}}
    applied["spec"]["template"]["metadata"] = {"creationTimestamp": None}
    room = {"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"ownerReferences": [{"kind": "x"}]}}
    [fleet], lost = convert({"apiVersion": "v1", "kind": "List", "items": [applied, room]})
    assert (fleet["metadata"], lost) == ({"name": "a", "namespace": "eu", "annotations": {"a": "b"}}, [])


@pytest.mark.parametrize(
    ("policy", "scaling", "lost"),
    [
        (buffer(5), {"buffer": 5, "min": 2, "max": 9}, []),
        (buffer("30%"), {"readyTarget": 0.3, "min": 2, "max": 9}, []),
        ({"type": "Webhook", "webhook": {"url": "u"}}, None, ["spec.policy.webhook", "spec"]),
        (
            {"type": "Chain", "chain": [{"type": "Schedule", "schedule": {}}, buffer(1), {"type": "Wasm"}]},
            {"buffer": 1, "min": 2, "max": 9},
            ["spec.policy.chain[0].schedule", "spec.policy.chain[2].type"],
        ),
        (
            {"type": "Counter", "counter": {"key": "seats", "bufferSize": "50%", "maxCapacity": 5000}},
            {"counter": "seats", "readyTarget": 0.5, "min": 1, "max": 5},
            [],
        ),
        (
            {"type": "List", "list": {"key": "seats", "bufferSize": 1, "maxCapacity": 9}},
            None,
            ["spec.policy.list.key", "spec"],
        ),
    ],
)
def test_an_autoscaler_in_another_file(convert, policy, scaling, lost):
    [fleet], named = convert(autoscaler(policy), agones({"counters": {"seats": {"count": None}}}))
    assert (fleet["spec"].get("autoscaling"), named) == (scaling, lost)


def test_an_autoscaler_keeps_to_its_namespace(convert):
    eu, us = (agones(metadata={"namespace": name}) for name in ("eu", "us"))
    fleets, lost = convert(eu, us, autoscaler(buffer(1), namespace="us"), autoscaler(buffer(2)))
    assert ([each["spec"].get("autoscaling", {}).get("buffer") for each in fleets], lost) == ([None, 1], [""])


def test_plain_ports_go_into_the_template_and_get_names(convert):
    ports = [{"containerPort": 1}, {"containerPort": 2, "portPolicy": "Static", "hostPort": 9, "protocol": "TCP"}]
    [fleet], _ = convert(agones({"ports": ports}))
    assert fleet["spec"]["template"]["spec"]["containers"][0]["ports"] == [
        {"name": "default", "containerPort": 1, "protocol": "UDP"},
        {"name": "port-2", "containerPort": 2, "hostPort": 9, "protocol": "TCP"},
    ]


def test_a_port_of_the_pod_alone_is_not_opened_on_the_node(convert):
    [fleet], _ = convert(agones(pod={"containers": [{"name": "s", "image": "i", "ports": [{"containerPort": 9}]}]}))
    assert fleet["spec"]["ports"] == []


def test_a_generated_name_becomes_a_fixed_one(convert):
    [fleet], _ = convert(agones(metadata={"name": None, "generateName": "duel-"}))
    assert fleet["metadata"] == {"name": "duel"}


def test_a_named_range_needs_its_numbers(convert):
    given = agones({"ports": [{"name": "a", "containerPort": 1, "range": "web"}]})
    assert convert(given)[1] == ["spec.template.spec.ports[0].range"]
    ranges = {"web": PortRange(start=1, end=2), "default": PortRange(start=3, end=4)}
    [fleet], lost = convert(given, ranges=ranges)
    assert (fleet["spec"]["ports"][0]["range"]["end"], fleet["spec"]["portRange"]["end"], lost) == (2, 4, [])


def test_values_mean_to_kubectl_what_they_did(convert):
    [fleet], _ = convert(yaml.dump(agones(pod={"hostPID": True, "priority": 1})).replace("true", "yes"))
    assert fleet["spec"]["template"]["spec"]["hostPID"] is True
    assert (
        as_yaml([["1e3", "y", "0o17", "089", "1.2.3", 0.5]])
        == "---\n- '1e3'\n- 'y'\n- '0o17'\n- '089'\n- 1.2.3\n- 0.5\n"
    )


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        (agones(replicas="many"), r"0.yaml, line 1: Fleet a: spec.replicas: should be a valid integer"),
        (agones({"ports": [{"name": "a"}]}), r"spec.template.spec.ports\[0\].containerPort: is required"),
        (agones(pod={"containers": [{"name": "a", "image": "i"}] * 2}), "should name the server's container"),
        (agones(pod={"containers": [{"name": "a"}]}), r"containers\[0\].image: is required"),
        (agones(metadata={"name": ""}), "metadata.name: is required"),
        (agones(metadata={"name": "a" * 60}), "invalid Fleet: metadata.name"),
        ([agones(), autoscaler(buffer("100%"))], "bufferSize: '100%' is neither"),
        ({"name": "a", "game": "g"}, "scheduler a: spec: is required"),
    ],
)
def test_what_cannot_become_a_fleet_is_an_error(convert, document, problem):
    with pytest.raises(BadInput, match=problem):
        convert(document)


def test_the_command_prints_fleets_and_remarks_apart_and_strict_fails_on_a_loss():
    result = deadreckon("import", "--strict", "-", MAESTRO, stdin=AGONES.read_text())
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(result.stdout)] == ["duel", "brawl"]
    assert "standard input: Fleet duel: spec.allocationOverflow: not carried over: " in result.stderr
    assert result.returncode == 1

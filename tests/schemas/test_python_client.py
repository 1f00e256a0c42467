"""What the Python client writes gives the same facts as the API server's JSON that it was made from."""

import json
import re
from datetime import datetime
from types import SimpleNamespace

import pytest
from kubernetes_asyncio import client, watch

from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.kinds.registry import KINDS
from deadreckon.schemas.objects import trim
from deadreckon.schemas.python_client import in_api_spelling
from deadreckon.streams.records import read_record, to_journal

OWN_KEYS = {"team_name": "a_b", "node_name": "x", "labels": "y", "camelCase": "z"}
AMOUNTS = {"cpu": "2", "example.com/my_gpu": "1"}
TIME = "2026-01-01T00:00:05+00:00"
SELECTOR = {"matchLabels": OWN_KEYS}
NODES = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "my_zone", "operator": "In", "values": ["a_1"]}]}]}
CONTAINER = {
    "name": "main",
    "image": "web:1",
    "env": [{"name": "MY_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
    "resources": {"requests": AMOUNTS, "limits": AMOUNTS},
    "ports": [{"containerPort": 80, "hostPort": 8080, "hostIP": "10.0.0.1"}],
    "livenessProbe": {"exec": {"command": ["true"]}},
}
BODIES = {
    "Pod": {
        "spec": {
            "nodeName": "n1",
            "hostPID": True,
            "containers": [CONTAINER],
            "nodeSelector": OWN_KEYS,
            "overhead": AMOUNTS,
            "volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "d", "persistentVolumeClaim": {"claimName": "c"}}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": NODES}},
            "topologySpreadConstraints": [
                {"maxSkew": 1, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": SELECTOR}
            ],
        },
        "status": {"phase": "Running", "startTime": TIME, "hostIP": "10.0.0.1", "podIPs": [{"ip": "10.1.0.1"}]},
    },
    "Node": {"spec": {"podCIDR": "10.1.0.0/24", "providerID": "x"}, "status": {"allocatable": AMOUNTS}},
    "PodDisruptionBudget": {
        "apiVersion": "policy/v1",
        "spec": {"maxUnavailable": 1, "selector": SELECTOR},
        "status": {"disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2},
    },
    "PersistentVolume": {"spec": {"capacity": AMOUNTS, "accessModes": [], "nodeAffinity": {"required": NODES}}},
    "PersistentVolumeClaim": {"spec": {"accessModes": ["ReadWriteOncePod"], "volumeName": "v"}},
    "Namespace": {"spec": {"finalizers": ["kubernetes"]}},
    "DaemonSet": {
        "apiVersion": "apps/v1",
        "spec": {
            "selector": SELECTOR,
            "template": {
                "metadata": {"labels": OWN_KEYS},
                "spec": {"containers": [CONTAINER], "nodeSelector": OWN_KEYS},
            },
        },
    },
}


def served(kind):
    metadata = {"name": "x", "uid": "u", "resourceVersion": "7", "creationTimestamp": TIME, "labels": OWN_KEYS}
    metadata["annotations"] = {"deadreckon.io/checks": "load_test", **OWN_KEYS}
    metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "o", "controller": True}]
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **BODIES[kind]}


def facts(document, default=str):
    return [each.fact for each in read_record(None, json.dumps(document, default=default).encode())]


@pytest.fixture
async def to_model():
    async with client.ApiClient() as api:
        yield lambda found: api.deserialize(SimpleNamespace(data=json.dumps(found)), f"V1{found['kind']}")


@pytest.mark.parametrize("kind", BODIES)
async def test_to_dict_gives_the_same_fact_however_it_is_wrapped(to_model, kind):
    found = served(kind)
    (expected,) = facts(found)
    written = to_model(found).to_dict()
    assert in_api_spelling(written) == found
    assert trim(kind, written) == trim(kind, found)
    assert [admit(event).fact for event in unwrap(written)] == [expected]

    bare = {key: value for key, value in found.items() if key not in ("kind", "apiVersion")}
    page = {"apiVersion": found["apiVersion"], "kind": f"{kind}List", "metadata": {"continue": "x"}, "items": [bare]}
    listed = to_model(page).to_dict()
    assert listed["items"][0]["kind"] is None
    named = [written, listed, {"type": expected["type"], "data": written}]
    unnamed = [listed["items"], {"type": "ADDED", "object": listed["items"][0]}]
    # Without its kind, a DaemonSet looks like any other workload.
    for form in named if kind == "DaemonSet" else named + unnamed:
        assert facts(form) == facts(form, datetime.isoformat) == [expected]


async def test_a_watch_event_is_read_from_its_raw_object():
    async with watch.Watch() as watching:
        event = watching.unmarshal_event(json.dumps({"type": "DELETED", "object": served("Pod")}), "V1Pod")
    expected = facts({"type": "pod.deleted", "data": served("Pod")})
    assert facts(event) == facts({"type": "DELETED", "raw_object": event["raw_object"]}) == expected


async def test_the_rest_of_a_pod_with_an_unreadable_field_still_fills_its_node(to_model):
    written = to_model(served("Pod")).to_dict()
    written["spec"]["priority"] = "high"
    (result,) = read_record(None, json.dumps(written, default=str).encode())
    assert (result.field, to_journal(result).fact["data"]["node"]) == ("data.spec.priority", "n1")


def test_no_kind_of_kubernetes_is_taken_for_a_misspelling_of_ours():
    kinds = {name.removeprefix("V1").removesuffix("List") for name in dir(client) if re.match("V1[A-Z]", name)}
    kinds = sorted(kind for kind in kinds - KINDS.keys() if hasattr(getattr(client, f"V1{kind}", None), "kind"))
    skipped = []
    assert list(unwrap([{"kind": kind, "metadata": {"name": "x"}} for kind in kinds], skipped.append)) == []
    assert skipped == kinds
    assert {"Service", "VolumeAttributesClass", "PodTemplate"} <= set(kinds)

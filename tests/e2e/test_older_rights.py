"""This release, with the rights that the chart of release 0.4.0 gave."""

import contextlib
import json
import re
from collections import Counter

import pytest

from deadreckon.cluster.actuator.routes import actuator_needs
from deadreckon.cluster.rights import Feature, Right
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from deadreckon.schemas.stored.versions import LOGIC
from tests.support import manifests
from tests.support.limited_user import LimitedUser
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

# group, resources, verbs
RULES = [
    ("", "nodes pods namespaces persistentvolumeclaims persistentvolumes", "list watch"),
    ("policy", "poddisruptionbudgets", "list watch get create delete"),
    ("deadreckon.io", "fleets", "list watch get patch"),
    ("lifecycle.keptn.sh", "keptnworkloadversions", "list watch"),
    ("apps", "deployments replicasets statefulsets daemonsets", "get"),
    ("batch", "jobs", "get"),
    ("", "pods", "get create patch delete"),
    ("", "pods/binding pods/eviction", "create"),
    ("", "pods/status", "patch"),
    ("", "nodes", "get patch delete"),
    ("events.k8s.io", "events", "create"),
    ("deadreckon.io", "fleets/status", "patch"),
    ("deadreckon.io", "rooms", "create patch"),
    ("apps", "controllerrevisions", "get list create delete"),
]
OLDER = {
    Right(group, *resource.partition("/")[::2], verb)
    for group, resources, verbs in RULES
    for resource in resources.split()
    for verb in verbs.split()
}
NEWER = {right for _, right in watcher_needs() + actuator_needs(has_remove_hook=False)} - OLDER
DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
SIZE = {"storage": "1Gi"}


def made(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


@contextlib.contextmanager
def devices_and_a_class(kube):
    """`kube` would leave these to the next test."""
    pool = {"name": "n1", "generation": 1, "resourceSliceCount": 1}
    offered = {"driver": "gpu.example.com", "nodeName": "n1", "pool": pool, "devices": [{"name": "gpu-0"}]}
    wanted = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    binding = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    items = [
        made("storage.k8s.io/v1", "StorageClass", "late", **binding),
        made("resource.k8s.io/v1", "DeviceClass", "gpu", spec={}),
        made("resource.k8s.io/v1", "ResourceSlice", "n1", spec=offered),
        made("resource.k8s.io/v1", "ResourceClaim", "gpu", spec=wanted),
    ]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    kube.kubectl("create", "-f", "-", stdin=listed)
    try:
        yield
    finally:
        kube.kubectl("patch", "resourceclaim/gpu", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
        kube.kubectl("delete", "--wait=false", "-f", "-", stdin=listed)


def create_workloads(kube):
    for name in ("n1", "n2"):
        kube.create(manifests.node(name))
    on_n2 = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n2"]}]}
    where = {"hostPath": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_n2]}}}
    kube.create(made("v1", "PersistentVolume", "disk", spec={**DISK, "capacity": SIZE, **where}))
    for name, volume in (("bound", "disk"), ("unbound", "")):
        spec = {**DISK, "resources": {"requests": SIZE}, "volumeName": volume}
        kube.create(made("v1", "PersistentVolumeClaim", name, spec=spec))
        if volume:
            kube.patch("PersistentVolumeClaim", name, {"status": {"phase": "Bound"}}, subresource="status")
        kube.create(manifests.pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}]))
    kube.create(manifests.pod("plain"))
    kube.create(manifests.pod("device", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    kube.create(manifests.pod("member", labels={"scheduling.x-k8s.io/pod-group": "job"}))


def test_newer_features_are_off_and_say_so_until_their_rights_are_granted(kube, deployment, tmp_path):
    def node_of(name):
        return eventually(lambda: kube.get("Pod", name)["spec"].get("nodeName"), f"the bind of {name}")

    def waits_for(name, words):
        eventually(lambda: words in str(kube.get("Pod", name)["status"].get("conditions")), f"{name} names {words}")
        assert "nodeName" not in kube.get("Pod", name)["spec"]

    def selected_node():
        metadata = kube.get("PersistentVolumeClaim", "unbound")["metadata"]
        return metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")

    user = LimitedUser(kube)
    user.grant(OLDER)
    create_workloads(kube)
    with devices_and_a_class(kube):
        up = deployment._start("up", "--kubeconfig", user.kubeconfig, "--data-dir", tmp_path / "data").ready()
        assert node_of("plain")
        assert node_of("bound") == "n2"
        waits_for("unbound", "storageclasses.storage.k8s.io")
        waits_for("device", "we may not list it")
        waits_for("member", "may the watcher list it")
        assert up.is_ready()

        user.grant(NEWER)
        assert node_of("device") == "n1"
        eventually(selected_node, "the claim is handed to its provisioner")
        assert up.is_ready()
        up.stop()
    # The fixture takes a refused request for a gap in the chart's role.
    deployment.roles.remove(up)
    assert deployment.entries()[-1].logic == LOGIC

    log = up.log.read_text()
    assert not re.search("Traceback|ERROR", log)
    refused = Counter(re.findall(r'cannot list resource "(\w+)" in API group "(.*?)"', log))
    assert refused == {(right.plural, right.group): 1 for _, right in watcher_needs() if right in NEWER}
    warned = Counter(re.findall(r"no cluster-wide rights for (.*?):", log))
    assert {warned[feature] for feature in (Feature.VOLUMES, Feature.DEVICES, Feature.GANGS, Feature.POOLS)} == {1}

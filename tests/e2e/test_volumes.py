"""Kubernetes' own volume, ephemeral-volume and StatefulSet controllers. Only the provisioner is a stand-in."""

import pytest

from tests.e2e.held_writes import swallowing_writes
from tests.e2e.truth import placement
from tests.support import manifests
from tests.support.programs import eventually
from tests.support.volumes import DRIVER, HOST, SELECTED_NODE, ZONE, local_class, storage_class, volume

pytestmark = pytest.mark.integration

CONTROLLERS = ("persistentvolume-binder", "ephemeral-volume", "statefulset")
CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


def manifest(kind, seen):
    fields = {key: value for key, value in seen["data"].items() if key != "status"}
    return {**fields, "kind": kind, "metadata": {"name": fields["metadata"]["name"]}}


def asking(of):
    return {"storageClassName": of, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}}


def stateful_set(replicas):
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": asking("fast")}}}
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": manifests.template(labels={"app": "db"}, volumes=[scratch]),
        "volumeClaimTemplates": [{"metadata": {"name": of}, "spec": asking(of)} for of in ("local", "fast")],
    }
    return {"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}


class Provisioner:
    """It acts when it is called, and gives up on the first ephemeral claim that it sees."""

    def __init__(self, kube):
        self._kube, self.refused = kube, None

    def __call__(self):
        for claim in self._kube.items(CLAIM):
            metadata = claim["metadata"]
            name, annotations = metadata["name"], metadata.get("annotations", {})
            is_asked = annotations.get("volume.kubernetes.io/storage-provisioner") == DRIVER
            if not (is_asked and SELECTED_NODE in annotations):
                continue
            if name.endswith("-tmp") and not self.refused:
                self.refused = metadata
                self._kube.patch(CLAIM, name, {"metadata": {"annotations": {SELECTED_NODE: None}}})
            else:
                self.make_volume(metadata)

    def make_volume(self, claim):
        reference = {"namespace": "default", "name": claim["name"], "uid": claim["uid"]}
        node = claim["annotations"][SELECTED_NODE]
        made = volume(f"for-{claim['name']}", "fast", on=node, driver=DRIVER, claimRef=reference)
        if not self._kube.get(VOLUME, f"for-{claim['name']}"):
            self._kube.create(manifest(VOLUME, made))


def kind_of(path):
    return path.split("/")[-2] if "/persistentvolume" in path else None


def test_a_stateful_set_gets_its_volumes_through_an_actuator_that_is_killed_mid_write(kube, deployment, tmp_path):
    for name, zone in {"n1": "a", "n2": "a", "n3": "a", "far": "b", "bare": "a"}.items():
        kube.create(manifests.node(name, labels={ZONE: zone}))
        if name != "bare":
            kube.create(manifest(VOLUME, volume(f"disk-{name}", on=name, local={"path": "/disk"})))
    for each in (local_class(), storage_class("fast", zones=["a"])):
        kube.create(manifest("StorageClass", each))
    provisioner = Provisioner(kube)
    (policy := tmp_path / "quick.yaml").write_text("{commands: {repeatSeconds: 2}}")

    with kube.also_running(CONTROLLERS), swallowing_writes(kube, kind_of) as (proxy, kept):
        roles = deployment.worker(), deployment.watch(), deployment.actuate(kube.write_kubeconfig("proxied", "", proxy))
        for role in roles:
            role.ready()
        deployment.run("policy", "apply", policy)
        kube.create(stateful_set(4))
        # Three pods have a write for each of three claims.
        eventually(lambda: len(kept) == 7, "two writes have landed, and the rest are on their way")
        roles[-1].kill()
        assert not any(placement(kube).values())

        deployment.actuate()

        def hosts():
            provisioner()
            return sorted(filter(None, placement(kube).values()))

        eventually(lambda: len(hosts()) >= 2, "the pods whose provisioner works are bound")
        refused = provisioner.refused
        eventually(
            lambda: "ProvisioningFailed" in {each["reason"] for each in kube.events(refused["name"])}, "a warning"
        )
        # Sooner than waiting for the next try.
        provisioner.make_volume(refused)
        eventually(lambda: hosts() == ["n1", "n2", "n3"], "three pods are bound")
        assert {late() for late in list(kept.values())} == {409}

    volumes = {each["spec"].get("claimRef", {}).get("name"): each for each in kube.items(VOLUME)}
    phases = {each["metadata"]["name"]: each["status"]["phase"] for each in kube.items(CLAIM)}
    for pod, node in placement(kube).items():
        for claim in (f"local-{pod}", f"fast-{pod}", f"{pod}-tmp"):
            assert phases[claim] == ("Bound" if node else "Pending")
            if node:
                [term] = volumes[claim]["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
                assert term["matchExpressions"] == [{"key": HOST, "operator": "In", "values": [node]}]
        if not node:
            [condition] = kube.get("Pod", pod)["status"]["conditions"]
            assert "5 node(s) didn't find available persistent volumes to bind" in condition["message"]
    assert volumes[None]["metadata"]["name"] == "disk-far"
    deployment.verify()

import pytest

from tests.e2e.deployment import http_request
from tests.e2e.truth import bound, pending_for, placement
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

CHECKS = "deadreckon.io/checks"


def checked(name, version, **spec):
    labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": version}
    return manifests.pod(name, labels=labels, annotations={CHECKS: "smoke,migrate"}, **spec)


def described(kube, name, *words):
    def has_them():
        events = kube.kubectl("describe", "pod", name).partition("Events:")[2]
        return all(word in events for word in words)

    eventually(has_them, f"kubectl describe pod {name} shows {words}")


def test_pods_are_held_released_rejected_and_ungated(kube, deployment):
    def report(check, version, status="succeeded"):
        verdict = {"workload": "shop", "version": version, "check": check, "status": status}
        assert http_request("POST", f"{deployment.url}/checks", verdict)[0] in (200, 202)

    kube.create(manifests.node("n"))
    deployment.up()
    theirs = {"name": "example.invalid/quota"}
    kube.create(checked("good", "1"))
    kube.create(checked("bad", "2"))
    kube.create(checked("gated", "1", schedulerName="other", schedulingGates=[theirs, {"name": CHECKS}]))
    kube.create(checked("unguarded", "1", schedulerName="other"))
    eventually(lambda: sorted(pending_for(kube, "WaitingForChecks")) == ["bad", "good"], "both wait")
    described(kube, "gated", "WaitingForChecks", "smoke")
    described(kube, "unguarded", "Warning", CHECKS)

    misplaced = manifests.deployment("cart", 1, schedulerName="other")
    misplaced["metadata"]["annotations"] = {CHECKS: "smoke"}
    kube.create(misplaced)
    eventually(lambda: "ChecksMisplaced" in kube.kubectl("describe", "deployment", "cart"), "the Deployment is warned")

    report("smoke", "1")
    deployment.run("check", "migrate", "failed", "--workload=shop", "--version=2", "--message=no such column")
    described(kube, "bad", "CheckFailed", "migrate", "no such column")
    assert not bound(kube)
    assert len(kube.get("Pod", "gated")["spec"]["schedulingGates"]) == 2

    report("migrate", "1")
    eventually(lambda: bound(kube) == ["good"], "the checked version is released")
    eventually(lambda: kube.get("Pod", "gated")["spec"]["schedulingGates"] == [theirs], "only our gate is lifted")
    kube.create(checked("later", "1"))
    eventually(lambda: placement(kube)["later"], "a later pod does not wait")

    report("smoke", "2")
    report("migrate", "2")
    eventually(lambda: placement(kube)["bad"], "a new verdict revives the rejected pod")
    deployment.verify()


def test_keptns_success_releases_its_warning_does_not_and_silence_times_out(kube, deployment):
    def keptn_pod(name, version):
        stated = {"app": "Store", "workload": "Shop_Cart", "version": version, "pre-deployment-tasks": "smoke"}
        kube.create(manifests.pod(name, annotations={f"keptn.sh/{key}": value for key, value in stated.items()}))

    def keptn_says(version, state):
        made = kube.create(manifests.keptn_version("store", "shop-cart", version, preDeploymentTasks=["smoke"]))
        status = {"preDeploymentTaskStatus": [{"definitionName": "smoke", "status": state}]}
        kube.patch("KeptnWorkloadVersion", made["metadata"]["name"], {"status": status}, subresource="status")

    kube.install(manifests.keptn_crd())
    kube.create(manifests.node("n"))
    deployment.up(policy={"permits": {"timeoutSeconds": 2}})
    keptn_pod("passes", "V1")
    keptn_pod("warns", "V2")
    keptn_pod("silent", "V3")
    keptn_says("v1", "Succeeded")
    keptn_says("v2", "Warning")
    eventually(lambda: bound(kube) == ["passes"], "the pod is released")
    eventually(lambda: pending_for(kube, "CheckFailed") == ["warns"], "the pod is rejected")
    described(kube, "silent", "ChecksTimedOut", "smoke")
    assert bound(kube) == ["passes"]

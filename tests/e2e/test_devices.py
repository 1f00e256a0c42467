"""Kubernetes' own resourceclaim-controller makes the claims and deallocates them. Only the kubelet is a stand-in."""

import pytest

from tests.e2e.held_writes import swallowing_writes
from tests.e2e.truth import placement, scheduled_condition
from tests.support import manifests
from tests.support.devices import (
    DRIVER,
    FINALIZER,
    claim,
    device,
    device_class,
    exactly,
    first_available,
    gpus,
    request,
    template,
)
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

OWN = f'device.attributes["{DRIVER}"]'
TUNING = {"driver": DRIVER, "parameters": {"clock": "high"}}


def manifest(kind, seen):
    return {"kind": kind, "metadata": {"name": seen["data"]["metadata"]["name"]}, "spec": seen["data"]["spec"]}


def from_template(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def devices_by_pod(kube):
    """Of the bound pods. No device may be in two claims, and each must be on its pods' node."""
    claims = [each["status"] for each in kube.items("ResourceClaim") if "allocation" in each["status"]]
    held = [[(one["pool"], one["device"]) for one in each["allocation"]["devices"]["results"]] for each in claims]
    assert len({one for each in held for one in each}) == sum(map(len, held))
    nodes = placement(kube)
    found = {user["name"]: own for each, own in zip(claims, held, strict=True) for user in each["reservedFor"]}
    assert all(nodes.get(name) in (None, own[0][0]) for name, own in found.items())
    return {name: own for name, own in found.items() if nodes.get(name)}


def test_gpu_claims_are_served_through_an_actuator_that_is_killed_mid_write(kube, kubelet, deployment, tmp_path):
    for name, model in {"n1": "h100", "n2": "h100", "n3": "t4"}.items():
        kube.create(manifests.node(name))
        devices = [device(f"gpu-{n}", model=model, memory="80Gi", numa=0) for n in range(2)]
        kube.create(manifest("ResourceSlice", gpus(name, devices)))
    h100 = f'{OWN}.model == "h100" && device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'
    either = first_available(many=exactly(4), two=exactly(2, f'{OWN}.model == "t4"'))
    kube.create(
        manifest("DeviceClass", device_class("gpu", f'device.driver == "{DRIVER}"', config=[{"opaque": TUNING}]))
    )
    kube.create(manifest("ResourceClaimTemplate", template("h100", request(1, h100))))
    kube.create(manifest("ResourceClaim", claim("shared", either, constraints=[{"matchAttribute": f"{DRIVER}/numa"}])))
    kube.request("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "gpu-first"}, "value": 9})
    (policy := tmp_path / "quick.yaml").write_text("{commands: {repeatSeconds: 2}}")

    with kube.also_running(["resourceclaim-controller"]), swallowing_writes(kube, _status_of_claim) as (proxy, kept):
        roles = deployment.worker(), deployment.watch(), deployment.actuate(kube.write_kubeconfig("proxied", "", proxy))
        for role in roles:
            role.ready()
        deployment.run("policy", "apply", policy)
        kube.create(manifests.deployment("train", 5, **from_template("h100")))
        kube.create(manifests.deployment("serve", 2, resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}]))
        eventually(lambda: len(kept) == 4, "one of five allocations has landed, and the rest are on their way")
        roles[-1].kill()

        deployment.actuate()
        eventually(lambda: len(devices_by_pod(kube)) == 6, "six pods are bound")
        assert {late() for late in list(kept.values())} == {409}
        before = devices_by_pod(kube)
        assert [own for name, own in before.items() if "serve" in name] == [[("n3", "gpu-0"), ("n3", "gpu-1")]] * 2
        assert kube.get("ResourceClaim", "shared")["status"]["allocation"]["devices"]["config"] == [
            {"source": "FromClass", "requests": ["gpu/two"], "opaque": TUNING}
        ]
        [waiting] = (name for name, node in placement(kube).items() if not node)
        eventually(
            lambda: "too few free" in scheduled_condition(kube.get("Pod", waiting)).get("message", ""), "a cause"
        )

        kube.create(manifests.pod("urgent", priorityClassName="gpu-first", **from_template("h100")))
        eventually(lambda: "urgent" in devices_by_pod(kube), "the preemptor is bound")
        after = devices_by_pod(kube)
        [victim] = before.keys() - after.keys()
        assert after["urgent"] == before[victim]
        assert {each.data["name"] for each in deployment.commands("pod.evict")} == {victim}

        # As after a bind that was refused: allocated and reserved, for a pod that now fits nowhere.
        kube.create(manifest("ResourceClaim", claim("stale")))
        stale = kube.create(manifests.pod("huge", "99", resourceClaims=[{"name": "gpu", "resourceClaimName": "stale"}]))
        status = claim("stale", has=["gone/gpu-0"], on="n1")["data"]["status"]
        status["reservedFor"] = [{"resource": "pods", "name": "huge", "uid": stale["metadata"]["uid"]}]
        kube.patch("ResourceClaim", "stale", {"metadata": {"finalizers": [FINALIZER]}})
        kube.patch("ResourceClaim", "stale", {"status": status}, subresource="status")
        eventually(lambda: kube.get("ResourceClaim", "stale")["status"] == {}, "the allocation is cleared")
    deployment.verify()


def _status_of_claim(path):
    return "claims" if "/resourceclaims/" in path and path.endswith("/status") else None

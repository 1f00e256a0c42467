import pytest

from tests.e2e.deployment import http_request
from tests.e2e.truth import bound, pending_for, placement, scheduled_condition
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_a_deployment_is_bound_and_its_surplus_waits_for_room_through_a_restart(kube, ledger, deployment):
    for name in "abc":
        kube.create(manifests.node(name, cpu="4"))
    kube.create(manifests.pod("foreign", "2", nodeName="a", schedulerName="default-scheduler"))
    up = deployment.up()
    kube.create(manifests.deployment("web", 14, "1"))

    eventually(lambda: len(bound(kube, "labelSelector=app")) == 10, "ten pods are bound")
    eventually(lambda: len(pending_for(kube, "Unschedulable")) == 4, "four are marked")
    waiting, placed = pending_for(kube, "Unschedulable")[0], bound(kube, "labelSelector=app")[0]
    message = scheduled_condition(kube.get("Pod", waiting))["message"]
    assert message.startswith("0/3 nodes are available: 3 Insufficient cpu")
    eventually(lambda: "FailedScheduling" in kube.kubectl("describe", "pod", waiting), "the surplus has its Event")
    eventually(lambda: "Successfully assigned" in kube.kubectl("describe", "pod", placed), "a bind has its Event")

    kube.delete("Pod", "foreign")
    eventually(lambda: len(bound(kube)) == 12, "the freed room is used")
    eventually(lambda: http_request("GET", f"{up.url}/state/nodes/a")[1].get("boundPods"), "the tables serve its pods")

    up.stop()
    kube.create(manifests.node("d", cpu="1"))
    kube.delete("Pod", placed)
    deployment.up()
    eventually(lambda: len(bound(kube)) == 13, "what changed meanwhile is acted on")
    eventually(lambda: ledger.peak == {"a": 4000, "b": 4000, "c": 4000, "d": 1000}, "full nodes, and never more")
    deployment.verify()


def test_a_pod_of_higher_priority_preempts_and_gets_the_room_it_freed(kube, deployment):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    kube.create({**urgent, "value": 1000})
    kube.create(manifests.node("n", cpu="4"))
    deployment.up()
    kube.create(manifests.deployment("batch", 4, "1"))
    eventually(lambda: len(bound(kube)) == 4, "the node is full")

    kube.create(manifests.pod("vip", "2", priorityClassName="urgent"))

    def victims():
        return [pod["metadata"]["name"] for pod in kube.items("Pod") if "deletionTimestamp" in pod["metadata"]]

    eventually(lambda: len(victims()) == 2, "two pods are evicted")
    eventually(lambda: kube.get("Pod", "vip")["status"].get("nominatedNodeName") == "n", "the node is nominated")
    first, second = victims()
    eventually(lambda: "Preempted" in [event["reason"] for event in kube.events(first)], "the victim is told")
    kube.delete("Pod", first)
    eventually(lambda: len(pending_for(kube, "Unschedulable")) == 3, "the replacements are kept out of the freed room")
    assert placement(kube)["vip"] is None
    kube.delete("Pod", second)
    eventually(lambda: placement(kube)["vip"] == "n", "the preemptor is bound")
    assert len(bound(kube)) == 3
    deployment.verify()


def test_a_shadow_writes_nothing_and_its_promotion_inherits_no_assumption(kube, deployment):
    def everything():
        return [kube.items(kind) for kind in ("Node", "Pod", "Event")]

    kube.create(manifests.node("a", cpu="2"))
    kube.create(manifests.pod("first", "2"))
    kube.create(manifests.pod("huge", "64"))
    before = everything()
    shadow = deployment.up("--shadow")
    eventually(lambda: deployment.commands("pod.bind"), "the shadow decides")
    shadow.stop()
    assert all(command.shadow for command in deployment.commands("pod.bind", "pod.unschedulable"))
    assert everything() == before

    # Were the shadow's bind applied now, or its assumption kept, the pod would not end up on b.
    kube.create(manifests.pod("foreign", "2", nodeName="a", schedulerName="default-scheduler"))
    kube.create(manifests.node("b", cpu="2"))
    deployment.up()
    assert eventually(lambda: placement(kube)["first"], "the pod is bound for real") == "b"
    eventually(lambda: pending_for(kube, "Unschedulable") == ["huge"], "what the shadow only thought is now said")
    deployment.verify()

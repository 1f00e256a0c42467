import pytest

from tests.e2e.truth import bound, pending_for, placement
from tests.support import manifests
from tests.support.kube_scheduler import kube_scheduler
from tests.support.kubelet import Kubelet
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_our_pod_takes_a_whole_node_from_kube_schedulers_replicas_with_four_evictions(kube, deployment):
    created, deleted = set(), set()

    def count(change, pod):
        (deleted if change == "DELETED" else created).add(pod["metadata"]["name"])

    kube.create(manifests.node("n1", cpu="4"))
    kube.create({"kind": "PriorityClass", "metadata": {"name": "takes-a-node"}, "value": 1000})
    kube.create(manifests.deployment("web", 4, "1", schedulerName="default-scheduler"))
    with kube_scheduler(kube), Kubelet(kube, on_change=count):
        deployment.up()
        eventually(lambda: len(bound(kube)) == 4, "kube-scheduler has filled the node")
        replicas = set(placement(kube))
        kube.create(manifests.pod("urgent", "4", priorityClassName="takes-a-node"))
        eventually(lambda: placement(kube).get("urgent") == "n1", "our pod is bound")
        eventually(lambda: not kube.get("Node", "n1")["spec"].get("taints"), "the fence is gone")
        eventually(lambda: len(pending_for(kube, "Unschedulable")) == 4, "kube-scheduler has tried every replacement")
        assert bound(kube) == ["urgent"]
    assert (deleted, len(created)) == (replicas, 9)
    assert sorted(each.data["name"] for each in deployment.commands("pod.evict")) == sorted(replicas)
    deployment.verify()

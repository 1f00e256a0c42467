import shlex
import sys

import pytest

from tests.e2e.truth import bound, placement
from tests.support import manifests
from tests.support.kubelet import Kubelet
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

QUICK = {"quietSeconds": 1, "intervalSeconds": 0.5, "recheckSeconds": 0.5}


def test_a_node_is_drained_within_its_budget_and_then_removed(kube, deployment, tmp_path):
    healthy, counts = set(), []

    def count_healthy(change, pod):
        is_up = (
            change != "DELETED" and pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        )
        (healthy.add if is_up else healthy.discard)(pod["metadata"]["uid"])
        counts.append(len(healthy))

    hook = shlex.join([sys.executable, "-c", "import sys; open(sys.argv[1], 'x')", f"{tmp_path}/removed-{{node}}"])
    kube.create(manifests.node("spare", cpu="2", labels={"deadreckon.io/consolidate": "true"}))
    kube.create(manifests.node("full", cpu="3"))
    kube.create(manifests.deployment("web", 5, "1"))
    kube.create(manifests.budget("web", minAvailable=5))
    with Kubelet(kube, on_change=count_healthy):
        deployment.up("--remove-hook", hook, policy={"consolidation": QUICK, "commands": {"repeatSeconds": 2}})
        eventually(lambda: len(healthy) == 5, "both nodes are full")
        counts.clear()
        kube.create(manifests.node("main", cpu="8"))
        why = ("why", "node/spare", "--broker", deployment.connection.broker)
        eventually(lambda: "allows no eviction" in deployment.run(*why), "the budget is in the way")
        assert not deployment.commands("node.cordon", "pod.evict")

        # It lets one pod go at a time, and the drain takes two.
        kube.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 4}})
        eventually(lambda: kube.get("Node", "spare") is None, "the node is drained and deleted")
        eventually(lambda: len(bound(kube)) == 5, "every replacement is bound")
    assert set(placement(kube).values()) == {"full", "main"}
    assert min(counts) == 4
    assert (tmp_path / "removed-spare").exists()
    deployment.verify()

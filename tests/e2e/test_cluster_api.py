import pytest

from deadreckon.schemas import names
from tests.deploy.chart import kubeconfig_as
from tests.e2e.truth import bound, placement
from tests.support import manifests
from tests.support.cluster_api import PROVIDER, MachineControllers, install_cluster_api, machine_deployment, replicas
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import pool_crd
from tests.support.pools import kind
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

POLICY = {
    "consolidation": {"quietSeconds": 1, "intervalSeconds": 0.5, "recheckSeconds": 0.5},
    "commands": {"repeatSeconds": 2},
}


def test_machine_deployments_grow_from_zero_and_back_while_the_actuator_is_killed_mid_launch(kube, deployment):
    account = kubeconfig_as(kube, namespace="deadreckon-capi", actuator={"clusterApi": {"namespace": "default"}})
    deployment.accounts = {**deployment.accounts, "actuator": account}
    install_cluster_api(kube)
    kube.install(pool_crd())
    kube.create(machine_deployment("small"))
    kube.create(machine_deployment("large", most=0))
    spec = {"zones": ["a"], "types": [kind("small", 2, 0.08), kind("large", 8, 0.3)], "provider": PROVIDER}
    kube.create(
        {"apiVersion": "deadreckon.io/v1alpha1", "kind": "NodePool", "metadata": {"name": "main"}, "spec": spec}
    )
    kube.create(manifests.deployment("web", 8, "1"))
    eventually(lambda: len(kube.items("Pod")) == 8, "the pods are pending")

    first = deployment.actuate(None, "--cluster-api").ready()
    deployment.up("--cluster-api", policy=POLICY)
    eventually(lambda: replicas(kube, "small"), "small machines stand in for the large one")
    first.kill()

    with MachineControllers(kube, {"small": 2}) as controllers, Kubelet(kube):
        controllers.boots.set()
        eventually(lambda: len(bound(kube)) == 8, "the other actuator finishes the launches, and binds")
        assert (replicas(kube, "small"), replicas(kube, "large")) == (4, 0)
        assert set(placement(kube).values()) == set(controllers.made)
        launches = {each["metadata"]["labels"][names.LAUNCH] for each in kube.items("Node")}
        kube.patch("Deployment", "web", {"spec": {"replicas": 0}})
        eventually(lambda: not controllers.machines() and not kube.items("Node"), "every Machine is removed")
    assert (replicas(kube, "small"), len(controllers.made)) == (0, 4)

    ordered = {each.data["launch"]: each.data["type"] for each in deployment.commands("node.create")}
    assert {launch for launch, type_ in ordered.items() if type_ == "small"} == launches
    failures = {(ordered[each["launch"]], each["code"]) for each in deployment.facts("node.failed")}
    assert failures == {("large", "NoCapacity")}
    deployment.verify()

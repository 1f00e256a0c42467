import pytest

from deadreckon.schemas import names
from tests.deploy.chart import kubeconfig_as
from tests.e2e.test_provider_hook import POLICY
from tests.e2e.truth import bound, placement
from tests.support import manifests
from tests.support.cluster_api import PROVIDER, MachineControllers, install_cluster_api, machine_deployment, replicas
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import pool_crd
from tests.support.pools import kind, node_pool
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_machine_deployments_grow_from_zero_and_back_while_the_actuator_is_killed_mid_launch(
    kube, kube_servers, deployment
):
    def sizes():
        return replicas(kube, "small"), replicas(kube, "large")

    def nodes():
        return {each["metadata"]["labels"].get(names.LAUNCH): each["metadata"]["name"] for each in kube.items("Node")}

    install_cluster_api(kube)
    kube.install(pool_crd())
    rights = {"clusterApi": {"namespace": "default"}}
    deployment.accounts = deployment.accounts | {
        "actuator": kubeconfig_as(kube_servers, namespace="deadreckon-machines", actuator=rights)
    }
    kube.create(machine_deployment("small"))
    kube.create(machine_deployment("large"))
    kube.create(node_pool(types=[kind("small", 2, 0.1), kind("large", 4, 0.18)], provider=PROVIDER))
    kube.create(manifests.deployment("web", 10, "1"))
    eventually(lambda: len(kube.items("Pod")) == 10, "the pods are pending")

    first = deployment.actuate(None, "--cluster-api").ready()
    deployment.up("--cluster-api", policy=POLICY)
    eventually(lambda: sizes() == (1, 2), "the replicas are raised, and no Machine is made yet")
    first.kill()

    with MachineControllers(kube, cpus={"small": 2, "large": 4}) as controllers, Kubelet(kube):
        controllers.boots.set()
        eventually(lambda: len(bound(kube)) == 10 and None not in nodes(), "the other actuator labels, and binds")
        joined = nodes()
        assert sizes() == (1, 2)
        assert set(placement(kube).values()) == set(joined.values()) == set(controllers.made)
        kube.patch("Deployment", "web", {"spec": {"replicas": 0}})
        eventually(lambda: not nodes() and not controllers.machines(), "every Machine and Node is removed")
    assert (sizes(), len(controllers.made)) == ((0, 0), 3)

    assert {each.data["launch"] for each in deployment.commands("node.create")} == joined.keys()
    assert not deployment.facts("node.failed")
    deployment.verify()

"""Fixtures for a real Kubernetes control plane."""

import pytest
import yaml

from tests.support.certificates import Authority
from tests.support.kube_servers import CONTROLLERS, KubeServers
from tests.support.kubelet import Kubelet
from tests.support.programs import ROOT


def fleet_crd():
    return yaml.safe_load((ROOT / "deploy" / "crds" / "fleets.yaml").read_text())


def pool_crd():
    return yaml.safe_load((ROOT / "deploy" / "crds" / "nodepools.yaml").read_text())


@pytest.fixture(scope="session")
def cluster_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("cluster-ca"))


@pytest.fixture(scope="session")
def kube_servers(cluster_ca):
    """Shared by the whole run. Most tests want `kube`."""
    certificate, key = cluster_ca.sign("api-server", "/O=system:masters/CN=kube-apiserver-kubelet-client")
    flags = [f"--kubelet-client-certificate={certificate}", f"--kubelet-client-key={key}"]
    with KubeServers([*CONTROLLERS, "job"], flags) as plane:
        yield plane


@pytest.fixture
def kube(kube_servers):
    """The control plane, with no nodes, workloads or Events."""
    if "kube-apiserver" not in kube_servers.processes:
        kube_servers.start_api_server()
    kube_servers.clean()
    return kube_servers


@pytest.fixture
def kubelet(kube):
    with Kubelet(kube) as running:
        yield running

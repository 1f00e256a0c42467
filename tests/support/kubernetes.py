"""Fixtures for a real Kubernetes control plane."""

import pytest
import yaml

from tests.support.kube_servers import KubeServers
from tests.support.kubelet import Kubelet
from tests.support.programs import ROOT


def fleet_crd():
    return yaml.safe_load((ROOT / "deploy" / "crds" / "fleets.yaml").read_text())


@pytest.fixture(scope="session")
def kube_servers():
    """Shared by the whole run. Most tests want `kube`."""
    with KubeServers() as plane:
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

"""Fixtures for a real Kubernetes control plane."""

import pytest
import yaml

from tests.support.control_plane import ControlPlane
from tests.support.kubelet import Kubelet
from tests.support.programs import ROOT


def fleet_crd():
    return yaml.safe_load((ROOT / "deploy" / "crds" / "fleets.yaml").read_text())


@pytest.fixture(scope="session")
def control_plane():
    """Shared by the whole run. Most tests want `kube`."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def kube(control_plane):
    """The control plane, with no nodes, workloads or Events."""
    if "kube-apiserver" not in control_plane.processes:
        control_plane.start_api_server()
    control_plane.clean()
    return control_plane


@pytest.fixture
def kubelet(kube):
    with Kubelet(kube) as running:
        yield running

import pytest

from tests.deploy.chart import kubeconfig_as
from tests.e2e.deployment import Deployment
from tests.e2e.truth import Ledger
from tests.support.kubelet import Kubelet


@pytest.fixture(scope="session")
def accounts(kube_servers):
    """A kubeconfig for each of the chart's ServiceAccounts. system:masters would hide a missing rule."""
    return {
        "actuator": kubeconfig_as(kube_servers),
        "watcher": kubeconfig_as(kube_servers, "deadreckon-watcher"),
        "shadow": kubeconfig_as(kube_servers, namespace="deadreckon-shadow", shadow=True),
    }


@pytest.fixture
def deployment(kube, accounts, connection, tmp_path):
    running = Deployment(connection, accounts, tmp_path)
    yield running
    print(logs := running.close())
    assert "Traceback" not in logs
    # An API server that is starting forbids everything until it has read its roles.
    assert "is forbidden: User" not in logs.partition("cannot reach the API server")[0]


@pytest.fixture
def ledger(kube):
    """It comes with a kubelet."""
    with Kubelet(kube, on_change=(kept := Ledger())):
        yield kept

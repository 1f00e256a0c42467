import pytest

from deadreckon.cluster.client.https import connect
from tests.support.kubernetes import fleet_crd


@pytest.fixture
async def api(kube):
    async with connect(kube.kubeconfig) as client:
        yield client


@pytest.fixture
def fleets(kube):
    kube.install(fleet_crd())

import pytest

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.actuator.routes import RIGHTS
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.rights import right_for
from deadreckon.schemas.commands import COMMAND_TYPES
from tests.support.kubernetes import fleet_crd, pool_crd


@pytest.fixture(autouse=True)
def only_stated_rights(monkeypatch):
    """Every test of a handler also checks its line in RIGHTS."""
    send, unstated = Calls.send, set()

    def checked(calls, method, path, *args, **options):
        right, _ = right_for(method, path)
        if right.plural != "events" and right not in [each for _, each in RIGHTS[COMMAND_TYPES[calls.command.type]]]:
            unstated.add(f"{calls.command.type}: {right}")
        return send(calls, method, path, *args, **options)

    monkeypatch.setattr(Calls, "send", checked)
    yield
    assert not unstated, "add these to RIGHTS in cluster/actuator/routes.py"


@pytest.fixture
async def api(kube):
    async with connect(kube.kubeconfig) as client:
        yield client


@pytest.fixture
def pools(kube):
    kube.install(pool_crd())


@pytest.fixture
def fleets(kube):
    kube.install(fleet_crd())

"""`up` takes over from the first release's `up`, in the same data folder."""

import pytest

from deadreckon.schemas.stored.versions import LOGIC
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_up_raises_the_logic_unless_it_is_held_or_an_old_worker_runs(kube, deployment, released):
    def binds(name):
        kube.create(manifests.pod(name))
        eventually(lambda: kube.get("Pod", name)["spec"].get("nodeName"), f"the bind of {name}")

    kube.create(manifests.node("n1"))
    old = deployment.up(program=released)
    binds("by-the-old")
    old.stop()

    held = deployment.up("--hold-logic")
    binds("while-held")
    assert deployment.state()["logic"] == 1
    held.stop()
    assert "logic" not in held.log.read_text().replace(str(held.log.parent), "")

    old = deployment.second_worker(released).ready()
    new = deployment.up()
    eventually(lambda: f"these workers do not know logic {LOGIC}" in new.log.read_text(), "the reason for waiting")
    binds("while-waiting")
    assert deployment.state()["logic"] == 1

    old.stop()
    eventually(lambda: f"raised cluster default from logic 1 to {LOGIC}" in new.log.read_text(), "the raise")
    binds("after-the-raise")
    assert f", logic {LOGIC})" in deployment.run("state", "--broker", deployment.connection.broker)
    deployment.verify()

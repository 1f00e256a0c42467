"""The real processes, as a user whose rights come and go."""

import re
import urllib.request

import pytest

from deadreckon.cluster.actuator.routes import actuator_needs
from deadreckon.cluster.rights import Right
from deadreckon.cluster.watcher.subscriptions import watcher_needs
from tests.support import manifests
from tests.support.limited_user import LimitedUser
from tests.support.programs import eventually

pytestmark = pytest.mark.integration

ALL = {right for _, right in watcher_needs() + actuator_needs(has_remove_hook=False)}
BIND = Right("", "pods", "binding", "create")
WATCH_NODES = Right("", "nodes", "", "watch")


def is_restored(role):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{role.url}/metrics", timeout=60) as reply:
        return re.search(rb"(?m)^deadreckon_partition_ready.* 1.0$", reply.read())


def test_up_goes_live_only_with_its_rights_and_says_what_its_policy_changes(kube, deployment, tmp_path):
    user = LimitedUser(kube)
    user.grant(ALL - {BIND})
    kube.create(manifests.node("n1"))
    deployment.up("--shadow", policy={"consolidation": {"dryRun": True}}).stop()
    kube.create(manifests.pod("web"))

    (policy := tmp_path / "one-line.yaml").write_text("placement: {strategy: pack}")
    up = deployment._start("up", "--kubeconfig", user.kubeconfig, "--policy", policy, "--data-dir", tmp_path / "data")
    eventually(lambda: "create pods/binding in namespace default" in up.log.read_text(), "the right is named")
    assert "consolidation.dryRun: true -> false  (not in the file, so back to its default)" in up.log.read_text()
    assert up.log.read_text().count(f"using the API server at {kube.url}, with context 'test'") == 1
    eventually(lambda: is_restored(up), "its worker could journal a mode")
    assert not up.is_ready()
    assert deployment.facts("mode.changed") == [{"mode": "shadow"}]

    withdraw = user.grant([BIND])
    up.ready()
    eventually(lambda: kube.get("Pod", "web")["spec"].get("nodeName"), "the bind")
    withdraw()
    eventually(lambda: not up.is_ready(), "readiness shows the withdrawal")


def test_up_without_a_policy_needs_what_the_default_one_uses(kube, deployment, tmp_path):
    user, evict = LimitedUser(kube), Right("", "pods", "eviction", "create")
    user.grant(ALL - {evict})
    kube.create(manifests.node("n1", labels={"deadreckon.io/consolidate": "true"}))
    up = deployment._start("up", "--kubeconfig", user.kubeconfig, "--data-dir", tmp_path / "data")
    eventually(lambda: "rights for consolidation: create pods/eviction" in up.log.read_text(), "the right is named")
    assert deployment.facts("mode.changed") == []
    kube.delete("Node", "n1")
    up.ready()


@pytest.mark.parametrize(("role", "right"), [("actuate", BIND), ("watch", WATCH_NODES)], ids=str)
def test_a_role_alone_is_ready_only_while_it_has_its_rights(kube, deployment, role, right):
    user = LimitedUser(kube)
    user.grant(ALL - {right})
    withdraw = user.grant([right])
    running = deployment._start(role, "--kubeconfig", user.kubeconfig).ready()
    withdraw()
    eventually(lambda: not running.is_ready(), "readiness shows the withdrawal")
    assert f": {right}\n" in running.log.read_text()
    user.grant([right])
    running.ready()
    # Requests may have been refused meanwhile, which the fixture would take for a gap in the chart's role.
    running.kill()
    deployment.roles.remove(running)

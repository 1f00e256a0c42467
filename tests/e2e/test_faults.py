import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.api_proxy import proxying
from tests.e2e.truth import bound, pending_for, placement
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def test_killed_and_doubled_watchers_and_actuators_lose_no_pod_and_overfill_no_node(kube, ledger, deployment):
    for number in range(8):
        kube.create(manifests.node(f"n{number}", cpu="2"))
    for role in [deployment.worker(), watcher := deployment.watch(), actuator := deployment.actuate()]:
        role.ready()
    # Started later, so that the first actuator is the one that acts.
    for role in [second_watcher := deployment.watch(), deployment.actuate()]:
        role.ready()

    with ThreadPoolExecutor(1) as pool:
        load = pool.map(lambda number: kube.create(manifests.pod(f"p{number}", "100m")), range(180))
        eventually(lambda: sum(ledger.peak.values()) >= 1000, "binds are under way")
        watcher.kill()
        actuator.kill()
        eventually(lambda: len(kube.items("Pod")) >= 90, "the load goes on")
        second_watcher.kill()
        list(load)
    # Only a new list can show this.
    kube.delete("Pod", bound(kube)[0])
    deployment.watch()

    eventually(lambda: len(bound(kube)) == 160, "every node is filled")
    eventually(lambda: len(pending_for(kube, "Unschedulable")) == 19, "the rest are marked")
    eventually(lambda: set(ledger.peak.values()) == {2000}, "full nodes, and never more")
    deployment.verify()


def test_an_api_server_restart_under_load_is_named_and_waited_out(kube, deployment):
    for name in "ab":
        kube.create(manifests.node(name, cpu="4"))
    up = deployment.up(policy={"commands": {"repeatSeconds": 2}})
    kube.create(manifests.deployment("web", 90, "100m"))
    eventually(lambda: bound(kube), "binds are under way")

    kube.stop_api_server()
    eventually(lambda: not up.is_ready(), "it says that it is not ready")
    kube.start_api_server()

    eventually(lambda: len(bound(kube)) == 80 and len(pending_for(kube, "Unschedulable")) == 10, "all is settled")
    assert list(placement(kube).values()).count("a") == 40
    assert f"cannot reach the API server at {kube.url}" in up.log.read_text()
    up.ready()
    deployment.verify()


def dropping_bind_replies(kube, dropping):
    """It hangs up instead of answering a bind while `dropping` is set."""

    def handle(_, path, send):
        reply = send()
        return None if path.endswith("/binding") and dropping.is_set() else reply

    return proxying(kube, handle)


def test_a_bind_whose_reply_is_dropped_keeps_its_room_until_a_repeat_settles_it(kube, deployment, tmp_path):
    (dropping := threading.Event()).set()
    kube.create(manifests.node("n", cpu="1"))
    kube.create(manifests.pod("first", "1"))
    kube.create(manifests.pod("second", "1"))
    (policy := tmp_path / "quick.yaml").write_text("{commands: {repeatSeconds: 2}, heartbeats: {silenceSeconds: 600}}")
    deployment.worker()
    watcher = deployment.watch().ready()
    eventually(lambda: deployment.commands("pod.bind"), "a bind is decided")
    # With no watcher, the actuator's answers are all that the model can go by.
    watcher.kill()
    deployment.run("policy", "apply", policy)

    with dropping_bind_replies(kube, dropping) as proxy:
        deployment.actuate(kube.write_kubeconfig("proxied", "", proxy))
        eventually(lambda: deployment.facts("binding.unknown"), "the outcome is called unknown")
        assert placement(kube) == {"first": "n", "second": None}
        dropping.clear()
        eventually(lambda: deployment.facts("binding.succeeded"), "a repeat learns the truth")
    assert not deployment.facts("binding.rejected")
    assert {command.data["name"] for command in deployment.commands("pod.bind")} == {"first"}
    assert placement(kube) == {"first": "n", "second": None}

import json
import urllib.request

import pytest

from tests.e2e.deployment import http_request
from tests.e2e.truth import bound
from tests.support import manifests
from tests.support.programs import eventually

pytestmark = pytest.mark.integration


def metrics(role):
    with urllib.request.urlopen(f"{role.url}/metrics", timeout=60) as response:
        return response.read().decode().splitlines()


def test_a_killed_watcher_shows_everywhere_and_nothing_is_evicted_until_another_runs(kube, deployment, tmp_path):
    broker = deployment.connection.broker

    def send(name, data):
        (file := tmp_path / "event.json").write_text(json.dumps({"type": name, "data": data}))
        deployment.run("send", file, "--broker", broker)

    kube.create(manifests.node("n1", cpu="2"))
    kube.create(manifests.pod("low", "2"))
    worker, watcher, actuator = deployment.worker(), deployment.watch(), deployment.actuate()
    for role in (worker, watcher, actuator):
        role.ready()
    eventually(lambda: bound(kube) and deployment.facts("actuator.heartbeat"), "a bind, and the actuator's heartbeat")
    eventually(lambda: any("problem" not in each for each in deployment.facts("watcher.heartbeat")), "the watcher's")
    assert {'deadreckon_watch_alive{kind="Pod"} 1.0', 'deadreckon_role_healthy{role="watcher"} 1.0'} <= {
        *metrics(watcher)
    }
    assert 'deadreckon_leading{role="actuator"} 1.0' in metrics(actuator)

    watcher.kill()
    actuator.kill()
    send("policy.changed", {"heartbeats": {"silenceSeconds": 15}})
    for said in ("is stale, and does not act: the watcher has been silent since", "the actuator has been silent"):
        eventually(lambda said=said: said in worker.log.read_text(), said)
    assert {
        'deadreckon_acting{cluster="default"} 0.0',
        'deadreckon_stale{cluster="default"} 1.0',
        'deadreckon_silent{cluster="default",role="actuator"} 1.0',
    } <= {*metrics(worker)}
    answer = http_request("GET", f"{worker.url}/state")[1]
    assert (answer["stale"], [each["role"] for each in answer["silent"]]) == (True, ["watcher", "actuator"])

    kube.create(
        {"kind": "PriorityClass", "apiVersion": "scheduling.k8s.io/v1", "metadata": {"name": "blind"}, "value": 9}
    )
    send("pod.observed", kube.create(manifests.pod("urgent", "2", priorityClassName="blind")))
    eventually(lambda: any(each["name"] == "urgent" for each in deployment.facts("pod.observed")), "it is journalled")
    for question in (["state"], ["why", "pod/urgent"]):
        printed = deployment.run(*question, "--broker", broker)
        assert "Not acting: the model is stale, because the watcher has been silent since 20" in printed
        assert "Commands are not being applied: the actuator has been silent since 20" in printed
    assert deployment.commands("pod.evict") == []

    deployment.watch()
    eventually(lambda: deployment.commands("pod.evict"), "the preemption that was held back")
    assert "is no longer stale" in worker.log.read_text()
    assert "deadreckon_dead_letters_total 0.0" in metrics(worker)
    deployment.verify()

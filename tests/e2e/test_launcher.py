"""A launcher's real child processes, through real Kafka and a real API server, as the chart's ServiceAccount."""

import itertools
import os
import shlex
import socket
import subprocess

import pytest

from tests.cluster.launcher.conftest import yard as yard
from tests.deploy.chart import kubeconfig_as
from tests.e2e.deployment import http_request
from tests.support import manifests
from tests.support.kafka import environment
from tests.support.kube_servers import die_with_parent
from tests.support.programs import DEADRECKON, eventually, free_port

pytestmark = pytest.mark.integration

HOST = "mac-1"


@pytest.fixture
def start_launcher(kube, connection, yard, tmp_path):
    account = kubeconfig_as(kube, f"deadreckon-launcher-{HOST}", "deadreckon-launchers", launchers=[HOST, "mac-2"])
    command = [DEADRECKON, "launcher", "--node", HOST, "--kubeconfig", account, "--data-dir", tmp_path / "launcher"]
    steps = ["--prepare", shlex.join(yard.noting("prepared")), "--cleanup", shlex.join(yard.noting("cleaned"))]
    command += ["--cpu=16", "--memory=32Gi", "--settle-seconds=0.5", *steps, "--", *yard.main]
    started = []

    def start(*flags):
        with (tmp_path / "launcher.log").open("ab") as log:
            env = {**os.environ, **environment(connection)}
            started.append(
                subprocess.Popen([*command[:2], *flags, *command[2:]], env=env, stderr=log, preexec_fn=die_with_parent)
            )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    print(log := (tmp_path / "launcher.log").read_text())
    assert "Traceback" not in log
    assert "forbidden" not in log


def test_five_pods_on_one_host_run_two_at_a_time_through_a_failed_start_and_a_killed_launcher(
    kube, deployment, yard, start_launcher
):
    def phases():
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in kube.items("Pod")}

    def running(*names):
        wanted = set(names)
        eventually(lambda: {name for name, phase in phases().items() if phase == "Running"} == wanted, names)
        eventually(lambda: yard.alive() == wanted, f"the processes of {names}")

    launcher = start_launcher()
    deployment.up()
    eventually(lambda: kube.get("Node", HOST), "the Node")
    for name in ("a", "b", "c", "d", "e", "waiter"):
        pod = manifests.pod(name, nodeName=HOST, terminationGracePeriodSeconds=1)
        pod["spec"]["containers"][0]["image"] = {"b": "broken", "d": "stubborn"}.get(name, "macos")
        kube.create(pod)
    running("a", "c")
    assert phases()["b"] == "Failed"
    slots = deployment.state()["nodes"][HOST]["vmSlots"]
    assert [slots[key] for key in ("limit", "held", "waiting", "failed")] == [2, 2, 3, 1]

    launcher.kill()
    launcher.wait()
    kube.delete("Pod", "waiter", grace=1)
    yard.finish("a", 0)
    eventually(lambda: "cleaned a" in yard.notes(), "a's clean-up with no launcher")
    assert yard.alive() == {"c"}
    launcher = start_launcher()
    running("c", "d")

    kube.delete("Pod", "d", grace=1)
    running("c", "e")
    yard.finish("c", 3)
    yard.finish("e", 0)
    ends = {"a": "Succeeded", "b": "Failed", "c": "Failed", "e": "Succeeded"}
    eventually(lambda: phases() == ends, "every pod's end")
    assert kube.get("Pod", "c")["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    eventually(lambda: deployment.state()["nodes"][HOST]["vmSlots"]["held"] == 0, "free slots")

    notes = [note.split() for note in yard.notes()]
    assert sorted(name for what, name in notes if what == "prepared") == list("abcde")
    assert max(itertools.accumulate({"prepared": 1, "cleaned": -1}.get(what, 0) for what, _ in notes)) == 2
    assert {each["node"] for each in deployment.facts("launcher.heartbeat")} == {HOST}
    deployment.verify()
    launcher.terminate()
    assert launcher.wait(60) == 0


def test_a_launcher_takes_and_renews_its_lease_while_kafka_does_not_answer(kube, start_launcher):
    port = free_port()
    # An earlier test's launcher may still hold it.
    kube.kubectl("delete", "lease", HOST, "--namespace=kube-node-lease", "--ignore-not-found")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        start_launcher(f"--broker=127.0.0.1:{mute.getsockname()[1]}", f"--listen=127.0.0.1:{port}")
        taken = eventually(lambda: kube.get("Lease", HOST, "kube-node-lease"), "the Lease")["spec"]["renewTime"]
        eventually(lambda: kube.get("Lease", HOST, "kube-node-lease")["spec"]["renewTime"] > taken, "its renewal")
        assert http_request("GET", f"http://127.0.0.1:{port}/readyz")[0] == 503

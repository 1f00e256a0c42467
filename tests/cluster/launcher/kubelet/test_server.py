"""The real kubectl, through a real API server, to a launcher's server and VMs of the Tart stand-in."""

import asyncio
import http.client
import os
import pty
import random
import ssl
import subprocess
import termios
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import pytest
import uvloop

from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.client.https import connect
from deadreckon.cluster.launcher.admission import PodAdmission
from deadreckon.cluster.launcher.guest import GuestJob
from deadreckon.cluster.launcher.kubelet import server
from deadreckon.cluster.launcher.kubelet.endpoint import open_endpoint
from deadreckon.cluster.launcher.machines import open_machines
from deadreckon.cluster.launcher.node import Host, Registration
from deadreckon.cluster.launcher.tart import RECIPE
from deadreckon.cluster.rights import Right
from tests.cluster.launcher.test_recipe import launch
from tests.cluster.launcher.vms import is_alive
from tests.support import manifests
from tests.support.certificates import Authority
from tests.support.limited_user import LimitedUser
from tests.support.programs import eventually, program

pytestmark = pytest.mark.integration

NODE = "kubelet-test"
VALUE = "a value, with 'quotes'"
SCRIPT = "echo one; echo two; until [ -e go ]; do sleep 0.1; done; echo three >&2; exit 3"
both_modes = pytest.mark.parametrize("websockets", [True, False], ids=["websocket", "spdy"])


class ServedHost:
    """A launcher's server in a thread, without Kafka."""

    def __init__(self, kube, endpoint, machines):
        self.kube, self.endpoint, self.machines = kube, endpoint, machines
        self.port = endpoint.listener.getsockname()[1]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve()))
        self._thread.start()

    async def _serve(self):
        async with connect(self.kube.kubeconfig) as api:
            host = Host(NODE, 2, "8", "8Gi", kubelet=self.endpoint.node_status())
            await Registration(host, "test", api, wall_clock).register()
            serving = server.KubeletServer(self.endpoint, NODE, self.machines, PodAdmission(api), api)
            task = asyncio.create_task(serving.serve())
            await asyncio.to_thread(self._stopping.wait)
            task.cancel()
            await asyncio.wait([task])

    def stop(self):
        self._stopping.set()
        self._thread.join(60)

    def create(self):
        pod = manifests.pod("build", nodeName=NODE)
        pod["spec"]["containers"][0] |= {"name": "vm", "env": [{"name": "VALUE", "value": VALUE}]}
        return self.kube.create(pod)["metadata"]["uid"]

    def start(self, uid, recipe=RECIPE):
        plan = recipe.plan(launch(uid=uid, image="macos"), time.time())
        self.machines.add(plan)
        self.machines.start(replace(plan, has_job=True), GuestJob(["sh", "-c", SCRIPT]))
        eventually(lambda: self.machines.get(uid).progress.started, "the job's start")
        self.kube.patch("Pod", "build", {"status": {"phase": "Running"}}, subresource="status")

    def spawn(self, *arguments, websockets=True, **options):
        command = [
            program("kubectl"),
            f"--kubeconfig={self.kube.kubeconfig}",
            f"--cache-dir={self.kube.directory}/cache",
        ]
        env = {**os.environ, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": str(websockets).lower()}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*command, *map(str, arguments)], bufsize=0, env=env, **pipes | options)

    def run(self, *arguments, stdin=b"", websockets=True):
        process = self.spawn(*arguments, websockets=websockets)
        stdout, stderr = process.communicate(stdin, 120)
        return process.returncode, stdout, stderr.decode()

    def refusal(self, *arguments, **options):
        code, _, stderr = self.run(*arguments, **options)
        assert code == 1
        return stderr


@pytest.fixture
def host(kube, cluster_ca, tart, tmp_path, caplog):
    files = cluster_ca.sign("host", f"/CN={NODE}", "-addext", "subjectAltName=IP:127.0.0.1")
    with open_machines(tmp_path / "data", "default", NODE) as machines:
        served = ServedHost(kube, open_endpoint("127.0.0.1:0", cluster_ca.certificate, *files, tmp_path), machines)
        try:
            eventually(lambda: kube.get("Node", NODE), "the Node")
            yield served
        finally:
            served.stop()
    assert [record.message for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


def test_logs_of_a_waiting_a_running_and_a_failed_pod(host):
    uid = host.create()
    assert "pod 'build' is waiting to start" in host.refusal("logs", "build")
    follower = host.spawn("logs", "-f", "build")
    host.start(uid)
    assert [follower.stdout.readline() for _ in range(2)] == [b"one\n", b"two\n"]
    assert host.run("exec", "build", "--", "touch", "go")[0] == 0
    assert (follower.communicate(timeout=120), follower.returncode) == ((b"three\n", b""), 0)

    assert host.run("logs", "build", "--since=1h", "--tail=2", "--limit-bytes=7") == (0, b"two\nthr", "")
    stamp, last = host.run("logs", "build", "--timestamps", "--tail=1")[1].split()
    assert (stamp[:4], last) == (time.strftime("%Y", time.gmtime()).encode(), b"three")
    assert host.run("logs", "build", "--since-time=2100-01-01T00:00:00Z") == (0, b"", "")
    assert "does not support --previous" in host.refusal("logs", "build", "--previous")
    assert "VM is not running" in host.refusal("exec", "build", "--", "true")

    host.kube.delete("Pod", "build")
    host.create()
    assert "waiting to start" in host.refusal("logs", "build")


@both_modes
def test_exec_carries_streams_exit_codes_and_files(host, tmp_path, websockets):
    host.start(host.create())
    run = partial(host.run, websockets=websockets)
    data = random.Random(0).randbytes(3 * 2**20)
    code, stdout, stderr = run("exec", "-i", "build", "--", "sh", "-c", 'cat; echo "$VALUE" >&2; exit 42', stdin=data)
    assert (code, stdout == data, stderr) == (42, True, f"{VALUE}\ncommand terminated with exit code 42\n")
    # Neither input that is never read nor a process in the background holds it up.
    assert run("exec", "-i", "build", "--", "sh", "-c", "sleep 60 & echo $0", "é +&%", stdin=data)[:2] == (
        0,
        "é +&%\n".encode(),
    )
    (tmp_path / "there").write_bytes(data)
    assert run("cp", tmp_path / "there", "build:copy")[0] == run("cp", "build:copy", tmp_path / "back")[0] == 0
    assert (tmp_path / "back").read_bytes() == data
    assert "does not support attach" in host.refusal("attach", "build", websockets=websockets)


@both_modes
def test_exec_on_a_terminal_has_its_size_and_its_interrupt_and_never_shows_the_environment(host, websockets):
    host.start(host.create())
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    script = 'trap "exit 5" INT; until [ "$(stty size)" = "31 97" ]; do sleep 0.1; done; echo "ready ${#VALUE}"; cat'
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    session = host.spawn("exec", "-it", "build", "--", "sh", "-c", script, websockets=websockets, **ends)
    os.close(theirs)
    with open(ours, "r+b", 0) as terminal:
        assert terminal.readline() == f"ready {len(VALUE)}\r\n".encode()
        terminal.write(b"typed\r")
        assert [terminal.readline() for _ in ("echo", "cat")] == [b"typed\r\n"] * 2
        terminal.write(b"\x03")
        assert session.wait(120) == 5


def test_sessions_fail_when_the_launcher_stops_and_leave_no_process(host):
    host.start(host.create(), replace(RECIPE, exec=["env"], exec_tty=()))
    sleeper = ("exec", "build", "--", "sh", "-c", "echo $$; exec sleep 600")
    abandoned, interrupted = host.spawn(*sleeper, websockets=False), host.spawn(*sleeper)
    first, second = (int(session.stdout.readline()) for session in (abandoned, interrupted))
    follower = host.spawn("logs", "-f", "build")
    assert follower.stdout.readline() == b"one\n"
    abandoned.kill()
    abandoned.communicate()
    eventually(lambda: not is_alive(first), "the end of the abandoned command")
    host.stop()
    assert b"the launcher stopped" in interrupted.communicate(timeout=120)[1]
    assert (interrupted.returncode, is_alive(second)) == (1, False)
    assert follower.communicate(timeout=120)[0].endswith(b"this log is cut short, because the launcher stopped\n")


def test_only_a_certificate_of_the_ca_whose_user_has_the_right_is_served(host, cluster_ca, tmp_path):
    host.start(host.create(), replace(RECIPE, exec_tty=()))
    logs, command = "/containerLogs/default/build/vm", "/exec/default/build/vm?command=true&output=1"
    spdy = {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": "v4.channel.k8s.io"}

    def ask(files, path, headers=spdy):
        context = ssl.create_default_context(cafile=cluster_ca.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if files:
            context.load_cert_chain(*files)
        connection = opened.enter_context(closing(http.client.HTTPSConnection("127.0.0.1", host.port, context=context)))
        connection.request("GET", path, headers=headers)
        response = opened.enter_context(connection.getresponse())
        return f"{response.status} {'' if response.status == 200 else response.read().decode()}"

    with ExitStack() as opened:
        for files in (None, Authority(tmp_path).sign("stranger", "/O=system:masters/CN=admin")):
            with pytest.raises((ssl.SSLError, ConnectionError)):
                ask(files, logs)
        other_node = cluster_ca.sign("other-node", "/O=system:nodes/CN=system:node:other")
        assert ask(other_node, logs) == f"403 user 'system:node:other' may not get nodes/proxy of {NODE}"
        assert ask(cluster_ca.sign("nameless", "/O=system:masters"), logs).startswith("401")

        user = LimitedUser(host.kube)
        reader = cluster_ca.sign("reader", f"/CN={user.name}")
        user.grant([Right("", "nodes", "proxy", "get")])
        assert ask(reader, logs) == "200 "
        assert ask(reader, command).startswith(f"403 user '{user.name}' may not create")

        user.grant([Right("", "nodes", "proxy", "create")])
        for path, said in {
            f"{logs}?stream=Stderr": "does not support the parameter 'stream'",
            f"{logs}?tailLines=-1": "tailLines should be a whole number",
            f"{logs}?sinceTime=noon": "sinceTime should be an RFC 3339 time",
            "/containerLogs/default/build/other": "only a pod's first container",
            "/containerLogs/default/absent/vm": f"is not on {NODE}",
            f"{command}&tty=1": "--exec-tty",
            "/stats/summary": "serves only logs and exec",
        }.items():
            assert said in ask(reader, path)
        assert "over SPDY/3.1" in ask(reader, command, {"Upgrade": "websocket"})
        assert "does not support port-forward" in host.refusal("port-forward", "--address=127.0.0.1", "build", ":80")

        assert {ask(reader, f"{logs}?follow=true") for _ in range(server.MAX_REQUESTS)} == {"200 "}
        assert "already serves" in ask(reader, logs)
    with ExitStack() as opened:
        eventually(lambda: ask(reader, logs) == "200 ", "followers that left are forgotten")


def test_a_node_says_where_the_api_is_served_now(host):
    def register(status):
        async def once():
            async with connect(host.kube.kubeconfig) as api:
                await Registration(Host(NODE, 2, "8", "8Gi", kubelet=status), "test", api, wall_clock).register()

        asyncio.run(once())
        found = host.kube.get("Node", NODE)["status"]
        return found.get("addresses"), found["daemonEndpoints"]["kubeletEndpoint"]["Port"]

    assert register(host.endpoint.node_status()) == ([{"type": "InternalIP", "address": "127.0.0.1"}], host.port)
    moved = replace(host.endpoint, host="localhost").node_status()
    assert register(moved) == ([{"type": "Hostname", "address": "localhost"}], host.port)
    assert register(None) == (None, 0)

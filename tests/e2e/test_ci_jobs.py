"""Ten Jobs on two launchers, with the real Job controller, Kafka and kubectl, and the Tart stand-in."""

import asyncio
import base64
import os
import subprocess

import pytest
import yaml
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.deploy.chart import kubeconfig_as
from tests.support.kafka import environment
from tests.support.kube_servers import die_with_parent
from tests.support.programs import DEADRECKON, ROOT, eventually, free_port, program
from tests.support.tart import Tart

pytestmark = pytest.mark.integration

EXAMPLE = ROOT / "examples" / "ci-runner.yaml"
HOSTS = ["builder-1", "builder-2"]
TOKEN = "made-up-t0ken-of-the-ci-test"
# It shows that a script has the Secret, without printing it.
SIGN = 'echo "signed $(printf %s "$TOKEN" | cksum)"'


class BuildHost:
    def __init__(self, name, kubeconfig, ca, connection, folder):
        self.tart = Tart(folder / "tart", ["macos-xcode"])
        self.log = folder / "launcher.log"
        self._env = {**os.environ, **environment(connection), **self.tart.environment()}
        self._command = [DEADRECKON, "launcher", "--tart", f"--node={name}", f"--kubeconfig={kubeconfig}"]
        self._command += ["--cpu=8", "--memory=16Gi", "--taint=deadreckon.io/vms:NoSchedule"]
        self._command += [f"--data-dir={folder}/data", f"--kubelet-listen=127.0.0.1:{free_port()}"]
        self._command += [f"--kubelet-client-ca={ca}"]
        self._start()

    def _start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=self._env, stderr=log, preexec_fn=die_with_parent)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def reboot(self):
        self.kill()
        self.tart.reboot()
        self._start()


@pytest.fixture
def hosts(kube, cluster_ca, connection, tmp_path):
    values = {"launchers": HOSTS, "launcherNamespaces": [kube.namespace("ci")]}
    started = {}
    for name in HOSTS:
        account = kubeconfig_as(kube, f"deadreckon-launcher-{name}", "deadreckon-ci", **values)
        started[name] = BuildHost(name, account, cluster_ca.certificate, connection, tmp_path / name)
    yield started
    for host in started.values():
        host.kill()
        host.tart.close()
    print(logs := "".join(host.log.read_text() for host in started.values()))
    assert "Traceback" not in logs
    assert "forbidden" not in logs


def job(name, script, image="macos-xcode"):
    """The example, with another script."""
    made = yaml.safe_load(EXAMPLE.read_text())
    made["metadata"]["name"] = name
    made["spec"]["template"]["spec"]["containers"][0] |= {"args": [script], "image": image}
    return made


def repository(folder):
    folder.mkdir()
    (folder / "ci.sh").write_text(f'echo "building $BUILD_ID"\n{SIGN}\n')
    for words in ("init --initial-branch=main", "add ci.sh", "commit --message=Build"):
        git = ["git", "-c", "user.name=CI", "-c", "user.email=ci@example.com"]
        subprocess.run([*git, *words.split()], cwd=folder, check=True, capture_output=True)
    return folder


async def everything_in_kafka(connection):
    async with AIOKafkaConsumer(bootstrap_servers=connection.broker) as consumer:
        topics = [topic for topic in await consumer.topics() if topic.startswith(connection.prefix)]
    async with AIOKafkaConsumer(*topics, bootstrap_servers=connection.broker, auto_offset_reset="earliest") as consumer:
        partitions = [TopicPartition(topic, each) for topic in topics for each in consumer.partitions_for_topic(topic)]
        records = []
        async with asyncio.timeout(120):
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=200)).get(partition, [])
    return repr([(record.key, record.value, record.headers) for record in records]).encode()


def test_ten_jobs_on_two_hosts_end_as_their_authors_expect(kube, deployment, connection, hosts, tmp_path):
    def pods(name):
        return kube.items("Pod", "ci", f"labelSelector=job-name={name}")

    def logs(pod):
        return kube.kubectl("logs", "--namespace=ci", pod["metadata"]["name"])

    def started(name, mark):
        eventually(mark.exists, f"the script of {name}")
        return eventually(lambda: [pod for pod in pods(name) if pod["status"]["phase"] == "Running"], name)[0]

    def outcomes():
        return {
            each["metadata"]["name"]: condition["type"]
            for each in kube.items("Job", "ci")
            for condition in each["status"].get("conditions", ())
            if condition["type"] in ("Complete", "Failed")
        }

    deployment.up()
    kube.create({"kind": "Secret", "metadata": {"name": "build", "namespace": "ci"}, "stringData": {"token": TOKEN}})
    settings = {"REPOSITORY": str(repository(tmp_path / "repository")), "BRANCH": "main"}
    kube.create({"kind": "ConfigMap", "metadata": {"name": "build", "namespace": "ci"}, "data": settings})
    eventually(lambda: len(kube.items("Node")) == 2, "both Nodes")

    # The first attempt waits for the reboot. It runs alone, so that no other Job is lost with it.
    mark = tmp_path / "attempted"
    kube.create(job("rebooted", f"{SIGN}; [ -e {mark} ] || {{ touch {mark}; sleep 600; }}; echo done"))
    lost = started("rebooted", mark)
    signed = f"signed {subprocess.run('cksum', input=TOKEN, capture_output=True, text=True, check=True).stdout}"
    kubectl = [program("kubectl"), f"--kubeconfig={kube.kubeconfig}", f"--cache-dir={kube.directory}/cache"]
    shell = [*kubectl, "exec", "-i", "--namespace=ci", "job/rebooted", "--", "sh", "-c", f"{SIGN}; cat"]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:
        assert session.stdout.readline() == signed
        hosts[lost["spec"]["nodeName"]].reboot()
        assert session.wait(120) == 1

    kube.kubectl("apply", "-f", EXAMPLE)
    # Each retry waits twice as long as the one before, so one will do.
    typo = job("mistyped", SIGN, image="macos-xocde")
    kube.create(typo | {"spec": typo["spec"] | {"backoffLimit": 1}})
    kube.create(job("red", 'echo testing; echo "1 test failed" >&2; exit 65'))
    kube.create(job("hung", f"echo waiting; touch {tmp_path}/hangs; sleep 600"))
    green = [f"green-{number}" for number in range(5)]
    for name in green:
        kube.create(job(name, f"echo {name}; {SIGN}"))
    # The example's hour is cut short only now, so that a slow start cannot use it up.
    kube.patch(
        "Pod", started("hung", tmp_path / "hangs")["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}}, "ci"
    )
    eventually(lambda: len(outcomes()) == 10, "every Job's end", 240)

    failed = dict.fromkeys(("mistyped", "red", "hung"), "Failed")
    assert outcomes() == dict.fromkeys(("build", "rebooted", *green), "Complete") | failed
    [build], [mistyped, _], [red], [hung] = map(pods, ("build", *failed))
    assert logs(build) == f"building {build['metadata']['name']}\n{signed}"
    for name in green:
        assert [*map(logs, pods(name))] == [f"{name}\n{signed}"]
    assert sorted(logs(red).splitlines()) == ["1 test failed", "testing"]
    assert red["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 65
    assert (hung["status"]["reason"], logs(hung)) == ("DeadlineExceeded", "waiting\n")
    assert logs(mistyped) == 'the specified VM "macos-xocde" does not exist\n'
    assert "tart clone" in mistyped["status"]["message"]
    attempts = {pod["status"]["phase"]: pod for pod in pods("rebooted")}
    assert {phase: logs(pod) for phase, pod in attempts.items()} == {"Failed": signed, "Succeeded": f"{signed}done\n"}
    assert "DisruptionTarget" in [each["type"] for each in attempts["Failed"]["status"]["conditions"]]
    assert {pod["spec"]["nodeName"] for pod in kube.items("Pod", "ci")} == set(HOSTS)
    assert [host.tart.vms() for host in hosts.values()] == [[], []]

    # The data folders, every role's log, and the arguments of every call of Tart.
    written = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    written["Kafka"] = asyncio.run(everything_in_kafka(connection))
    written["pods and Events"] = repr([kube.items("Pod", "ci"), kube.items("Event", "ci")]).encode()
    assert b"macos-xocde" in written["Kafka"]
    forms = (TOKEN.encode(), base64.b64encode(TOKEN.encode()))
    assert [place for place, content in written.items() if any(form in content for form in forms)] == []

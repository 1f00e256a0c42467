"""The commands that write, and the HTTP API, against one real worker. Each test has a cluster of its own."""

import asyncio
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
import yaml

from deadreckon.console.cli.publishing import publish
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import unwrap
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.journal import read_commands, read_entries
from deadreckon.streams.limits import MAX_RECORD_BYTES
from deadreckon.streams.topics import ensure_topics
from tests.streams.test_records import Record
from tests.support.kafka import environment, records_of, running_worker
from tests.support.programs import ROOT, deadreckon, eventually, free_port, output

pytestmark = pytest.mark.integration

NO_LISTS = {"type": "policy.changed", "data": {"placement": {"requireLists": False}}}


class Site:
    def __init__(self, connection, listen):
        self.connection, self.listen, self.env = connection, listen, environment(connection)

    def run(self, cluster, *args, stdin=None):
        return output(*args, "--cluster", cluster, stdin=stdin, env=self.env)

    def send(self, cluster, *events):
        asyncio.run(publish(self.connection, [(cluster, event) for event in unwrap(list(events))]))

    def commands(self, cluster, wanted):
        async def read():
            return [each.data async for each in read_commands(self.connection, cluster) if each.type == wanted]

        return asyncio.run(read())

    def facts(self, cluster):
        async def read():
            return [fact async for entry in read_entries(self.connection, cluster) for fact in entry.events]

        return asyncio.run(read())

    def http(self, method, path, body=None, **headers):
        request = urllib.request.Request(
            f"http://{self.listen}{path}", json.dumps(body).encode(), headers, method=method
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, json.load(response)


@pytest.fixture(scope="module")
def site(kafka, tmp_path_factory):
    site = Site(kafka.connection(partitions=1), f"127.0.0.1:{free_port()}")
    with running_worker(tmp_path_factory.mktemp("worker"), site.env, site.listen):
        site.run("first", "resume", "--wait", 120)
        yield site


def node(name, **labels):
    status = {"allocatable": {"cpu": "4"}, "addresses": [{"type": "ExternalIP", "address": "203.0.113.7"}]}
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def pod(name, spec=None, status=None, **metadata):
    containers = [{"name": "main", "env": [{"name": "KEY", "value": "hunter2"}]}]
    spec = {"schedulerName": "deadreckon", "containers": containers, **(spec or {})}
    return {"kind": "Pod", "metadata": {"name": name, "uid": name, **metadata}, "spec": spec, "status": status or {}}


def test_a_policy_is_compared_applied_and_read_back(site, tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text("placement:\n  strategy: pack\nrooms: {holdSeconds: 60}\n")
    site.run("policy", "pause")
    diff = deadreckon("policy", "diff", file, "--cluster", "policy", env=site.env)
    assert (diff.returncode, diff.stdout) == (
        1,
        'placement.strategy: "spread" -> "pack"\nrooms.holdSeconds: 300 -> 60\n',
    )

    assert re.match(r"The policy is in force .*journal offset \d+", site.run("policy", "policy", "apply", file))
    in_force = site.run("policy", "policy", "get")
    assert yaml.safe_load(in_force)["placement"]["strategy"] == "pack"
    assert site.run("policy", "policy", "diff", "-", stdin=in_force) == "No difference.\n"


def test_applying_a_policy_prints_what_changes_and_what_goes_back_to_its_default(site):
    def apply(text):
        return site.run("changes", "policy", "apply", "-", stdin=text).splitlines()[1:]

    assert apply("consolidation: {dryRun: true}") == [
        "Changes from the defaults, since the cluster has no journal yet:",
        "  consolidation.dryRun: false -> true",
    ]
    assert apply("placement: {strategy: pack}") == [
        "Changes from the previous policy:",
        '  placement.strategy: "spread" -> "pack"',
        "  consolidation.dryRun: true -> false  (not in the file, so back to its default)",
    ]
    assert apply("placement: {strategy: pack}") == ["No change from the previous policy."]


def test_a_policy_can_be_sent_before_there_is_any_topic(connection):
    done = deadreckon(
        "policy", "apply", "-", "--wait", 0, stdin="rooms: {holdSeconds: 60}", env=environment(connection)
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "  rooms.holdSeconds: 300 -> 60")
    assert "cannot read" not in done.stderr


def test_applying_a_policy_gives_up_on_an_absent_broker_once():
    done = deadreckon("policy", "apply", "-", "--broker", f"127.0.0.1:{free_port()}", stdin="{}")
    assert done.returncode != 0
    assert (done.stdout, done.stderr.count("gave up on Kafka")) == ("", 1)


def test_a_stated_policy_shows_whether_the_defaults_are_written_out(site):
    short = "placement:\n  strategy: pack\nrooms:\n  holdSeconds: 60\n"
    site.run("stated", "pause")
    assert site.run("stated", "policy", "get", "--stated", "--json") == "{}\n"
    site.run("stated", "policy", "apply", "-", stdin=short)
    assert site.run("stated", "policy", "get", "--stated") == short
    whole = site.run("stated", "policy", "get")
    site.run("stated", "policy", "apply", "-", stdin=whole)
    assert site.run("stated", "policy", "get", "--stated") == whole != short


@pytest.mark.parametrize("words", [("pause",), ("resume",), ("policy", "apply", "-")], ids=lambda words: words[0])
def test_a_write_that_adds_a_cluster_succeeds_and_warns_only_the_first_time(site, words):
    name = f"a-new-{words[0]}"
    first, again = (deadreckon(*words, "--cluster", name, stdin="{}", env=site.env) for _ in range(2))
    assert (first.returncode, again.returncode) == (0, 0)
    assert f"cluster '{name}' was NOT in the journal" in first.stderr
    assert re.search(r"those that are: '", first.stderr)
    assert first.stderr.count(name) == 1
    assert "warning" not in again.stderr


def test_a_sent_pod_is_trimmed_and_bound_once_its_check_is_reported(site):
    labels = {"app.kubernetes.io/name": "web", "app.kubernetes.io/version": "1.10"}
    waiting = pod("web-1", labels=labels, annotations={"deadreckon.io/checks": "smoke"})
    lines = "\n".join(map(json.dumps, (NO_LISTS, node("n1"), waiting)))
    assert site.run("checks", "send", "-", stdin=lines) == "Sent 3 events.\n"
    eventually(lambda: site.commands("checks", "pod.wait"), "the pod's wait")
    assert not site.commands("checks", "pod.bind")

    site.run("checks", "check", "smoke", "succeeded", "--workload", "web", "--version", "1.10")
    assert eventually(lambda: site.commands("checks", "pod.bind"), "the bind")[0]["node"] == "n1"
    assert not any(b"hunter2" in record.value for record in asyncio.run(records_of(site.connection, "pods")))


def test_a_sent_list_keeps_the_objects_that_carry_its_tag(site):
    def cores(count):
        return {"containers": [{"name": "main", "resources": {"requests": {"cpu": count}}}]}

    marker = {"kind": "Pod", "list": "first", "resourceVersion": "10", "tagged": True}
    running = pod("running", {"nodeName": "n1", **cores(3)}, resourceVersion="5") | {"list": "first"}
    listed = [{"type": "list.started", "data": marker}, running, {"type": "list.ended", "data": marker}]
    later = [pod("large", cores(3), resourceVersion="11"), pod("small", cores(1), resourceVersion="12")]
    site.run("tagged", "send", "-", stdin=json.dumps([NO_LISTS, node("n1"), *listed, *later]))

    def bound():
        return {each["name"] for each in site.commands("tagged", "pod.bind")}

    eventually(lambda: "small" in bound(), "the small pod's bind")
    assert bound() == {"small"}


def test_send_sends_nothing_if_any_file_is_bad(connection, tmp_path):
    asyncio.run(ensure_topics(connection))
    (tmp_path / "good.json").write_text(json.dumps(node("n1")))
    huge = {"type": "vm.stopped", "data": {"uid": "u", "reason": "x" * MAX_RECORD_BYTES}}
    for text, cause in (('\n{"type": "vm.stopped", "data": {}}', "line 2: data.uid"), (json.dumps(huge), "the limit")):
        (tmp_path / "bad.json").write_text(text)
        done = deadreckon("send", tmp_path / "good.json", tmp_path / "bad.json", env=environment(connection))
        assert done.returncode == 2
        assert re.fullmatch(f".*bad.json.*{cause}.*\n", done.stderr)
    assert asyncio.run(records_of(connection, "nodes")) == []


def test_releasing_a_dead_host_gives_its_slot_to_the_next_pod(site):
    host = node("mac", **{"deadreckon.io/vm-slots": "1"})
    first, second = (pod(name, {"nodeName": "mac"}) for name in ("first", "second"))
    site.send("hosts", NO_LISTS, host, first)
    eventually(lambda: site.commands("hosts", "vm.launch"), "the first launch")
    site.send("hosts", second, {"type": "DELETED", "object": first})
    eventually(lambda: site.commands("hosts", "vm.stop"), "the first VM's stop")
    assert [each["uid"] for each in site.commands("hosts", "vm.launch")] == ["first"]

    typo = deadreckon("release", "host", "max", "--cluster", "hosts", env=site.env)
    assert (typo.returncode, typo.stderr) == (2, "deadreckon: cluster 'hosts' has no VM host 'max'\n")
    site.run("hosts", "release", "host", "mac")
    eventually(lambda: "second" in {each["uid"] for each in site.commands("hosts", "vm.launch")}, "the next launch")
    assert "Forgot the failed launches of mac" in site.run("hosts", "release", "exclusion", "mac")


def test_a_room_that_pings_is_allocated_once_and_can_be_released(site):
    template = {"spec": {"containers": [{"name": "main", "ports": [{"name": "game", "containerPort": 7777}]}]}}
    fleet = {"name": "arena", "version": "v1", "replicas": 1, "template": template}
    site.send("rooms", NO_LISTS, node("n1"), {"type": "fleet.declared", "data": fleet})
    created = eventually(lambda: site.commands("rooms", "room.create"), "the room's creation")[0]
    room, port = created["room"], created["ports"][0]["hostPort"]
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {"deadreckon.io/fleet": "arena", "deadreckon.io/fleet-version": "v1"}
    site.send("rooms", pod(room, {"nodeName": "n1"}, running, labels=labels))
    base = "/clusters/rooms/namespaces/default/scheduler/arena/rooms"
    assert site.http("PUT", f"{base}/{room}/ping", {"status": "ready", "timestamp": "1"})[0] == 200
    eventually(lambda: any(each["ready"] for each in site.commands("rooms", "fleet.status")), "a ready room")

    answers = [site.http("POST", f"{base}/allocate", **{"Idempotency-Key": key}) for key in ("a", "b", "a")]
    ports = [{"name": "game", "port": port, "protocol": "TCP"}]
    allocated = {"success": True, "roomId": room, "host": "203.0.113.7", "ports": ports, "message": ""}
    assert answers[0] == answers[2] == (200, allocated)
    assert answers[1][0] == 409
    assert site.http("POST", f"{base.replace('arena', 'lobby')}/allocate")[0] == 404

    assert deadreckon("release", "room", "arena", "typo", "--cluster", "rooms", env=site.env).returncode == 2
    assert site.run("rooms", "release", "room", "arena", room).startswith(f"Released room default/{room}")


def test_a_dead_letter_is_listed_shown_whole_and_resent_only_once_it_is_valid(site):
    oversized = b"\x1b[2J" + b"x" * MAX_RECORD_BYTES
    stopped = [{"type": "vm.stopped", "data": {"uid": uid}} for uid in ("admitted", "refused-by-an-older-release")]
    older = DeadLetter.of(Record(b"letters", json.dumps(stopped).encode()), [None, BadInput("type", "is unknown")])

    async def produce():
        async with site.connection.producer() as producer:
            await producer.send_and_wait(site.connection.topic("bindings"), oversized, key=b"letters")
            for key, value, headers in older.records():
                await producer.send_and_wait(site.connection.topic("dead-letters"), value, key=key, headers=headers)

    asyncio.run(produce())
    origin = f"{site.connection.topic('bindings')}/0/0"
    eventually(lambda: len(asyncio.run(records_of(site.connection, "dead-letters"))) == 10, "every part")
    listing = output("dead-letters", "list", env=site.env)
    assert f"{origin}: {len(oversized)} bytes is above the limit" in listing
    assert "\x1b" not in listing
    assert output("dead-letters", "show", origin, env=site.env) == oversized.decode()

    done = deadreckon("dead-letters", "resend", "--all", env=site.env)
    assert (done.returncode, done.stdout) == (1, "Events resent: 1. Still invalid: 1.\n")
    assert [fact["data"] for fact in eventually(lambda: site.facts("letters"), "the resent event")] == [
        stopped[1]["data"]
    ]


def test_with_no_worker_a_pause_says_that_it_is_stored_but_not_in_force(connection):
    done = deadreckon("pause", "--wait", 0.5, env=environment(connection))
    assert (done.returncode, done.stdout) == (1, "")
    assert "no worker journalled it" in done.stderr


def test_the_documented_producer_gets_a_pod_bound(site):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "reference" / "events.md").read_text(), re.S)
    assert len(example.splitlines()) <= 15
    example = example.replace("127.0.0.1:9092", site.connection.broker)
    subprocess.run([sys.executable, "-c", example.replace("deadreckon.", site.connection.prefix)], check=True)
    assert eventually(lambda: site.commands("lab", "pod.bind"), "the bind")[0]["name"] == "web"

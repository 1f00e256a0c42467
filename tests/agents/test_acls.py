"""Every role on topics made by hand, with only the rights that `kafka-setup` prints, and messages of 1 MB."""

import asyncio
import json
import random
import shlex
from dataclasses import replace
from itertools import pairwise

import aiohttp
import pytest
from aiokafka import errors
from aiokafka.admin import NewTopic

from deadreckon.schemas.base import BadInput
from deadreckon.streams.acls import ROLES
from deadreckon.streams.dead_letters import assemble
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import ensure_topics
from tests.agents.events import listed, node, pod
from tests.agents.rig import running_rig
from tests.streams.test_feed import take, until
from tests.support.kafka import records_of, running_worker, soon
from tests.support.programs import deadreckon, free_port, output

pytestmark = pytest.mark.integration


def noise(size, seed=0):
    """Text that no codec can shrink below half."""
    return random.Random(seed).randbytes(size // 2).hex()


def bulky_pod(name, size):
    event = pod(name)
    event["data"]["metadata"]["annotations"] = {"note": noise(size, name)}
    event["data"]["metadata"]["labels"] = {f"label-{number}": noise(60, f"{name}{number}") for number in range(12)}
    return event


async def test_every_role_works_with_only_its_own_rights(guarded_kafka, tmp_path):
    admin = guarded_kafka.connection()
    guarded_kafka.run(*guarded_kafka.setup_lines(admin))
    as_role = {role: guarded_kafka.login(admin, role) for role in ROLES}

    def command(role, *arguments):
        return asyncio.to_thread(output, *arguments, env=guarded_kafka.environment(admin, role))

    listen = f"127.0.0.1:{free_port()}"
    with running_worker(tmp_path, guarded_kafka.environment(admin, "worker"), listen) as log:
        pods = [bulky_pod(f"p{number}", 1000) for number in range(1200)]
        async with KafkaSink(as_role["watcher"], "default") as sink:
            await sink.send([*listed("Node", node("n")), *listed("Pod", *pods), *listed("Fleet")])
            with pytest.raises(BadInput, match="above the limit of 995904"):
                await sink.send([bulky_pod("huge", 1_000_000)])
            await sink.send([bulky_pod("large", 990_000)])

        answers = {
            "watcher": [{"type": "clock.ticked"}],
            "actuator": [
                {"type": "binding.succeeded", "data": {"uid": "p0", "node": "n"}},
                {"type": "vm.stopped", "data": {"uid": "gone"}},
                {"type": "barrier.reached", "data": {"barrier": "none"}},
            ],
            "launcher": [{"type": "vm.stopped", "data": {"uid": "gone"}}],
        }
        for role, events in answers.items():
            group = "launcher.mac-1" if role == "launcher" else role
            async with KafkaSink(as_role[role], "default") as sink, KafkaFeed(as_role[role], "default", group) as feed:
                bound = set()
                while len(bound) < len(pods) + 1:
                    bound |= {each.data["name"] for each in await take(feed, 1) if each.type == "pod.bind"}
                assert await feed.since(0)
                await sink.send(events)

        async with admin.producer() as producer:
            await producer.send_and_wait(admin.topic("pods"), (garbage := noise(990_000).encode()), key=b"default")
        verdict = {"workload": "web", "version": "1", "check": "smoke", "status": "failed"}
        async with aiohttp.ClientSession(f"http://{listen}") as http:
            assert (await http.post("/checks", json=verdict)).status == 200
        assert (await command("writer", "pause", "--wait", 90)).startswith("Paused")
        status, _ = await asyncio.gather(
            command("reader", "upgrade", "--status", "--json"), command("reader", "verify")
        )
        assert len(json.loads(status)["workers"]) == 1
        assert [each.value for each in assemble(await records_of(as_role["reader"], "dead-letters"))] == [garbage]
    assert [line for line in log.read_text().splitlines() if "error" in line or "Authoriz" in line] == []
    assert await records_of(admin, "table-pods")

    for connection in as_role.values():
        async with connection.admin() as client:
            answer = await client.create_topics([NewTopic(admin.topic("more"), 1, 1)])
        assert answer.topic_errors[0][1] == errors.TopicAuthorizationFailedError.errno
    async with KafkaSink(as_role["launcher"], "default") as sink:
        with pytest.raises(BadInput, match="TopicAuthorizationFailed"):
            await sink.send([pod("forbidden")])


async def test_a_role_that_may_not_create_topics_says_so_and_waits_for_them(guarded_kafka, caplog):
    admin = guarded_kafka.connection()
    launcher = guarded_kafka.login(admin, "launcher")
    with pytest.raises(BadInput, match=r"not authorized to create it: `deadreckon kafka-setup`"):
        await ensure_topics(replace(launcher, patience=0), audit=False)

    waiting = asyncio.create_task(ensure_topics(launcher, audit=False))
    await soon(until(lambda: "or our ACLs hide it" in caplog.text))
    lines = guarded_kafka.setup_lines(admin)
    await asyncio.to_thread(guarded_kafka.run, *(each for each in lines if "--create" in each or "launcher" in each))
    assert await soon(waiting) == 1


def test_the_script_and_the_json_say_the_same_and_follow_the_settings():
    env = {"DEADRECKON_REPLICAS": "5", "DEADRECKON_MIN_INSYNC_REPLICAS": "3", "DEADRECKON_PARTITIONS": "7"}
    flags = [
        "--prefix",
        "x.",
        "--input-topic",
        "theirs",
        "--principal",
        "worker=User:CN=w,O=a b",
        "--principal",
        "User:z",
    ]
    setup = json.loads(output("kafka-setup", *flags, "--json", env=env))
    lines = [shlex.split(line, comments=True) for line in output("kafka-setup", *flags, env=env).splitlines()]

    def values(words, flag):
        return [value for name, value in pairwise(words) if name == flag]

    assert {
        (each["partitions"], each["replicas"], each["config"]["min.insync.replicas"]) for each in setup["topics"]
    } == {(7, 5, "3")}
    assert {role: each["principal"] for role, each in setup["roles"].items()} == {
        **dict.fromkeys(ROLES, "User:z"),
        "worker": "User:CN=w,O=a b",
    }
    assert {"resource": "topic", "names": ["theirs"], "operations": ["Read"], "pattern": "literal"} in setup["roles"][
        "worker"
    ]["acls"]
    assert [(values(words, "--topic"), values(words, "--config")) for words in lines if "--create" in words] == [
        ([each["name"]], [f"{name}={value}" for name, value in each["config"].items()]) for each in setup["topics"]
    ]
    assert [
        (
            values(words, "--allow-principal"),
            values(words, "--operation"),
            values(words, "--topic") or values(words, "--group"),
        )
        for words in lines
        if "--add" in words
    ] == [
        ([role["principal"]], acl["operations"], acl["names"])
        for role in setup["roles"].values()
        for acl in role["acls"]
    ]

    done = deadreckon("kafka-setup", "--principal", "janitor=User:x")
    assert (done.returncode, "'janitor' is not one of worker" in done.stderr) == (2, True)


async def test_a_worker_names_each_acl_that_it_lacks_and_goes_on_once_it_is_granted(
    guarded_kafka, tmp_path, monkeypatch
):
    admin = guarded_kafka.connection()
    lines = guarded_kafka.setup_lines(admin)
    (join,) = [each for each in lines if "deadreckon-worker" in each and "--group" in each]

    def deny(operation, topic):
        rule = f"--deny-principal User:deadreckon-worker --operation {operation} --topic {admin.topic(topic)}"
        rule += f" --bootstrap-server {admin.broker}"
        return f"kafka-acls.sh --add {rule}", f"kafka-acls.sh --remove --force {rule}"

    no_read, may_read = deny("Read", "pods")
    no_write, may_write = deny("Write", "commands")
    await asyncio.to_thread(guarded_kafka.run, *(each for each in lines if each != join), no_read, no_write)
    for name, value in {**guarded_kafka.environment(admin, "worker"), "DEADRECKON_STALL_SECONDS": "4"}.items():
        monkeypatch.setenv(name, value)
    async with running_rig(admin, tmp_path) as rig:
        await rig.found("east")
        await rig.add_pods("east")
        worker = rig.worker("--broker", guarded_kafka.sasl_address)
        for missing, grant in (
            (f"group {admin.topic('workers')}", join),
            (f"topic {admin.topic('pods')}", may_read),
            (f"topic {admin.topic('commands')}", may_write),
        ):
            await worker.stalls(f"no ACL allows it on the {missing}")
            assert f"no ACL allows it on the {missing}" in worker.log
            await asyncio.to_thread(guarded_kafka.run, grant)
        await rig.all_bound()
        await rig.check_revisions(worker)
        await rig.check_promises(worker)
        await worker.serves(1)

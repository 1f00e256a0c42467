"""The producer, a custom actuator and `load`, on real Kafka, through the `control_plane` fixture."""

import asyncio
import os
import re
import threading
from datetime import UTC, datetime

import pytest

from deadreckon import api
from deadreckon.api.commands import PodBind
from deadreckon.streams.connection import Connection
from tests.cluster.support import running
from tests.support.programs import eventually, free_port
from tests.support.story import event, node, pod

pytestmark = pytest.mark.integration

WITH_LISTS = {"placement": {"requireLists": True}}


def test_a_custom_watcher_and_actuator_survive_lost_history_and_a_failing_and_a_hanging_handler(control_plane):
    policy = WITH_LISTS | {"commands": {"repeatSeconds": 1}}
    control_plane.send(event("policy.changed", **policy))
    bound, calls, released = {}, [], threading.Event()
    actuator = api.CustomActuator(timeout=1, doubt_seconds=0.1, pods_version=lambda: "1")

    @actuator.on(PodBind)
    def bind(order, command):
        calls.append(order.name)
        if len(calls) == 1:
            raise ConnectionResetError
        if len(calls) == 2:
            released.wait(90)
        else:
            bound[order.name] = order.node

    with api.Producer() as producer, actuator.running():
        producer.send_list("Node", [node("n1", 4)["data"]])
        producer.send_list("Pod", [pod("first", 3)["data"]])
        eventually(lambda: bound == {"first": "n1"}, "the bind is repeated")
        released.set()
        assert not producer.wait_for_relist(0)

        control_plane.send(event("history.lost", reason="a test", policy=policy))
        assert producer.wait_for_relist(90)
        assert not control_plane.history().state()["acting"]
        producer.send_list("Node", [node("n1", 4)["data"], node("n2", 2)["data"]])
        producer.send_list("Pod", [pod("first", 3, on="n1")["data"], pod("second", 2)["data"]])
        eventually(lambda: bound.get("second") == "n2", "work goes on")

    history = api.load(control_plane.broker)
    outcomes = [each.type for each in history.events("binding.unknown", "binding.succeeded", "barrier.reached")]
    assert list(dict.fromkeys(outcomes)) == ["binding.unknown", "binding.succeeded", "barrier.reached"]
    assert next(history.events("actuator.heartbeat")).payload().problem is None
    assert control_plane.dead_letters() == []


async def test_everything_works_inside_an_event_loop(control_plane):
    actuator, binds = api.CustomActuator(), asyncio.Queue()

    @actuator.on(PodBind)
    async def bind(order, command):
        binds.put_nowait(command)

    secret = pod("web")["data"]
    secret["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    secret["metadata"]["creationTimestamp"] = datetime(2026, 1, 1, tzinfo=UTC)
    async with running(actuator.serve()), api.AsyncProducer() as producer, asyncio.timeout(90):
        await control_plane.send_async(node("n1"))
        await producer.send({"type": "ADDED", "object": {"kind": "Pod", **secret}})
        assert await binds.get() == await control_plane.wait_for_async("pod.bind", name="web")
        with api.Producer() as blocking:
            blocking.send(pod("other"))
        assert control_plane.wait_for("pod.bind", name="other").data["node"] == "n1"

    assert [each.data["name"] for each in api.load().commands("pod.bind")] == ["web", "other"]
    assert api.load(topics=["control", "pods"]).why("pod/web").state == "assumed"
    async with Connection(control_plane.broker).consumer(f"{control_plane.prefix}pods") as consumer:
        assert b"hunter2" not in (await consumer.getone()).value


async def test_the_fixture_keeps_order_finds_commands_and_accounts_for_a_failed_wait(control_plane):
    # A whole policy, which would otherwise bring the need for lists back.
    control_plane.send(event("policy.changed", placement={"strategy": "pack"}), node("n1"), pod("a"), pod("b"))
    first = control_plane.wait_for("pod.bind", node="n1")
    assert control_plane.wait_for("pod.bind", node="n1") == first
    assert control_plane.wait_for("pod.bind", after=first).data["name"] == "b"
    assert [each.type for each in control_plane.history().commands()] == ["pod.bind", "pod.bind"]

    for mistake, message in [
        (lambda: control_plane.wait_for("pod.bound"), "did you mean pod.bind"),
        (lambda: control_plane.wait_for("pod.bind", host="n1"), "host: is not a field of pod.bind, which has .*node"),
        (lambda: control_plane.send(pod("c"), event("node.observed")), "data.metadata: is required"),
    ]:
        with pytest.raises(api.InvalidInput, match=message):
            mistake()

    async with Connection(control_plane.broker).producer() as producer:
        await producer.send_and_wait(f"{control_plane.prefix}pods", b'{"type": "pod.seen"}', key=b"default")
    eventually(control_plane.dead_letters, "the dead letter")
    control_plane.send(pod("big", 1000), pod("theirs", schedulerName="other"), *(pod(f"p{n}", 0) for n in range(40)))
    control_plane.wait_for("pod.bind", name="p39")
    with pytest.raises(api.WaitTimedOut) as failure:
        control_plane.wait_for("pod.bind", name="big", node="n1", timeout=0)
    _, why, title, unschedulable, others, *_ = str(failure.value).splitlines()
    assert (why.startswith("why pod/big: "), title) == (True, "Commands with {'name': 'big'}:")
    assert "pod.unschedulable" in unschedulable
    assert others.startswith("Other commands, the last 30 of ")
    with pytest.raises(api.WaitTimedOut, match=r"why pod/theirs: .*other"):
        control_plane.wait_for("pod.bind", name="theirs", timeout=0)

    control_plane.send(event("acting.paused"), pod("c"))
    with pytest.raises(AssertionError) as failure:
        control_plane.wait_for("pod.bind", name="c", timeout=0.1)
    headline, not_acting, _, none, _, a_bind, *_, letter = str(failure.value).splitlines()
    assert headline == "no pod.bind with {'name': 'c'} came in 0.1 s"
    assert none == "Commands with {'name': 'c'}: none"
    assert re.match(r"  default/\d+/\d+ pod.bind \{", a_bind)
    assert "'pod.seen' is not an event type" in letter
    assert "paused" in not_acting


def unreachable(kind):
    return kind(f"127.0.0.1:{free_port()}", patience=0)


def test_no_call_waits_for_an_absent_broker_and_none_leaves_a_thread():
    actuator = unreachable(api.CustomActuator)
    actuator.on(PodBind)(lambda order, command: None)
    for start in (unreachable(api.Producer).__enter__, actuator.run, actuator.running().__enter__):
        with pytest.raises(api.BrokerUnreachable, match="gave up on Kafka"):
            start()
    assert [each for each in threading.enumerate() if each.name == "deadreckon"] == []


def test_a_producer_needs_a_broker_and_its_block(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    with pytest.raises(api.InvalidInput, match="broker: is required"):
        api.Producer()
    with pytest.raises(api.DeadreckonError, match="inside its `with` block"):
        unreachable(api.Producer).send(node("n1"))

"""A change whose reply is lost still gets its Event, and one that somebody else made gets none."""

import pytest

from deadreckon.cluster.client.api import ConnectionLost
from tests.cluster.support import Meddler, about, actuator, reasons, until
from tests.support import manifests

pytestmark = pytest.mark.integration


def losing_each_first_reply(api):
    written = set()

    async def around(send, method, path):
        reply = await send()
        if method != "GET" and (method, path) not in written and not path.endswith("/events"):
            written.add((method, path))
            raise ConnectionLost("cut")
        return reply

    return Meddler(api, around)


async def has_events(kube, name, *expected):
    await until(lambda: sorted(reasons(kube, name)) == sorted(expected), f"the Events {expected}")


@pytest.mark.parametrize(
    ("command", "fields", "reason"),
    [
        ("pod.evict", {"preemptor": "default/big"}, "Preempted"),
        ("pod.evict", {"preemptor": "default/big", "force": True}, "Preempted"),
        ("pod.evict", {}, "Evicted"),
        ("pod.abandon", {}, "HostReleased"),
    ],
)
async def test_a_pod_that_we_ended(kube, api, command, fields, reason):
    pods = (manifests.pod(name, nodeName="n", terminationGracePeriodSeconds=0) for name in ("theirs", "ours"))
    theirs, ours = (about(kube.create(pod)) for pod in pods)
    kube.delete("Pod", "theirs")
    async with actuator(api) as (feed, _):
        await feed.do(command, **theirs, node="n", **fields)
        async with actuator(losing_each_first_reply(api)) as (lossy_feed, _):
            await lossy_feed.do(command, **ours, node="n", **fields)
            await has_events(kube, "ours", reason)
    assert reasons(kube, "theirs") == []


async def test_a_pod_that_we_ungated(kube, api):
    pod = about(kube.create(manifests.pod("p", schedulingGates=[{"name": "deadreckon.io/checks"}])))
    async with actuator(losing_each_first_reply(api)) as (feed, _):
        await feed.do("pod.ungate", **pod)
        await has_events(kube, "p", "ChecksPassed")


async def take_machine(node):
    return None


@pytest.mark.parametrize(
    ("command", "hook", "reason"),
    [("node.uncordon", None, "Uncordoned"), ("node.remove", None, "Drained"), ("node.remove", take_machine, "Removed")],
)
async def test_each_step_of_a_drain(kube, api, command, hook, reason):
    plan = {"node": "n", "uid": kube.create(manifests.node("n"))["metadata"]["uid"], "plan": "p1"}
    async with actuator(losing_each_first_reply(api)) as (feed, _):
        await feed.do("node.cordon", **plan)
        await has_events(kube, "n", "Cordoned")
    async with actuator(losing_each_first_reply(api), remove_hook=hook) as (feed, _):
        await feed.do(command, **plan)
        await has_events(kube, "n", "Cordoned", reason)

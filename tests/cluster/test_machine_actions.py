"""What the actuator promises of launches, whatever the provider. The API server is real."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from deadreckon.cluster.actuator.calls import CallRefused, Unsettled
from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.providers.provider import HOOK, LaunchRefused, StartedMachine
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, format_time
from deadreckon.schemas.pools.events import ListedMachine
from tests.cluster.support import about, actuator, reasons, until
from tests.support import manifests

pytestmark = pytest.mark.integration

PAST = "2020-01-01T00:00:00Z"
POOL = {"pool": "general", "provider": {}}
STARTING = {"key": "starting", "value": "", "effect": "NoSchedule"}


class Cloud:
    """Its create is not idempotent, so that every call shows."""

    at_once = 2

    def __init__(self):
        self.machines, self.calls, self.failures = [], [], {}
        self.open = asyncio.Event()
        self.open.set()
        self.gives_ids = False

    async def create(self, _, order):
        self.calls.append(("create", order.launch))
        await self.open.wait()
        if not isinstance(self.failures.get("create"), LaunchRefused):
            self.machines.append(order.launch)
        self._fail("create")
        return StartedMachine(f"m-{order.launch}", f"cloud://{order.launch}" if self.gives_ids else None)

    async def delete(self, _, machine):
        self.calls.append(("delete", machine.launch))
        self._fail("delete")
        self.machines = [each for each in self.machines if each != machine.launch]

    async def list(self, *_):
        self._fail("list")
        return [ListedMachine(launch=each) for each in self.machines]

    def _fail(self, verb):
        if verb in self.failures:
            raise self.failures[verb]


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
async def acting(api, cloud):
    async with actuator(api, providers={HOOK: cloud}) as pair:
        yield pair


def create(feed, launch="l1", **more):
    labels = {names.LAUNCH: launch, names.POOL: "general", "node-role.kubernetes.io/batch": ""}
    offer = {"type": "small", "zone": "a", "capacityType": "on-demand", "price": 0.1}
    return feed.make("node.create", **POOL, launch=launch, **offer, labels=labels, taints=[STARTING], **more)


def abandon(feed, launch="l1"):
    return feed.make("node.abandon", **POOL, launch=launch)


def register(kube, launch="l1", name="n"):
    return kube.create(manifests.node(name, labels={names.LAUNCH: launch}))


def codes(sink):
    return [each["code"] for each in sink.of("node.failed")]


def counted(outcome):
    labels = {"provider": HOOK, "verb": "create", "outcome": outcome}
    return REGISTRY.get_sample_value("deadreckon_provider_calls_total", labels) or 0


async def test_a_repeat_gets_the_same_answer_without_a_call_and_an_expired_create_gets_nothing(acting, cloud):
    feed, sink = acting
    before = counted("ok"), counted("refused")
    await feed.apply(create(feed), create(feed, "late", expires=PAST))
    await feed.apply(create(feed))
    assert sink.of("node.created") == [{"launch": "l1", "machine": "m-l1"}] * 2
    cloud.failures["create"] = LaunchRefused("NoCapacity", "sold out\n")
    await feed.apply(create(feed, "l2"))
    cloud.failures.clear()
    await feed.apply(create(feed, "l2"))
    assert sink.of("node.failed") == [{"launch": "l2", "code": "NoCapacity", "message": "sold out "}] * 2
    assert cloud.calls == [("create", "l1"), ("create", "l2")]
    assert (counted("ok"), counted("refused")) == (before[0] + 1, before[1] + 1)


async def test_an_unknown_outcome_is_called_a_failure_only_after_a_delete(acting, cloud):
    feed, sink = acting
    cloud.failures = {"create": CallRefused("the key has expired"), "delete": CallRefused("so no delete either")}
    for _ in range(3):
        await feed.apply(create(feed))
    assert (codes(sink), bool(cloud.machines)) == ([], True)
    assert [each["message"] for each in sink.of("node.delayed", launch="l1")] == [
        "the key has expired",
        "the key has expired",
        "the key has expired; cleaning up, so no delete either",
    ]
    # A create would now succeed, but none may follow a delete.
    cloud.failures.clear()
    await feed.apply(create(feed))
    assert sink.of("node.failed") == [{"launch": "l1", "code": "ProviderError", "message": "the key has expired"}]
    assert cloud.machines == []


async def test_a_refusal_after_an_unknown_outcome_deletes_first_but_never_a_machine_that_joined(kube, acting, cloud):
    feed, sink = acting
    cloud.failures["create"] = CallRefused("no answer")
    await feed.apply(create(feed, "lost"), create(feed, "joined"))
    register(kube, "joined")
    cloud.failures["create"] = LaunchRefused("NoCapacity", "sold out")
    await feed.apply(create(feed, "lost"), create(feed, "joined"))
    assert (cloud.machines, codes(sink)) == (["joined"], ["NoCapacity"])
    assert sink.of("node.created") == [{"launch": "joined", "machine": "n"}]


async def test_a_plan_that_outlasts_its_expiry_is_bought_once_and_holds_up_no_bind(kube, api, cloud):
    passed, launches = 0, [f"l{n}" for n in range(300)]
    kube.create(manifests.node("n"))
    pod = kube.create(manifests.pod("p"))
    cloud.open.clear()
    async with actuator(api, providers={HOOK: cloud}, now=lambda: wall_clock() + passed) as (feed, sink):
        for passed in range(0, 4000 * SECOND, 1000 * SECOND):
            expires = format_time(wall_clock() + passed + 500 * SECOND)
            feed.publish(*(create(feed, each, expires=expires) for each in launches))
            await until(lambda: cloud.calls, "the first calls")
        await feed.do("pod.bind", **about(pod), node="n")
        assert len(cloud.calls) == cloud.at_once
        assert len(feed.published) - len(feed.finished) == 2 * len(launches), "one at work, and one repeat"
        cloud.open.set()
        await until(lambda: len(feed.finished) == len(feed.published), "every command is done")
    assert sorted(cloud.machines) == sorted(launches)
    assert {each["launch"] for each in sink.of("node.created")} == set(launches)


async def test_an_abandon_follows_a_running_create_stops_a_queued_one_and_outlives_a_late_one(acting, cloud):
    feed, sink = acting
    launches = ("running", "also-running", "queued")
    cloud.open.clear()
    feed.publish(*(create(feed, each) for each in launches))
    await until(lambda: len(cloud.calls) == 2, "two calls")
    feed.publish(*(abandon(feed, each) for each in launches))
    await feed.do("machines.list", **POOL, asked=PAST)
    cloud.open.set()
    await until(lambda: len(codes(sink)) == 3, "the answers")
    await feed.apply(*(create(feed, each) for each in launches))
    assert (cloud.machines, codes(sink)) == ([], ["Abandoned"] * 6)
    assert sorted(launch for verb, launch in cloud.calls if verb == "create") == ["also-running", "running"]


async def test_a_barrier_waits_for_a_create(acting, cloud):
    feed, sink = acting
    cloud.open.clear()
    feed.publish(create(feed), feed.make("cluster.barrier", barrier="b", holdSeconds=0))
    await until(lambda: cloud.calls, "the call")
    cloud.open.set()
    await until(lambda: sink.of("barrier.reached"), "the barrier")
    assert [each["type"] for each in sink.events] == ["node.created", "barrier.reached"]


async def test_an_abandon_spares_a_node_with_a_pod_until_its_machine_is_gone(kube, acting, cloud):
    feed, sink = acting
    cloud.machines = ["l1"]
    register(kube)
    register(kube, "l2", "other")
    kube.create(manifests.pod("p", nodeName="n"))
    await feed.apply(abandon(feed))
    await until(lambda: reasons(kube, "n") == ["AbandonRefused"], "the Event")
    cloud.machines, cloud.failures["list"] = [], CallRefused("no answer")
    await feed.apply(abandon(feed))
    assert (cloud.calls, codes(sink), kube.get("Node", "n")["spec"]) == ([], [], {})
    cloud.failures.clear()
    await feed.apply(abandon(feed), abandon(feed, "l2,!other"))
    assert [each["metadata"]["name"] for each in kube.items("Node")] == ["other"]
    assert codes(sink) == ["Abandoned"] * 2


async def test_an_empty_node_is_cordoned_and_stays_until_its_machine_is_deleted(kube, acting, cloud):
    feed, sink = acting
    cloud.machines, cloud.failures["delete"] = ["l1"], CallRefused("no answer")
    register(kube)
    await feed.apply(abandon(feed))
    assert (kube.get("Node", "n")["spec"], codes(sink)) == ({"unschedulable": True}, [])
    cloud.failures.clear()
    await feed.apply(abandon(feed))
    assert (kube.get("Node", "n"), cloud.machines, codes(sink)) == (None, [], ["Abandoned"])


async def test_a_list_that_fails_gets_no_answer(kube, acting, cloud):
    feed, sink = acting
    cloud.machines = ["l1"]
    await feed.do("machines.list", **POOL, asked=PAST)
    cloud.failures["list"] = CallRefused("no answer")
    await feed.do("machines.list", **POOL, asked=PAST)
    assert sink.of("machines.listed") == [{"pool": "general", "asked": PAST, "machines": [{"launch": "l1"}]}]
    [notice] = await until(lambda: kube.events("general"), "the pool's Event")
    assert (notice["reason"], notice["message"].endswith("no answer")) == ("ProviderFailed", True)


async def test_without_a_provider_a_launch_fails_clearly_unless_it_has_a_node(kube, api):
    register(kube, "joined")
    async with actuator(api) as (feed, sink):
        await feed.apply(create(feed), abandon(feed, "joined"), feed.make("machines.list", **POOL, asked=PAST))
    answers = {each["data"]["launch"]: each["type"] for each in sink.events}
    assert (answers, codes(sink)) == ({"l1": "node.failed", "joined": "node.delayed"}, ["NoProvider"])
    assert all("--provider-hook" in each["data"]["message"] for each in sink.events)
    assert kube.get("Node", "n")


async def test_a_node_gets_the_labels_and_taints_that_its_kubelet_did_not_set(kube, acting, cloud):
    def register_bare(launch, name, labels=None):
        kube.create({**manifests.node(name, labels=labels), "spec": {"providerID": f"cloud://{launch}"}})

    def labels_of(name):
        return kube.get("Node", name)["metadata"]["labels"]

    feed, _ = acting
    cloud.gives_ids = True
    register_bare("early", "early")
    register_bare("reused", "of-another", {names.LAUNCH: "older"})
    await feed.apply(*(create(feed, each) for each in ("early", "late", "started", "reused")))
    await until(lambda: names.POOL in labels_of("early"), "labels on a Node that was there first")
    register_bare("late", "late")
    register_bare("started", "started", {names.LAUNCH: "started"})
    for name in ("late", "started"):
        await until(lambda name=name: "node-role.kubernetes.io/batch" in labels_of(name), f"labels on {name}")
    assert labels_of("late")[names.LAUNCH] == "late"
    assert names.POOL not in labels_of("of-another")
    taints = {each["metadata"]["name"]: each["spec"].get("taints") for each in kube.items("Node")}
    starting = [{"key": "starting", "effect": "NoSchedule"}]
    assert taints == {"early": starting, "late": starting, "started": None, "of-another": None}


async def test_a_drained_node_goes_through_its_provider_and_only_others_through_the_remove_hook(kube, api, cloud):
    async def remove_hook(node):
        cloud.calls.append(("remove hook", node["metadata"]["name"]))

    def plan(node):
        return {"node": node["metadata"]["name"], "uid": node["metadata"]["uid"], "plan": "p1"}

    bought, by_hand = plan(register(kube)), plan(kube.create(manifests.node("by-hand")))
    cloud.machines = ["l1"]
    async with actuator(api, providers={HOOK: cloud}, remove_hook=remove_hook) as (feed, _):
        remove = feed.make("node.remove", **bought, **POOL, launch="l1")
        await feed.apply(remove)
        kube.create(manifests.pod("p", nodeName="n"))
        await feed.apply(feed.make("node.cordon", **bought), remove)
        assert cloud.calls == [], "not without the plan's taint, and not with a pod"
        kube.delete("Pod", "p")
        await feed.apply(remove)
        await feed.apply(remove, create(feed))
        await feed.apply(feed.make("node.cordon", **by_hand), feed.make("node.remove", **by_hand, **POOL))
    assert cloud.calls == [("delete", "l1"), ("remove hook", "by-hand")]
    assert (cloud.machines, kube.items("Node")) == ([], [])


async def test_a_drained_nodes_failed_delete_is_told_at_once_and_waits_for_the_repeat(kube, api, cloud):
    plan = {"node": "n", "uid": register(kube)["metadata"]["uid"], "plan": "p1"}
    cloud.machines, cloud.failures["delete"] = ["l1"], Unsettled("throttled")

    def told():
        return {each["reason"] for each in kube.items("Event") if "throttled" in each["message"]}

    async with actuator(api, providers={HOOK: cloud}) as (feed, sink):
        remove = feed.make("node.remove", **plan, **POOL, launch="l1")
        await feed.apply(feed.make("node.cordon", **plan), remove)
        assert [each["message"] for each in sink.of("node.delayed", launch="l1")] == ["throttled"]
        await until(lambda: told() == {"RemovalFailed", "ProviderFailed"}, "the node's and the pool's Event")
        assert cloud.calls == [("delete", "l1")]
        cloud.failures.clear()
        await feed.apply(remove)
    assert (cloud.machines, kube.items("Node")) == ([], [])

"""The recorded cluster that buys its nodes. Each chapter has a pool of its own, which its pods select."""

from asyncio import sleep
from types import SimpleNamespace

from tests.support.pools import daemon_set, joins, pool, pool_node
from tests.support.story import event, gone, listed, pod

POLICY = {
    "consolidation": {"quietSeconds": 2, "recheckSeconds": 2, "intervalSeconds": 2, "newNodeSeconds": 0},
    "provisioning": {"joinSeconds": 8},
}
LEFT_ALONE = {"consolidate": "never"}


def of_pool(name, **fields):
    return {"nodeSelector": {"deadreckon.io/pool": name}, **fields}


def newest_launch(tell, name):
    """Shaped like a story's command."""
    data = [each for each in tell.sent("node.create") if each["pool"] == name][-1]
    return SimpleNamespace(data=data, **data)


def machines(tell, name, *launches):
    asked = [each["asked"] for each in tell.sent("machines.list") if each["pool"] == name][-1]
    return event("machines.listed", pool=name, asked=asked, machines=[{"launch": each} for each in launches])


async def north(tell):
    await tell(event("policy.changed", **POLICY), *listed("Node"), *listed("Pod"), daemon_set("agent", "100m"))
    for chapter in (_useless_nodes, _bought, _failed, _found, _replaced, _interrupted, _long_plan):
        await chapter(tell)
    # Until the useless nodes have been judged. The last launch is in flight when the recording ends.
    await sleep(20)
    await tell(pod("last", 3, **of_pool("main")), wait=3)


async def _useless_nodes(tell):
    """They join with a taint, so they take neither their pod nor their headroom."""
    spare = pool("spare", disruption=LEFT_ALONE, headroom={"count": 1, "requests": {"cpu": "1"}})
    await tell(spare, pool("odd", disruption=LEFT_ALONE), pod("picky", **of_pool("odd")), wait=3)
    taints = [{"key": "surprise", "effect": "NoSchedule"}]
    await tell(*(joins(newest_launch(tell, name), taints=taints) for name in ("spare", "odd")))


async def _bought(tell):
    """The first choice is sold out, and the second is smaller than declared."""
    await tell(pool(uid="main", zones=["a", "b"], disruption=LEFT_ALONE), pod("web", 3, **of_pool("main")))
    first = newest_launch(tell, "main")
    await tell(machines(tell, "main"), event("node.failed", launch=first.launch, code="NoCapacity"))
    second = newest_launch(tell, "main")
    await tell(event("node.created", launch=second.launch, machine="i-1"))
    await tell(joins(second, "bought", has={"cpu": "3900m"}))
    await tell(pod("web", 3, on="bought", **of_pool("main")))


async def _failed(tell):
    await tell(pool("broken"), waiting := pod("waiting", **of_pool("broken")))
    launch = newest_launch(tell, "broken").launch
    await tell(event("node.delayed", launch=launch, message="the hook timed out"), wait=8)
    await tell(gone(waiting), event("node.failed", launch=launch, code="Abandoned"))
    await tell(event("pool.refused", name="broken", message="types: is required"), event("pool.deleted", name="broken"))


async def _found(tell):
    await tell(pool("leaky"))
    await tell(machines(tell, "leaky", "leaky-stray"))


async def _replaced(tell):
    def api(name, on=None):
        return pod(name, 1, on=on, **of_pool("dear", owner="ReplicaSet/api"))

    await tell(pool("dear"), pool_node("large", "xl", pool="dear"), api("api-0", "large"), wait=6)
    await tell(joins(newest_launch(tell, "dear"), "cheap"))
    plan = [each["plan"] for each in tell.sent("node.cordon") if each["node"] == "large"][-1]
    taint = {"key": "deadreckon.io/disrupted", "value": plan, "effect": "NoSchedule"}
    await tell(cordoned := pool_node("large", "xl", pool="dear", taints=[taint]), wait=3)
    await tell(gone(api("api-0", "large")), api("api-1"))
    await tell(api("api-1", "cheap"))
    assert "large" in [each["node"] for each in tell.sent("node.remove")]
    await tell(gone(cordoned))


async def _interrupted(tell):
    batch = pod("batch", 3, on="spot", **of_pool("spot", owner="Job/batch"))
    await tell(pool("spot", zones=["a", "b"]), pool_node("spot", "m", pool="spot"), batch)
    await tell(event("node.interrupted", node="spot"))


async def _long_plan(tell):
    """A dry run's plan is too long for one slice, and is paused between two."""
    pods = [pod(f"wide-{n:03}", 9, **of_pool("trial", owner="ReplicaSet/wide")) for n in range(200)]
    await tell(pool("trial", dryRun=True), *pods, wait=0)
    while not tell.sent("node.propose"):
        await sleep(0.001)
    await tell(event("acting.paused"), wait=3)
    await tell(event("acting.resumed"))
    await tell(*map(gone, pods))

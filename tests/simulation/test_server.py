"""One script of requests, answered alike by the simulated API server and by a real one."""

import asyncio
import contextlib

import pytest

from deadreckon.cluster.client.api import BUDGETS, JSON_PATCH, MERGE_PATCH, NODES, PODS, STRATEGIC_PATCH, ConnectionLost
from deadreckon.cluster.client.https import connect
from deadreckon.simulation.cluster import manifests
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.controllers import BudgetController, Replicas
from deadreckon.simulation.cluster.world import World

WRONG_UID = "00000000-0000-0000-0000-000000000000"


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.integration)])
def real_server(request):
    return request.getfixturevalue("kube") if request.param == "real" else None


@pytest.fixture
async def api(real_server):
    if real_server:
        async with connect(str(real_server.kubeconfig), None) as client:
            yield client
    else:
        world = World(1, lambda: 0, print)
        BudgetController(world, Replicas(world))
        yield SimulatedApi(world)


async def create(api, name, millicores=100, labels=None, **spec):
    pod = manifests.pod(name, {**manifests.pod_spec(millicores), **spec}, labels=labels or {})
    reply = await api.request("POST", PODS.path("default"), {"apiVersion": "v1", **pod})
    assert reply.status == 201, reply.message
    return reply.body["metadata"]


async def bind(api, name, node, **metadata):
    body = {"metadata": {"name": name, **metadata}, "target": {"kind": "Node", "name": node}}
    return (await api.request("POST", PODS.path("default", name, "binding"), body)).status


async def evict(api, name, **preconditions):
    metadata, options = {"name": name, "namespace": "default"}, {"preconditions": preconditions}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
    return (await api.request("POST", PODS.path("default", name, "eviction"), body)).status


async def read(api, name):
    return await api.request("GET", PODS.path("default", name))


async def patch(api, name, body, content_type=MERGE_PATCH, subresource=""):
    return await api.request("PATCH", PODS.path("default", name, subresource), body, content_type=content_type)


async def test_a_bind_checks_nothing_about_the_node_and_works_only_once(api):
    pod = await create(api, "huge", 999_000)
    assert await bind(api, "huge", "nowhere", uid=pod["uid"], annotations={"example.invalid/note": "7"}) == 201
    bound = (await read(api, "huge")).body
    assert (bound["spec"]["nodeName"], bound["metadata"]["annotations"]) == ("nowhere", {"example.invalid/note": "7"})
    assert await bind(api, "huge", "nowhere") == 409
    assert await bind(api, "huge", "elsewhere") == 409


async def test_a_bind_is_refused_for_a_wrong_uid_an_old_version_a_gate_or_no_pod(api):
    pod = await create(api, "plain")
    await patch(api, "plain", {"metadata": {"labels": {"changed": "yes"}}})
    await create(api, "gated", schedulingGates=[{"name": "example.invalid/gate"}])
    assert await bind(api, "plain", "n", uid=WRONG_UID) == 409
    assert await bind(api, "plain", "n", resourceVersion=pod["resourceVersion"]) == 409
    assert await bind(api, "gated", "n") == 409
    assert await bind(api, "absent", "n") == 404
    assert (await read(api, "absent")).body["reason"] == "NotFound"


async def test_a_bound_pod_is_deleted_gracefully_and_an_unbound_one_at_once(api):
    await create(api, "bound", nodeName="n")
    await create(api, "unbound")
    path = PODS.path("default", "bound")
    assert (await api.request("DELETE", path, {"preconditions": {"uid": WRONG_UID}})).status == 409
    assert (await api.request("DELETE", path)).ok
    assert (await api.request("DELETE", PODS.path("default", "unbound"))).ok
    assert (await read(api, "bound")).body["metadata"]["deletionGracePeriodSeconds"] == manifests.GRACE_SECONDS
    assert (await read(api, "unbound")).status == 404
    assert (await api.request("DELETE", path, {"gracePeriodSeconds": 0})).ok
    assert (await read(api, "bound")).status == 404


async def test_a_budget_holds_back_the_eviction_of_running_pods_only(api):
    budget = {"apiVersion": "policy/v1", **manifests.budget("web", {"minAvailable": 5})}
    assert (await api.request("POST", BUDGETS.path("default"), budget)).status == 201
    while "observedGeneration" not in (await api.request("GET", BUDGETS.path("default", "web"))).body["status"]:
        await asyncio.sleep(0.1)
    for name in ("starting", "running"):
        await create(api, name, labels={"app": "web"}, nodeName="n")
    status = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    assert (await patch(api, "running", status, STRATEGIC_PATCH, "status")).ok
    assert await evict(api, "running") == 429
    assert await evict(api, "starting", uid=WRONG_UID) == 409
    assert await evict(api, "starting") == 201
    assert "deletionTimestamp" in (await read(api, "starting")).body["metadata"]


async def test_patches_obey_their_preconditions_and_their_subresource(api):
    pod = await create(api, "p", schedulingGates=[{"name": "example.invalid/a"}, {"name": "example.invalid/b"}])

    def without_first_gate(expected):
        test = {"op": "test", "path": "/spec/schedulingGates/0/name", "value": expected}
        return [test, {"op": "remove", "path": "/spec/schedulingGates/0"}]

    assert (await patch(api, "p", without_first_gate("example.invalid/b"), JSON_PATCH)).status == 422
    ungated = await patch(api, "p", without_first_gate("example.invalid/a"), JSON_PATCH)
    assert ungated.body["spec"]["schedulingGates"] == [{"name": "example.invalid/b"}]
    stale = {"metadata": {"resourceVersion": pod["resourceVersion"], "labels": {"a": "b"}}}
    assert (await patch(api, "p", stale)).status == 409
    assert (await patch(api, "p", {"status": {"phase": "Running"}})).body["status"]["phase"] == "Pending"
    for kind in ("example.invalid/one", "example.invalid/two"):
        condition = {"status": {"conditions": [{"type": kind, "status": "True"}]}}
        conditions = (await patch(api, "p", condition, STRATEGIC_PATCH, "status")).body["status"]["conditions"]
    assert {"example.invalid/one", "example.invalid/two"} <= {each["type"] for each in conditions}


async def test_pages_show_one_moment_and_a_watch_continues_from_it(api):
    for name in "abc":
        await create(api, name)
    first = (await api.request("GET", PODS.path("default"), params={"limit": "2"})).body
    await api.request("DELETE", PODS.path("default", "c"))
    await create(api, "d")
    params = {"limit": "2", "continue": first["metadata"]["continue"]}
    second = (await api.request("GET", PODS.path("default"), params=params)).body
    assert [item["metadata"]["name"] for item in first["items"] + second["items"]] == ["a", "b", "c"]
    assert second["metadata"]["resourceVersion"] == first["metadata"]["resourceVersion"]
    seen = []
    watch = api.watch(PODS.path("default"), {"resourceVersion": first["metadata"]["resourceVersion"]})
    async with asyncio.timeout(60), contextlib.aclosing(watch):
        while ("ADDED", "d") not in seen:
            event = await anext(watch)
            seen.append((event["type"], event["object"]["metadata"]["name"]))
    assert seen[-2:] == [("DELETED", "c"), ("ADDED", "d")]


async def test_a_watch_or_a_page_from_before_a_compaction_gets_410():
    world = World(1, lambda: 0, print)
    api = SimulatedApi(world)
    for name in "ab":
        world.store.create(manifests.node(name, 1))
    page = (await api.request("GET", NODES.path(), params={"limit": "1"})).body["metadata"]
    world.store.create(manifests.node("c", 1))
    world.store.compact()
    assert (await api.request("GET", NODES.path(), params={"continue": page["continue"]})).status == 410
    (event,) = [each async for each in api.watch(NODES.path(), {"resourceVersion": page["resourceVersion"]})]
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


async def test_a_request_whose_reply_is_lost_is_still_applied():
    world = World(1, lambda: 0, print)
    api = SimulatedApi(world)
    await create(api, "p")
    api.fault_rates.lost_replies, api.fault_rates.longest_delay = 1, 0.01
    with contextlib.suppress(ConnectionLost):
        assert await bind(api, "p", "n") == 504
    await asyncio.sleep(0.05)
    assert world.store.get("Pod", ("default", "p"))["spec"]["nodeName"] == "n"

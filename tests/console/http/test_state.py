"""The `/state` routes of real worker processes on real Kafka."""

import asyncio
import json

import aiohttp
import jsonschema
import pytest

from deadreckon.console.http.openapi import openapi
from deadreckon.console.http.routes import ROUTES
from deadreckon.console.http.state import MAX_READS_WAITING
from tests.agents.conftest import rig as rig
from tests.agents.rig import clusters_on, until
from tests.support.kafka import environment
from tests.support.pools import kind, pool
from tests.support.programs import output
from tests.support.story import event, node, pod

pytestmark = pytest.mark.integration


async def ask(worker, path, method="GET", **query):
    async with aiohttp.request(method, f"http://{worker.address}{path}", params=query) as response:
        return response.status, await response.json() if response.content_type == "application/json" else None


async def read(worker, route, **query):
    """An answer that must succeed, and be what the OpenAPI document says."""
    status, body = await ask(worker, route.format(node=query.pop("node", "")), **query)
    assert status == 200, body
    schema = openapi()["paths"][route]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate(body, {**schema, "components": openapi()["components"]})
    return body


async def pages(worker, route):
    found = [await read(worker, route)]
    while "next" in found[-1]:
        found.append(await read(worker, route, start=found[-1]["next"]))
    return found


async def checkpointed(worker, **query):
    async def caught_up():
        status, body = await ask(worker, "/state", **query)
        return status == 200 and body["checkpoint"]["offset"] == body["decidedOffset"] and body

    return await until(caught_up, "a checkpoint has every entry")


async def contents(worker):
    lists = {"nodes": "/state/nodes", "pods": "/state/pods", "hosts": "/state/launches"}
    return {name: [each for page in await pages(worker, path) for each in page[name]] for name, path in lists.items()}


async def test_the_tables_give_the_model_the_launch_counts_and_the_revision_also_after_a_restart(rig):
    worker = rig.worker("--cluster", "east")
    await rig.found("east")
    cordoned = [node(f"n{number:03}", unschedulable=True) for number in range(300)]
    mac = node("mac", labels={"deadreckon.io/vm-slots": "1"}, unschedulable=True)
    await rig.send("nodes", "east", [*cordoned, mac])
    bound = [pod(f"bound-{number}", on=f"n{number:03}") for number in range(300)]
    others = [pod("done", on="n000", phase="Succeeded"), pod("huge", 10**6), pod("theirs", schedulerName="other")]
    await rig.send("pods", "east", [*bound, *others, pod("vm", on="mac", phase="Pending", uid="vm")])
    await rig.add_pods("east", 300)
    await rig.all_bound()
    await rig.send("control", "east", event("acting.paused"))

    async def paused():
        return await worker.metric("paused") == {"east": 1}

    await until(paused, "it is paused")
    state, found = await checkpointed(worker), await contents(worker)

    arguments = ("state", "--json", "--broker", rig.connection.broker, "--cluster", "east")
    replayed = json.loads(await asyncio.to_thread(output, *arguments, env=environment(rig.connection)))
    assert state["checkpoint"] == {"offset": replayed["offset"], "time": replayed["time"]}
    same = ("cluster", "revision", "logic", "mode", "paused")
    assert [state[key] for key in same] == [replayed[key] for key in same]
    assert {each["name"]: each["allocatable"] for each in found["nodes"]} == {
        name: each["allocatable"] for name, each in replayed["nodes"].items()
    }
    assert found["hosts"] == [{"host": "mac", **replayed["nodes"]["mac"]["vmSlots"]}]
    assert found["hosts"][0]["held"] == 1
    assert sorted((each["name"], each["stage"], each["node"]) for each in found["pods"]) == sorted(
        [
            *((name, "assumed", "east-node") for name in rig.acknowledged["east"]),
            *((f"bound-{number}", "bound", f"n{number:03}") for number in range(300)),
            *(("done", "finished", "n000"), ("huge", "stuck", ""), ("theirs", "unscheduled", "")),
            ("vm", "bound", "mac"),
        ]
    )
    assert {page["next"].partition("/")[0] for page in (await pages(worker, "/state/pods"))[:-1]} == {"pod", "bound"}
    assert len(await pages(worker, "/state/nodes")) > 1
    one = await read(worker, "/state/nodes/{node}", node="mac")
    assert ([each["name"] for each in one["boundPods"]], one["launches"]) == (["vm"], found["hosts"][0])

    await worker.stop()
    worker.start()
    await worker.serves(2)
    assert (await read(worker, "/state"), await contents(worker)) == (state, found)
    assert await worker.count("rebuilds") == await worker.count("entries") == 0

    await rig.send("nodes", "east", [pool(types=[kind("vast", 10**6, 9)], limits={"nodes": 1})])
    await rig.send("control", "east", event("acting.resumed"))

    async def launches():
        return (await read(worker, "/state/node-launches"))["launches"]

    [launch] = await until(launches, "a node is bought for the huge pod")
    assert (launch["pool"], launch["type"], launch["price"], launch["pods"]) == ("main", "vast", 9, 1)
    [listed] = (await read(worker, "/state/pools"))["pools"]
    assert (listed["name"], listed["types"], listed["limits"]) == ("main", 1, {"nodes": 1})

    for path, query, status, reason in [
        ("/state", {"cluster": "absent"}, 404, "no event of that cluster"),
        ("/state/nodes/absent", {}, 404, "there is no node"),
        ("/state", {"start": "x"}, 400, "start: is not a known field"),
        ("/state/pods", {"start": "x"}, 400, "start: should be the `next`"),
    ]:
        answer = await ask(worker, path, **query)
        assert (answer[0], reason in answer[1]["message"]) == (status, True), answer
    flood = await asyncio.gather(*(ask(worker, "/state/pods") for _ in range(4 * MAX_READS_WAITING)))
    assert {status for status, _ in flood} == {200, 429}
    await rig.calm(worker)


@pytest.mark.parametrize(("standbys", "says"), [("1", "only stands by for"), ("0", "does not have")])
async def test_a_worker_says_when_the_cluster_is_anothers_and_serves_it_once_it_takes_over(rig, standbys, says):
    clusters = clusters_on(0, 1)
    await rig.found(*clusters)
    first, second = (rig.worker("--standbys", standbys) for _ in range(2))
    await second.serves(1)
    await first.serves(1)
    (theirs,) = await first.metric("revision")
    await checkpointed(first, cluster=theirs)

    status, body = await ask(second, "/state/nodes", cluster=theirs)
    assert (status, f"this worker {says} partition {clusters.index(theirs)}" in body["message"]) == (421, True)
    await first.stop()
    await checkpointed(second, cluster=theirs)
    nodes = (await read(second, "/state/nodes", cluster=theirs))["nodes"]
    assert [each["name"] for each in nodes] == [f"{theirs}-node"]
    assert "starts again" not in first.log + second.log
    await rig.calm(second)


async def test_a_worker_serves_every_route_in_the_table(rig):
    worker = rig.worker()
    await worker.serves(2)
    for route in ROUTES:
        path = route.path.partition("{call:")[0].replace("{", "").replace("}", "")
        async with aiohttp.request("OPTIONS", f"http://{worker.address}{path}" + "status" * (route.method == "*")) as r:
            assert route.method in r.headers.get("Allow", "") or (route.method, r.status) == ("*", 501), path

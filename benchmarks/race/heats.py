"""One contender's turn on a fresh API server."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from statistics import median, quantiles

from benchmarks.race.contenders import CEILING, CpuMeter, running
from benchmarks.race.workloads import Burst, node, plain_pod
from deadreckon.cluster.client.api import EVENTS, KubeApi
from deadreckon.schemas.base import Json
from tests.support.kube_servers import KubeServers, path_of

_CONNECTIONS = 32
_PACED_PODS, _WARM_UP_PODS, _PACE = 400, 200, 20
_SETTLE_SECONDS, _IDLE_SECONDS = 5, 20
_LAST_EVENT_SECONDS = 2

Figures = dict[str, float]
Post = tuple[str, Json]


async def _post_all(api: KubeApi, posts: Iterable[Post]) -> None:
    remaining = iter(posts)

    async def post_some() -> None:
        for path, body in remaining:
            reply = await api.request("POST", path, body)
            assert reply.ok, reply.message

    await asyncio.gather(*(post_some() for _ in range(_CONNECTIONS)))


async def _create(api: KubeApi, objects: Iterable[Json]) -> None:
    await _post_all(api, ((path_of(each["kind"]), each) for each in objects))


def _blind_writes(burst: Burst) -> Iterator[Post]:
    """What any scheduler must send: a bind for each pod, an eviction for each victim, and an Event for both."""
    victims = [f"victim-{each * burst.nodes + number}" for number in range(burst.pods) for each in range(burst.victims)]
    for name in victims:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        yield path_of("Pod", name) + "/eviction", eviction
    for number in range(burst.pods):
        binding = {"metadata": {"name": f"pod-{number}"}, "target": {"name": f"node-{number % burst.nodes}"}}
        yield path_of("Pod", f"pod-{number}") + "/binding", binding
    reasons = dict.fromkeys(victims, "Preempted") | {f"pod-{number}": "Scheduled" for number in range(burst.pods)}
    for name, reason in reasons.items():
        regarding = {"kind": "Pod", "namespace": "default", "name": name}
        event = {"metadata": {"name": f"{name}.1"}, "regarding": regarding, "type": "Normal"}
        event |= {"eventTime": "2026-01-01T00:00:00.000000Z", "reason": reason, "action": "Binding"}
        yield EVENTS.path("default"), event | {"reportingController": "blind", "reportingInstance": "blind"}


async def _bound(api: KubeApi, since: str) -> AsyncIterator[str]:
    """Names of pods as they are bound: each leaves the watch of unbound ones."""
    while True:
        watching = api.watch(path_of("Pod"), {"fieldSelector": "spec.nodeName=", "resourceVersion": since})
        async with contextlib.aclosing(watching) as changes:
            async for change in changes:
                assert change["type"] != "ERROR", change
                since = change["object"]["metadata"]["resourceVersion"]
                if change["type"] == "DELETED":
                    yield change["object"]["metadata"]["name"]


async def _count(api: KubeApi, kind: str) -> tuple[int, str]:
    listed = (await api.request("GET", path_of(kind), params={"limit": "1"})).body
    return len(listed["items"]) + listed["metadata"].get("remainingItemCount", 0), listed["metadata"]["resourceVersion"]


async def _to_last_event(api: KubeApi, pods: int, began: float, meter: CpuMeter) -> Figures:
    """As of the last Event, which is the one that none follows for a while."""
    figures: Figures = {}
    written, grew = -1, began
    while written < pods or time.perf_counter() < grew + _LAST_EVENT_SECONDS:
        if (count := (await _count(api, "Event"))[0]) > written:
            written, grew = count, time.perf_counter()
            figures = {"a second, to the last Event": pods / (grew - began)} | meter.read("ms a pod", 1000 / pods)
        await asyncio.sleep(0.1)
    scheduled = await api.request("GET", path_of("Event"), params={"fieldSelector": "reason=Scheduled"})
    assert len(scheduled.body["items"]) == pods, "a pod has no Event"
    return figures | {"Events a pod": written / pods}


async def burst_heat(contender: str, plane: KubeServers, api: KubeApi, burst: Burst) -> Figures:
    await _create(api, map(node, range(burst.nodes)))
    if burst.running:
        await _create(api, burst.running(burst.nodes, contender))
    await _create(api, (burst.pod(number, contender) for number in range(burst.pods)))
    before, version = await _count(api, "Pod")
    bound = _bound(api, version)
    with running(contender, plane) as process:
        writing = asyncio.create_task(_post_all(api, _blind_writes(burst) if contender == CEILING else ()))
        # The clock starts at the contender's first write to a pod: a bind, a nomination or a victim's condition.
        async with contextlib.aclosing(api.watch(path_of("Pod"), {"resourceVersion": version})) as changes:
            await anext(changes)
        began, meter = time.perf_counter(), CpuMeter(contender, process, plane)
        for _ in range(burst.pods):
            await anext(bound)
        figures = {"bound a second": burst.pods / (time.perf_counter() - began)}
        figures |= await _to_last_event(api, burst.pods, began, meter)
        await writing
    if burst.running:
        figures["victims a pod"] = (before - (await _count(api, "Pod"))[0]) / burst.pods
    if burst.check:
        burst.check((await api.request("GET", path_of("Pod"))).body["items"])
    return figures


async def everyday_heat(contender: str, plane: KubeServers, api: KubeApi) -> Figures:
    await _create(api, map(node, range(500)))
    bound = _bound(api, (await _count(api, "Pod"))[1])
    sent: dict[str, float] = {}

    async def create_steadily() -> None:
        began = time.perf_counter()
        for number in range(1, 1 + _WARM_UP_PODS + _PACED_PODS):
            await asyncio.sleep(began + number / _PACE - time.perf_counter())
            sent[f"pod-{number}"] = time.perf_counter()
            await api.request("POST", path_of("Pod"), plain_pod(number, contender))

    async def wait_ms() -> float:
        name = await anext(bound)
        return (time.perf_counter() - sent[name]) * 1000

    with running(contender, plane) as process:
        await _create(api, [plain_pod(0, contender)])
        await anext(bound)
        creating = asyncio.create_task(create_steadily())
        for _ in range(_WARM_UP_PODS):
            await wait_ms()
        meter = CpuMeter(contender, process, plane)
        waits = [await wait_ms() for _ in range(_PACED_PODS)]
        figures = {"create to bound, median ms": median(waits)}
        figures["p99 ms"] = quantiles(waits, n=100, method="inclusive")[98]
        figures |= meter.read("ms a pod", 1000 / _PACED_PODS)
        await creating
        await asyncio.sleep(_SETTLE_SECONDS)
        assert (await _count(api, "Event"))[0] > _WARM_UP_PODS + _PACED_PODS, "a pod has no Event"
        meter = CpuMeter(contender, process, plane)
        await asyncio.sleep(_IDLE_SECONDS)
        return figures | meter.read("idle % of a core", 100 / _IDLE_SECONDS)

"""Races `deadreckon up` against kube-scheduler, in turns, each on a fresh real API server.

    python -m benchmarks.race [--rounds 3] [MEASURE ...]

Throughput: pods in six shapes are created beforehand, and timed from the first bind to the last, and to the last
Event. CPU covers the same time, and ours includes Kafka. The ceiling is blind binds on 32 connections, with no Events.
Latency: 20 pods a second on 500 nodes, from sending the creation to seeing the pod bound.
"""

import argparse
import asyncio
import contextlib
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from statistics import median, quantiles

import psutil
import uvloop

from benchmarks.synthetic import shape
from deadreckon.cluster.client.api import KubeApi
from deadreckon.cluster.client.https import connect
from deadreckon.schemas.base import Json
from tests.support import manifests
from tests.support.kube_scheduler import kube_scheduler
from tests.support.kube_servers import KubeServers, die_with_parent, path_of

PEER, OURS, CEILING = "kube-scheduler", "deadreckon", "blind binds"
# nodes, pods
SIZES = {"500-nodes": (500, 3000), "5000-nodes": (5000, 5000)}
CONNECTIONS = 32
PACED_PODS, WARM_UP_PODS, PACE = 400, 100, 20
LIMIT_SECONDS = 600

Figures = dict[str, float]
Post = tuple[str, Json]


def _node(number: int) -> Post:
    return path_of("Node"), manifests.node(f"node-{number}", cpu="32", memory="128Gi")


def _pod(number: int, contender: str) -> Post:
    manifest = manifests.pod(f"pod-{number}", schedulerName="default-scheduler" if contender == PEER else OURS)
    manifest["spec"]["containers"][0]["resources"]["requests"] = shape(number)
    return path_of("Pod"), manifest


def _blind_bind(number: int, nodes: int) -> Post:
    body = {"metadata": {"name": f"pod-{number}"}, "target": {"name": f"node-{number % nodes}"}}
    return path_of("Pod", f"pod-{number}") + "/binding", body


async def _post_all(api: KubeApi, posts: Iterable[Post]) -> None:
    remaining = iter(posts)

    async def post_some() -> None:
        for path, body in remaining:
            reply = await api.request("POST", path, body)
            assert reply.ok, reply.message

    await asyncio.gather(*(post_some() for _ in range(CONNECTIONS)))


@contextlib.contextmanager
def _running(contender: str, plane: KubeServers) -> Iterator[psutil.Process]:
    if contender == CEILING:
        yield psutil.Process()
    elif contender == PEER:
        with kube_scheduler(plane) as peer:
            yield psutil.Process(peer.pid)
    else:
        flags = [f"--kubeconfig={plane.kubeconfig}", f"--data-dir={plane.directory}/up", "--listen=127.0.0.1:0"]
        command = [sys.executable, "-m", "deadreckon.console", "up", *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=die_with_parent) as ours:
            try:
                yield psutil.Process(ours.pid)
            finally:
                ours.terminate()


def _cpu_seconds(*processes: psutil.Process) -> float:
    family = [member for process in processes for member in (process, *process.children(recursive=True))]
    return sum(sum(member.cpu_times()[:2]) for member in family)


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


async def throughput(contender: str, plane: KubeServers, api: KubeApi, nodes: int, pods: int) -> Figures:
    await _post_all(api, map(_node, range(nodes)))
    await _post_all(api, (_pod(number, contender) for number in range(pods)))
    bound = _bound(api, (await _count(api, "Pod"))[1])
    servers = [psutil.Process(process.pid) for process in plane.processes.values()]
    blind_binds = (_blind_bind(number, nodes) for number in range(pods if contender == CEILING else 0))
    with _running(contender, plane) as scheduler:
        binding = asyncio.create_task(_post_all(api, blind_binds))
        await anext(bound)
        began, own_cpu, server_cpu = time.perf_counter(), _cpu_seconds(scheduler), _cpu_seconds(*servers)
        for _ in range(pods - 1):
            await anext(bound)
        figures = {"bound a second": pods / (time.perf_counter() - began)}
        await binding
        if contender != CEILING:
            while (await _count(api, "Event"))[0] < pods:
                await asyncio.sleep(0.2)
            figures["a second, to the last Event"] = pods / (time.perf_counter() - began)
            figures["own CPU ms a pod"] = (_cpu_seconds(scheduler) - own_cpu) / pods * 1000
        return figures | {"API server and etcd CPU ms a pod": (_cpu_seconds(*servers) - server_cpu) / pods * 1000}


async def latency(contender: str, plane: KubeServers, api: KubeApi) -> Figures:
    await _post_all(api, map(_node, range(500)))
    bound = _bound(api, (await _count(api, "Pod"))[1])
    sent: dict[str, float] = {}

    async def create_steadily() -> None:
        began = time.perf_counter()
        for number in range(1, 1 + WARM_UP_PODS + PACED_PODS):
            await asyncio.sleep(began + number / PACE - time.perf_counter())
            sent[f"pod-{number}"] = time.perf_counter()
            await api.request("POST", *_pod(number, contender))

    with _running(contender, plane):
        await api.request("POST", *_pod(0, contender))
        await anext(bound)
        creating = asyncio.create_task(create_steadily())
        waits = []
        for _ in range(WARM_UP_PODS + PACED_PODS):
            name = await anext(bound)
            waits.append((time.perf_counter() - sent[name]) * 1000)
        await creating
    waits = waits[WARM_UP_PODS:]
    return {"median ms": median(waits), "p99 ms": quantiles(waits, n=100, method="inclusive")[98]}


async def _heat(measure: str, contender: str, plane: KubeServers) -> Figures:
    async with asyncio.timeout(LIMIT_SECONDS), connect(str(plane.kubeconfig), None) as api:
        if measure in SIZES:
            return await throughput(contender, plane, api, *SIZES[measure])
        return await latency(contender, plane, api)


def _report(measure: str, heats: dict[str, list[Figures]]) -> None:
    print(f"\n{measure:34}{''.join(f'{contender:>24}' for contender in heats)}{'ours / theirs':>16}")
    for figure in heats[OURS][0]:
        runs = {contender: [heat[figure] for heat in each if figure in heat] for contender, each in heats.items()}
        cells = [f"{median(each):.4g} ({min(each):.4g}-{max(each):.4g})" if each else "" for each in runs.values()]
        ratio = median(runs[OURS]) / median(runs[PEER])
        print(f"{figure:34}{''.join(f'{cell:>24}' for cell in cells)}{ratio:>16.2f}", flush=True)


def main() -> None:
    measures = [*SIZES, "latency"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(measures):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    for measure in arguments.measures or measures:
        heats: dict[str, list[Figures]] = {PEER: [], OURS: [], **({CEILING: []} if measure in SIZES else {})}
        for round_number in range(1, arguments.rounds + 1):
            for contender, results in heats.items():
                print(f"{measure}, round {round_number}: {contender}", file=sys.stderr, flush=True)
                with KubeServers(controllers=()) as plane:
                    results.append(uvloop.run(_heat(measure, contender, plane)))
        _report(measure, heats)


if __name__ == "__main__":
    main()

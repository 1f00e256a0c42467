"""Where the cost of `deadreckon up` goes at 20 pods a second, and when it is idle. Needs Linux.

    python -m benchmarks.everyday [--pods 400] [--peer]

It counts Kafka requests by API and topic, and CPU and wake-ups by thread, on a real API server with 500 nodes. The
counts hold on a busy machine. `--peer` gives kube-scheduler's threads instead. For the ratios, see `benchmarks.race`.
"""

import argparse
import asyncio
import contextlib
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil
import uvloop

from benchmarks import counted
from benchmarks.synthetic import shape
from deadreckon.cluster.client.api import KubeApi
from deadreckon.cluster.client.https import connect
from deadreckon.streams.local_broker import LocalBroker
from tests.support import manifests
from tests.support.kube_scheduler import kube_scheduler
from tests.support.kube_servers import KubeServers, die_with_parent, path_of

NODES, WARM_UP_PODS, PACE = 500, 100, 20
# Until the last checkpoint and commits are over.
SETTLE_SECONDS = 7
LIMIT_SECONDS = 240


@dataclass
class Costs:
    requests: Counter[str] = field(default_factory=Counter)
    # By process and thread.
    cpu_ns: Counter[str] = field(default_factory=Counter)
    wake_ups: Counter[str] = field(default_factory=Counter)

    def __sub__(self, before: "Costs") -> "Costs":
        return Costs(self.requests - before.requests, self.cpu_ns - before.cpu_ns, self.wake_ups - before.wake_ups)

    def report(self, title: str, units: float) -> None:
        print(f"\n{title:60}{'CPU ms':>10}{'wake-ups':>10}")
        total = self.cpu_ns.total()
        for thread, spent in self.cpu_ns.most_common():
            if spent > total / 200:
                print(f"  {thread:58}{spent / units / 1e6:10.2f}{self.wake_ups[thread] / units:10.1f}")
        print(f"  {'all threads':58}{total / units / 1e6:10.2f}{self.wake_ups.total() / units:10.1f}")
        for request, count in [*self.requests.most_common(), ("all Kafka requests", self.requests.total())]:
            print(f"  {request:58}{count / units:10.2f}", flush=True)


def costs_so_far(root: psutil.Process, counts_file: Path | None) -> Costs:
    requests, names = counted.ask(root.pid, counts_file) if counts_file else ({}, {})
    costs = Costs(Counter(requests))
    for process in (root, *root.children(recursive=True)):
        for task in Path(f"/proc/{process.pid}/task").glob("*"):
            with contextlib.suppress(OSError, psutil.Error):
                name = names.get(task.name) or (task / "comm").read_text().strip()
                thread = f"{process.name()}: {re.sub(r'[-#]?[0-9]+$', '', name)}"
                costs.cpu_ns[thread] += int((task / "schedstat").read_text().split()[0])
                costs.wake_ups[thread] += int(
                    (task / "status").read_text().split("voluntary_ctxt_switches:")[1].split()[0]
                )
    return costs


async def schedule(api: KubeApi, scheduler: str, numbers: range) -> list[float]:
    """Create these pods at the pace. Returns the seconds until each was seen bound."""
    since = (await api.request("GET", path_of("Pod"), params={"limit": "1"})).body["metadata"]["resourceVersion"]
    sent: dict[str, float] = {}
    waits: list[float] = []

    async def create() -> None:
        began = time.perf_counter()
        for count, number in enumerate(numbers):
            await asyncio.sleep(began + count / PACE - time.perf_counter())
            pod = manifests.pod(f"pod-{number}", schedulerName=scheduler)
            pod["spec"]["containers"][0]["resources"]["requests"] = shape(number)
            sent[f"pod-{number}"] = time.perf_counter()
            await api.request("POST", path_of("Pod"), pod)

    creating = asyncio.create_task(create())
    while len(waits) < len(numbers):
        watching = api.watch(path_of("Pod"), {"fieldSelector": "spec.nodeName=", "resourceVersion": since})
        async with contextlib.aclosing(watching) as changes:
            async for change in changes:
                since = change["object"]["metadata"]["resourceVersion"]
                if change["type"] == "DELETED":
                    waits.append(time.perf_counter() - sent[change["object"]["metadata"]["name"]])
                if len(waits) == len(numbers):
                    break
    await creating
    return waits


@contextlib.contextmanager
def running(plane: KubeServers, counts_file: Path | None) -> Iterator[psutil.Process]:
    if counts_file is None:
        with kube_scheduler(plane) as peer:
            yield psutil.Process(peer.pid)
        return
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--data-dir={plane.directory}/up", "--listen=127.0.0.1:0"]
    command = [sys.executable, "-m", counted.__name__, str(counts_file), "up", *flags]
    quiet = {"DEADRECKON_LOG_LEVEL": "error", **os.environ}
    with subprocess.Popen(command, env=quiet, preexec_fn=die_with_parent) as ours:
        try:
            yield psutil.Process(ours.pid)
        finally:
            ours.terminate()


async def measure(plane: KubeServers, pods: int, idle_seconds: float, *, peer: bool) -> None:
    scheduler, counts_file = ("default-scheduler", None) if peer else ("deadreckon", Path(plane.directory) / "counts")
    async with asyncio.timeout(LIMIT_SECONDS), connect(str(plane.kubeconfig), None) as api:
        for number in range(NODES):
            await api.request("POST", path_of("Node"), manifests.node(f"node-{number}", cpu="32", memory="128Gi"))
        with running(plane, counts_file) as process:
            await schedule(api, scheduler, range(1))
            await schedule(api, scheduler, range(1, 1 + WARM_UP_PODS))
            print(f"measuring process {process.pid}", file=sys.stderr, flush=True)
            before = costs_so_far(process, counts_file)
            waits = await schedule(api, scheduler, range(1 + WARM_UP_PODS, 1 + WARM_UP_PODS + pods))
            (costs_so_far(process, counts_file) - before).report("a pod", pods)
            print(f"  create to bound: {median(waits) * 1000:.1f} ms at the median")
            if idle_seconds:
                await asyncio.sleep(SETTLE_SECONDS)
                before = costs_so_far(process, counts_file)
                await asyncio.sleep(idle_seconds)
                (costs_so_far(process, counts_file) - before).report("an idle second", idle_seconds)


def measure_bare_broker(folder: Path, idle_seconds: float) -> None:
    """What no change to our roles can save."""
    with LocalBroker(folder) as broker:
        time.sleep(3 * SETTLE_SECONDS)
        before = costs_so_far(process := psutil.Process(broker.pid), None)
        time.sleep(idle_seconds)
        (costs_so_far(process, None) - before).report("a second of a broker without topics or clients", idle_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pods", type=int, default=400)
    parser.add_argument("--idle-seconds", type=float, default=20)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    with KubeServers(controllers=()) as plane:
        uvloop.run(measure(plane, arguments.pods, arguments.idle_seconds, peer=arguments.peer))
        if arguments.idle_seconds and not arguments.peer:
            measure_bare_broker(Path(plane.directory) / "bare", arguments.idle_seconds)


if __name__ == "__main__":
    main()

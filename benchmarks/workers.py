"""What the worker benchmarks share: a broker, `deadreckon worker` processes, and a cluster made of plain events."""

import argparse
import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import psutil
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from deadreckon.schemas.base import Json
from deadreckon.schemas.events import topic_of
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import extent, read_commands
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.topics import ensure_topics

CLUSTER = "benchmark"
EVENTS_PER_RECORD = 500
PODS_PER_WORKLOAD = 50

_PATIENCE_SECONDS = 900
_versions = count(1)


def node(number: int) -> Json:
    name = f"node-{number:05}"
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    status = {
        "allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return {"type": "node.observed", "data": {"metadata": _metadata(name, labels), "status": status}}


def pod(number: int, nodes: int | None, phase: str = "Running", change: str = "observed") -> Json:
    """A Deployment's replica on one of `nodes` nodes; with None, one that waits for us."""
    workload = number // PODS_PER_WORKLOAD
    app = f"app-{workload}"
    metadata = _metadata(f"{app}-7d9f8b6c5-{number:07}", {"app": app, "pod-template-hash": "7d9f8b6c5"})
    runner = {"kind": "ReplicaSet", "name": f"{app}-7d9f8b6c5", "uid": _uid(app), "controller": True}
    metadata |= {"namespace": f"team-{workload % 40}", "ownerReferences": [runner]}
    requests = {"cpu": f"{100 + workload % 10 * 100}m", "memory": f"{128 + workload % 7 * 128}Mi"}
    container = {"name": "main", "image": f"example.invalid/{app}:1", "resources": {"requests": requests}}
    spec: Json = {"schedulerName": "deadreckon", "containers": [container]}
    if nodes:
        spec["nodeName"] = f"node-{number % nodes:05}"
    status = {"phase": phase if nodes else "Pending"}
    return {"type": f"pod.{change}", "data": {"metadata": metadata, "spec": spec, "status": status}}


def _uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _metadata(name: str, labels: Json) -> Json:
    return {"name": name, "uid": _uid(name), "resourceVersion": str(next(_versions)), "labels": labels}


def packed(events: Iterable[Json]) -> Iterator[tuple[str, bytes]]:
    """Events of one topic, as records."""
    remaining = iter(events)
    while batch := list(islice(remaining, EVENTS_PER_RECORD)):
        yield topic_of(batch[0]), orjson.dumps(batch)


async def until(probe: Callable[[], Awaitable[object]]) -> None:
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while not await probe():
            await asyncio.sleep(0.1)


class Worker:
    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self.start()

    def start(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._address = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [sys.executable, "-m", "deadreckon.console", "worker", "--listen", self._address]
        command += ["--broker", self._connection.broker, "--prefix", self._connection.prefix]
        quiet = {"DEADRECKON_LOG_LEVEL": "warning", **os.environ}
        self.process = subprocess.Popen([*command, "--data-dir", str(self._folder)], env=quiet)

    async def stop(self) -> None:
        self.process.terminate()
        await asyncio.to_thread(self.process.wait)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def cpu_seconds(self) -> float:
        times = psutil.Process(self.process.pid).cpu_times()
        return times.user + times.system

    @property
    def peak_mib(self) -> float:
        """The most it was ever resident with, on Linux; elsewhere, what it has now."""
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0]) / 1024
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    async def metric(self, name: str) -> float:
        """Summed over its labels, and 0 while the worker does not answer."""
        if self.process.poll() is not None:
            raise SystemExit(f"the worker exited with status {self.process.returncode}")
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{self._address}/metrics") as response:
                families = text_string_to_metric_families(await response.text())
            return sum(s.value for family in families for s in family.samples if s.name == f"deadreckon_{name}")
        return 0

    async def reaches(self, name: str, value: float) -> None:
        async def reached() -> bool:
            return await self.metric(name) >= value

        await until(reached)


class Bench:
    """One cluster under a topic prefix of its own."""

    def __init__(self, connection: Connection, folder: Path, producer: Any, partitions: int) -> None:
        self.connection, self.partitions = connection, partitions
        self.workers: list[Worker] = []
        self._folder, self._producer = folder, producer
        self._probes = count(9_000_000)

    def add_worker(self) -> Worker:
        self.workers.append(Worker(self.connection, self._folder / f"worker-{len(self.workers)}"))
        return self.workers[-1]

    async def send(self, records: Iterable[tuple[str, bytes]]) -> None:
        for topic, value in records:
            await self._producer.send_and_wait(self.connection.topic(topic), value, key=CLUSTER.encode())

    async def populate(self, worker: Worker, nodes: int, pods: int) -> None:
        print(f"listing {nodes:,} nodes and {pods:,} pods", file=sys.stderr)
        for kind, events in (("Node", map(node, range(nodes))), ("Pod", (pod(n, nodes) for n in range(pods)))):
            checkpoint = {"kind": kind, "list": kind}
            await self.send(packed([{"type": "list.started", "data": checkpoint}]))
            await self.send(packed(events))
            await self.send(packed([{"type": "list.ended", "data": checkpoint}]))
        await worker.reaches("acting", 1)
        assert (await worker.metric("nodes"), await worker.metric("pods")) == (nodes, pods)

    @contextlib.asynccontextmanager
    async def probing(self) -> AsyncIterator[Callable[[], Awaitable[float]]]:
        """Gives a function that sends a pending pod, and returns the seconds until its bind is read from Kafka."""
        _, start = await extent(self.connection, CLUSTER, "commands")
        async with contextlib.aclosing(read_commands(self.connection, CLUSTER, start=start, follow=True)) as commands:

            async def probe() -> float:
                event = pod(next(self._probes), None)
                began = time.perf_counter()
                await self.send(packed([event]))
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    async for command in commands:
                        if command.type == "pod.bind" and command.data["uid"] == event["data"]["metadata"]["uid"]:
                            break
                return time.perf_counter() - began

            yield probe


@contextlib.asynccontextmanager
async def open_bench(broker: str) -> AsyncIterator[Bench]:
    connection = Connection(broker, f"benchmark-{uuid.uuid4().hex[:8]}.")
    partitions = await ensure_topics(connection)
    with tempfile.TemporaryDirectory() as folder:
        async with connection.producer() as producer, connection.admin() as admin:
            bench = Bench(connection, Path(folder), producer, partitions)
            try:
                yield bench
            finally:
                for worker in bench.workers:
                    worker.kill()
                await admin.delete_topics([t for t in await admin.list_topics() if t.startswith(connection.prefix)])


def run(parser: argparse.ArgumentParser, measure: Callable[[str, argparse.Namespace], Awaitable[None]]) -> None:
    parser.add_argument("--broker", help="a running Kafka; by default a local one is started")
    arguments = parser.parse_args()

    async def measuring(broker: str) -> None:
        await measure(broker, arguments)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        uvloop.run(measuring(arguments.broker or stack.enter_context(LocalBroker(folder)).address))

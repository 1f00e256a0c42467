"""Room allocations a second through HTTP, with real Kafka and a real worker.

    python -m benchmarks.allocations [--rooms 20000] [--callers 128] [--broker HOST:PORT]

This process plays the cluster and the callers, so it competes with the broker and the worker for the cores. Every
room is allocated once, and a room that is given twice or not at all fails the run.
"""

import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import aiohttp
import psutil
import typer

from deadreckon.console.cli.running import finish
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import read_commands
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.sink import KafkaSink

FLEET = "arena"
ROOMS_PER_NODE = 100
SET_UP_SECONDS = 600

_PORT = {"name": "game", "containerPort": 7777, "protocol": "UDP"}
_TEMPLATE = {"spec": {"containers": [{"name": "game", "ports": [_PORT]}]}}
# No timer may replace a room, or free one, during a run.
_POLICY = {
    "placement": {"requireLists": False},
    "commands": {"repeatSeconds": 3600},
    "rooms": {"silenceSeconds": 3600, "startupSeconds": 3600, "holdSeconds": 3600},
}


def main(
    rooms: Annotated[int, typer.Option(min=2, max=100_000)] = 20_000,
    callers: Annotated[int, typer.Option(min=1, help="Requests in flight at once.")] = 128,
    broker: Annotated[str | None, typer.Option(help="Default: a fresh local one.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        address = broker or stack.enter_context(LocalBroker(Path(folder) / "kafka")).address
        connection = Connection(address, f"allocations-{uuid.uuid4().hex[:8]}.")
        url, worker = stack.enter_context(_worker(connection, Path(folder) / "worker"))
        print(f"readying {rooms:,} rooms", file=sys.stderr)
        finish(_ready_rooms(connection, rooms))
        print(f"allocating them from {callers} callers", file=sys.stderr)
        cpu_before = sum(worker.cpu_times()[:2])
        seconds, latencies, given = finish(_allocate_all(url, rooms, callers))
        cpu = sum(worker.cpu_times()[:2]) - cpu_before
    if len(given) != rooms:
        sys.exit(f"{rooms:,} requests got {len(given):,} different rooms")
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"{rooms:,} allocations in {seconds:.1f} s: {rooms / seconds:,.0f} a second, none given twice")
    print(f"the worker's CPU, HTTP included: {cpu / rooms * 1000:.2f} ms each")
    print(
        f"latency with {callers} callers: median {percentiles[49] * 1000:.0f} ms, p99 {percentiles[98] * 1000:.0f} ms"
    )


@contextlib.contextmanager
def _worker(connection: Connection, data_dir: Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        listen = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["--broker", connection.broker, "--prefix", connection.prefix, "--data-dir", str(data_dir)]
    command = [sys.executable, "-m", "deadreckon.console", "worker", *options, "--listen", listen]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DEADRECKON_")}
    with subprocess.Popen(command, env=environment) as worker:
        try:
            yield f"http://{listen}", psutil.Process(worker.pid)
        finally:
            worker.terminate()


async def _ready_rooms(connection: Connection, rooms: int) -> None:
    fleet = {"name": FLEET, "version": "v1", "replicas": rooms, "template": _TEMPLATE}
    async with asyncio.timeout(SET_UP_SECONDS), KafkaSink(connection, names.DEFAULT_CLUSTER) as sink:
        await sink.send([{"type": "policy.changed", "data": _POLICY}])
        await sink.send([_node(number) for number in range(rooms // ROOMS_PER_NODE + 1)])
        await sink.send([{"type": "fleet.declared", "data": fleet}])
        created: dict[str, Json] = {}
        async with contextlib.aclosing(read_commands(connection, names.DEFAULT_CLUSTER, follow=True)) as commands:
            async for command in commands:
                if command.type == "room.create" and command.data["room"] not in created:
                    created[command.data["room"]] = command.data
                    if len(created) == rooms:
                        await sink.send([event for n, room in enumerate(created.values()) for event in _up(room, n)])
                elif command.type == "fleet.status" and command.data["ready"] == rooms:
                    return


def _node(number: int) -> Json:
    status = {"allocatable": {"cpu": "64"}, "addresses": [{"type": "ExternalDNS", "address": f"n{number}.example"}]}
    return {"type": "node.observed", "data": {"metadata": {"name": f"n{number}"}, "status": status}}


def _up(room: Json, number: int) -> list[Json]:
    """Its pod runs, and it reports."""
    ports = [{**_PORT, "hostPort": room["ports"][0]["hostPort"]}]
    pod = {
        "metadata": {
            "name": room["room"],
            "uid": str(number),
            "labels": {names.FLEET: FLEET, names.FLEET_VERSION: "v1"},
        },
        "spec": {"nodeName": f"n{number // ROOMS_PER_NODE}", "containers": [{"name": "game", "ports": ports}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }
    report = {"fleet": FLEET, "room": room["room"], "status": "ready"}
    return [{"type": "pod.observed", "data": pod}, {"type": "room.reported", "data": report}]


async def _allocate_all(url: str, rooms: int, callers: int) -> tuple[float, list[float], set[str]]:
    keys = iter(range(rooms))
    latencies: list[float] = []
    given: set[str] = set()

    async def call(session: aiohttp.ClientSession) -> None:
        for key in keys:
            asked = time.perf_counter()
            headers = {"Idempotency-Key": str(key)}
            async with session.post(f"/scheduler/{FLEET}/rooms/allocate", headers=headers) as response:
                answer = await response.json()
            latencies.append(time.perf_counter() - asked)
            if not answer["success"]:
                raise RuntimeError(f"request {key} failed: {answer['message']}")
            given.add(answer["roomId"])

    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        started = time.perf_counter()
        await asyncio.gather(*(call(session) for _ in range(callers)))
        return time.perf_counter() - started, latencies, given


if __name__ == "__main__":
    typer.run(main)

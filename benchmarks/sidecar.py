"""The SDK sidecar's memory, and how soon a game server hears of an allocation, with real Kafka and a real worker.

    python -m benchmarks.sidecar [--allocations 1000] [--watches 5000] [--broker HOST:PORT]

This process plays the matchmaker, and a server that watches over gRPC and calls over REST. A latency runs from before
the allocation's HTTP request to the watch's message with its metadata. The worker also holds `--watches` idle watches.
"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import aiohttp
import orjson
import psutil
import typer
from grpclib.client import Channel, UnaryStreamMethod

from deadreckon.api import ControlPlane
from deadreckon.api.servers import fresh_control_plane, kafka_for_tests
from deadreckon.cluster.sdk.environment import ROOM_SETUP
from deadreckon.cluster.sdk.protocol import MESSAGE_CLASSES, WATCH
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.names import SDK_GRPC_PORT, SDK_HTTP_PORT
from tests.support.programs import DEADRECKON, eventually, free_port

FLEET = "arena"
_PATIENCE_SECONDS = 600
_SETTINGS = {"counters": {"players": {"count": 0, "capacity": 10**6}}, "health": {"periodSeconds": 600}}


def main(
    allocations: Annotated[int, typer.Option(min=2, max=100_000)] = 1000,
    watches: Annotated[int, typer.Option(min=0, max=19_000, help="Of other rooms; needs as many open files.")] = 5000,
    broker: Annotated[str | None, typer.Option(help="Default: a fresh local one.")] = None,
) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(kafka_for_tests(folder / "kafka", broker))
        plane = stack.enter_context(fresh_control_plane(kafka, folder))
        room, grpc_port, http_port = _running_room(plane), free_port(), free_port()
        variables = {
            "DEADRECKON_API": plane.url,
            "DEADRECKON_FLEET": FLEET,
            "DEADRECKON_ROOM": room,
            ROOM_SETUP: orjson.dumps(_SETTINGS).decode(),
            SDK_GRPC_PORT: str(grpc_port),
            SDK_HTTP_PORT: str(http_port),
        }
        sidecar = stack.enter_context(subprocess.Popen([DEADRECKON, "sdk-server"], env=os.environ | variables))
        stack.callback(sidecar.kill)
        process = psutil.Process(sidecar.pid)
        eventually(lambda: http_port in [each.laddr.port for each in process.net_connections()], "the sidecar listens")
        at_rest, cpu_before = process.memory_info().rss, sum(process.cpu_times()[:2])
        latencies = asyncio.run(_measure(plane, grpc_port, http_port, allocations, watches))
        in_use, cpu = process.memory_info().rss, sum(process.cpu_times()[:2]) - cpu_before
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"resident: {at_rest / 2**20:.1f} MiB at the start, {in_use / 2**20:.1f} MiB at the end")
    print(f"the sidecar's CPU: {cpu_before:.2f} s to start, {cpu / allocations * 1000:.1f} ms for each allocation")
    median, p99, worst = (1000 * seconds for seconds in (percentiles[49], percentiles[98], max(latencies)))
    print(f"{allocations:,} allocations beside {watches:,} watches, from the request to the server's watch:")
    print(f"median {median:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms")


def _running_room(plane: ControlPlane) -> str:
    spec = {"containers": [{"name": "game"}]}
    fleet = {"name": FLEET, "version": "v1", "replicas": 1, "sdk": "agones", "template": {"spec": spec}, **_SETTINGS}
    node = {"kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": "4"}}}
    plane.send(node, {"type": "fleet.declared", "data": fleet})
    room: str = plane.wait_for("room.create").data["room"]
    metadata = {"name": room, "uid": "1", "labels": {names.FLEET: FLEET, names.FLEET_VERSION: "v1"}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    plane.send({"kind": "Pod", "metadata": metadata, "spec": {**spec, "nodeName": "n1"}, "status": status})
    return room


async def _measure(plane: ControlPlane, grpc_port: int, http_port: int, allocations: int, watches: int) -> list[float]:
    rooms_url, sidecar_url, latencies = f"{plane.url}/scheduler/{FLEET}/rooms", f"http://127.0.0.1:{http_port}", []
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(asyncio.timeout(_PATIENCE_SECONDS))
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
        session = await stack.enter_async_context(
            aiohttp.ClientSession(connector=connector, timeout=timeout, raise_for_status=True)
        )

        async def post(url: str, body: Json) -> None:
            async with session.post(url, json=body) as response:
                await response.read()

        for first in range(0, watches, 200):
            urls = (f"{rooms_url}/other-{number}/watch" for number in range(first, min(first + 200, watches)))
            await asyncio.gather(*(stack.enter_async_context(session.get(url)) for url in urls))
        await post(f"{sidecar_url}/ready", {})
        await plane.wait_for_async("room.status", state="ready")
        channel = await stack.enter_async_context(Channel("127.0.0.1", grpc_port))
        watch = UnaryStreamMethod(channel, WATCH.grpc_path, MESSAGE_CLASSES["Empty"], MESSAGE_CLASSES["GameServer"])
        stream = await stack.enter_async_context(watch.open())
        await stream.send_message(MESSAGE_CLASSES["Empty"](), end=True)

        async def heard(match: str) -> float:
            async for game_server in stream:
                if game_server.object_meta.annotations.get("match") == match:
                    return time.perf_counter()
            raise RuntimeError("the watch ended")

        for match in map(str, range(allocations)):
            request = {
                "selectors": [{"state": "occupied"}, {"state": "ready"}],
                "counters": {"players": {"add": 1}},
                "metadata": {"annotations": {"match": match}},
            }
            asked_at = time.perf_counter()
            heard_at, _ = await asyncio.gather(heard(match), post(f"{rooms_url}/allocate", request))
            latencies.append(heard_at - asked_at)
            await post(f"{sidecar_url}/health", {})
        await stream.cancel()
    return latencies


if __name__ == "__main__":
    typer.run(main)

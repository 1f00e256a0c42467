"""The sidecar in the test's own event loop, linked to an HTTP server whose answers the test chooses."""

import asyncio
import contextlib

import aiohttp
import orjson
from aiohttp import web
from aiohttp.test_utils import TestServer

from deadreckon.cluster.sdk.environment import read_environment
from deadreckon.cluster.sdk.sidecar import run_sidecar
from tests.support.programs import free_port

SETUP = {
    "counters": {"players": {"count": 0, "capacity": 4}},
    "lists": {"ids": {"values": ["a"], "capacity": 3}},
    "annotations": {"from": "template"},
}


def status(state="starting", **fields):
    address = {"host": "203.0.113.7", "ports": [{"name": "game", "port": 7003, "protocol": "UDP"}]}
    contents = {"labels": {}, "annotations": {}, "counters": SETUP["counters"], "lists": SETUP["lists"]}
    return {"state": state, "uid": "u1", **address, **contents, "allocations": 0, "pending": [], **fields}


async def until(probe):
    async with asyncio.timeout(30):
        while not probe():
            await asyncio.sleep(0.01)


class Rig:
    def __init__(self):
        self.statuses = asyncio.Queue()
        self.reports = []
        # The HTTP status that a report gets.
        self.answer = lambda report: 200
        self.stop = asyncio.Event()

    async def watch(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"\n" + orjson.dumps(await self.statuses.get()) + b"\n")

    async def report(self, request):
        report = await request.json()
        if (answer := self.answer(report)) == 200:
            self.reports.append(report)
        return web.json_response({}, status=answer)

    async def reported(self, **wanted):
        await until(lambda: self.reports and wanted.items() <= self.reports[-1].items())
        return self.reports[-1]

    async def call(self, method, path, body=None):
        async with self.session.request(method, path, json=body) as response:
            return response.status, await response.json()


@contextlib.asynccontextmanager
async def sidecar(*statuses, **setup):
    rig, app = Rig(), web.Application()
    app.add_routes(
        [web.get("/scheduler/f/rooms/r/watch", rig.watch), web.put("/scheduler/f/rooms/r/report", rig.report)]
    )
    for each in statuses:
        rig.statuses.put_nowait(each)
    async with TestServer(app) as server:
        rig.grpc_port, rig.http_port = free_port(), free_port()
        variables = {
            "DEADRECKON_API": str(server.make_url("")),
            "DEADRECKON_FLEET": "f",
            "DEADRECKON_ROOM": "r",
            "DEADRECKON_ROOM_SETUP": orjson.dumps(SETUP | setup).decode(),
            "AGONES_SDK_GRPC_PORT": str(rig.grpc_port),
            "AGONES_SDK_HTTP_PORT": str(rig.http_port),
        }
        rig.task = asyncio.create_task(run_sidecar(read_environment(variables), rig.stop))
        await asyncio.sleep(0)
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{rig.http_port}") as rig.session:
                yield rig
        finally:
            rig.task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await rig.task

"""The watcher and the actuator on a real API server, with the log in memory."""

import asyncio
import contextlib
import itertools
import time

from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.client.api import wall_clock
from deadreckon.schemas.base import SECOND, format_time, validate
from deadreckon.schemas.commands import COMMANDS, Command
from deadreckon.schemas.intake import admit


async def until(probe, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        await asyncio.sleep(0.03)
    return found


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


class Sink:
    def __init__(self):
        self.events = []
        self.open = asyncio.Event()
        self.open.set()

    async def send(self, events):
        await self.open.wait()
        for event in events:
            admit(event)
        self.events += events

    def of(self, name, /, **wanted):
        return [e["data"] for e in self.events if e["type"] == name and wanted.items() <= e["data"].items()]

    def names(self, name):
        return [data["metadata"]["name"] for data in self.of(name)]


class Feed:
    def __init__(self):
        self.published = []
        self.finished = []
        self._waiting = asyncio.Queue()
        self._offsets = itertools.count()

    def make(self, kind, /, **data):
        data = {"reason": "a test", **data}
        if "expires" in COMMANDS[kind][0].model_fields:
            data.setdefault("expires", format_time(wall_clock() + 300 * SECOND))
        validate(COMMANDS[kind][0], data)
        return Command(kind, data, "test", next(self._offsets), 0, wall_clock())

    def publish(self, *commands):
        self.published += commands
        self._waiting.put_nowait(list(commands))

    async def apply(self, *commands):
        """Publish them, and wait until all are done."""
        before = len(self.finished)
        self.publish(*commands)
        await until(lambda: all(c in self.finished[before:] for c in commands), "the commands are done")

    async def do(self, kind, /, **data):
        await self.apply(command := self.make(kind, **data))
        return command

    async def next(self):
        return await self._waiting.get()

    def done(self, command):
        self.finished.append(command)

    async def since(self, time):
        return [command for command in self.published if command.time >= time]


class Meddler:
    """The real API server, with `around(send, method, path)` wrapped around each request."""

    def __init__(self, api, around):
        self._api = api
        self._around = around
        self.watch = api.watch

    async def request(self, method, path, body=None, **options):
        return await self._around(lambda: self._api.request(method, path, body, **options), method, path)


@contextlib.asynccontextmanager
async def actuator(api, **options):
    feed, sink = Feed(), Sink()
    async with running(Actuator(api, feed, sink, **options).run()):
        yield feed, sink


def about(pod):
    return {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}


def reasons(kube, name):
    return [event["reason"] for event in kube.events(name)]

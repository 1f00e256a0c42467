"""The demo's roles: a real worker, watcher and actuator on Kafka, and the simulated cluster that they run.

Everything shares one event loop, and ends when the time is up, a role fails, or `run` is cancelled.
"""

import asyncio
import contextlib
import time
from pathlib import Path

from deadreckon.agents.runtime.worker import Worker
from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.providers.provider import HOOK
from deadreckon.console.cli import roles
from deadreckon.console.cli.dashboard import Dashboard
from deadreckon.console.cli.running import together
from deadreckon.schemas.base import Json, validate
from deadreckon.schemas.names import DEFAULT_CLUSTER
from deadreckon.schemas.policy import Policy
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.provider import SimulatedProvider
from deadreckon.simulation.demo.script import POLICY, TOO_BIG, DemoScript
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import read_commands
from deadreckon.streams.sink import KafkaSink

_SEED = 1
_REDRAW_SECONDS = 0.25
# Outside producers cannot wait for Kafka, so their events are dropped beyond this. Rooms report again anyway.
_MOST_UNSENT = 10_000


class Demo:
    def __init__(self, connection: Connection, folder: Path, listen: str, seconds: float | None) -> None:
        self._connection, self._listen, self._seconds = connection, listen, seconds
        self._worker = Worker(connection, folder, standbys=0)
        self._kubernetes = roles.KubernetesRoles(
            connection, DEFAULT_CLUSTER, policy=validate(Policy, POLICY), shortcuts=self._worker.shortcuts
        )
        self._unsent: asyncio.Queue[Json] = asyncio.Queue(_MOST_UNSENT)
        self._deciding = asyncio.Event()
        self._url = ""
        # Set once there is a history worth asking about.
        self.script: DemoScript | None = None

    async def run(self) -> None:
        cluster = SimulatedCluster(_SEED, wall_clock, self._publish)
        script, dashboard = DemoScript(cluster), Dashboard(cluster)
        script.set_stage()
        with contextlib.closing(cluster):
            await together(
                roles.serve_http(
                    self._listen, self._connection, DEFAULT_CLUSTER, self._worker, self._ready, self._on_listening
                ),
                self._worker.run(),
                self._kubernetes.run(SimulatedApi(cluster), providers={HOOK: SimulatedProvider(cluster)}),
                self._produce(),
                self._listen_to_commands(cluster, dashboard),
                self._present(script, dashboard),
            )

    def _ready(self) -> bool:
        return self._worker.ready and self._kubernetes.ready

    def _on_listening(self, url: str) -> None:
        self._url = url

    def _publish(self, event: Json) -> None:
        with contextlib.suppress(asyncio.QueueFull):
            self._unsent.put_nowait(event)

    async def _until_ready(self) -> None:
        while not self._ready():
            await asyncio.sleep(0.1)

    async def _produce(self) -> None:
        await self._until_ready()
        async with KafkaSink(self._connection, DEFAULT_CLUSTER, "/deadreckon/demo") as sink:
            while True:
                events = [await self._unsent.get()]
                await sink.send(events + [self._unsent.get_nowait() for _ in range(self._unsent.qsize())])

    async def _listen_to_commands(self, cluster: SimulatedCluster, dashboard: Dashboard) -> None:
        await self._until_ready()
        async with contextlib.aclosing(read_commands(self._connection, DEFAULT_CLUSTER, follow=True)) as commands:
            async for command in commands:
                cluster.hear(command)
                dashboard.hear(command)
                self._deciding.set()

    async def _present(self, script: DemoScript, dashboard: Dashboard) -> None:
        await self._deciding.wait()
        self.script = script
        print(f"Web page: {self._url}")
        print(f"While this runs, try: deadreckon why pod/{TOO_BIG} --broker {self._connection.broker}")
        print("Ctrl-C stops it.\n" if self._seconds is None else f"It stops after {self._seconds:g} s.\n", flush=True)
        script.play_round()
        began = time.monotonic()
        with dashboard.showing() as draw:
            while True:
                elapsed = time.monotonic() - began
                over = self._seconds is not None and elapsed >= self._seconds
                draw(elapsed, over)
                if over:
                    return
                await asyncio.sleep(_REDRAW_SECONDS)

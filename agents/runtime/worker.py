"""A worker: the Faust app with its topics, folder, producers and metrics.

`run` goes on until cancelled, then checkpoints and leaves the group. If Faust itself crashes, which a long broker
outage can make it do, a new app takes its place in the same process.
"""

import asyncio
import contextlib
import gc
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
from prometheus_client import REGISTRY

from deadreckon.agents.app import ClusterTables, create_app
from deadreckon.agents.runtime.assignment import NOT_JOINED
from deadreckon.agents.runtime.context import Tuning, WorkerContext
from deadreckon.agents.runtime.metrics import WorkerMetrics
from deadreckon.agents.runtime.worker_app import WorkerApp
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.agents.tables.store import changelog_topic
from deadreckon.agents.tables.whole import NotReadable
from deadreckon.core.model import GC_THRESHOLDS, Model
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.rows import TABLES
from deadreckon.streams.connection import Connection, describe
from deadreckon.streams.kafka_log import KafkaLog, layout_of
from deadreckon.streams.keys import KeyRule
from deadreckon.streams.topics import ensure_topics

logger = logging.getLogger(__name__)

_STOP_SECONDS = 10


class Worker:
    def __init__(
        self,
        connection: Connection,
        data_dir: Path,
        *,
        standbys: int = 1,
        tuning: Tuning | None = None,
        keys: KeyRule | None = None,
    ) -> None:
        self._connection, self._standbys, self._tuning = connection, standbys, tuning or Tuning()
        self._reader = InputReader(keys)
        # The suffix keeps a prefix such as ".." from naming another folder.
        self._folder = data_dir.absolute() / f"{connection.prefix}tables"
        self._app: WorkerApp | None = None
        self.metrics = WorkerMetrics(lambda: self._app.assignment if self._app else None)

    @property
    def ready(self) -> bool:
        """It is in the group, and each of its partitions is restored, caught up and taking input."""
        return self._app is not None and self._app.assignment.ready

    def model(self, cluster: str) -> Model | None:
        """The live model, if this worker has it. Read it without awaiting, and change nothing."""
        found = self._app.assignment.cluster(cluster) if self._app else None
        return found.model if found else None

    def tables(self, cluster: str) -> ClusterTables:
        """At its last whole checkpoint. Raises NotHere, NotReadable or NoSuchCluster."""
        if self._app is None:
            raise NotReadable(NOT_JOINED)
        return ClusterTables.at(self._app.assignment.last_checkpoint(cluster))

    async def run(self) -> None:
        connection = self._connection
        gc.set_threshold(*GC_THRESHOLDS)
        with _locked(self._folder), self._exporting():
            while True:
                partitions = await ensure_topics(connection, [changelog_topic(connection, name) for name in TABLES])
                async with KafkaLog(connection) as log:
                    layout, counters = layout_of(connection, partitions), self.metrics.counters
                    await log.warm_up()
                    crash = await self._serve(
                        WorkerContext(
                            layout, log, _now, self._tuning, counters, offload=asyncio.to_thread, reader=self._reader
                        )
                    )
                logger.error("the worker's consumer failed (%s); starting it again", describe(crash))
                await asyncio.sleep(1)

    async def _serve(self, context: WorkerContext) -> BaseException:
        """Until Faust crashes; returns why."""
        forwarder = Forwarder(context)
        app = self._app = create_app(self._connection, context, forwarder, self._folder, self._standbys)

        async def until_crashed() -> None:
            await app.start()
            await app.until_crashed()

        tasks = [asyncio.create_task(until_crashed()), asyncio.create_task(forwarder.run())]
        try:
            (ended, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return ended.exception() or app.crash_reason or RuntimeError("it stopped")
        finally:
            await app.assignment.close()
            for task in tasks:
                task.cancel()
            stopping = asyncio.create_task(app.stop())
            await asyncio.wait([stopping, *tasks], timeout=_STOP_SECONDS)
            app.disk.close()
            self._app = None

    @contextlib.contextmanager
    def _exporting(self) -> Iterator[None]:
        REGISTRY.register(self.metrics)
        try:
            yield
        finally:
            REGISTRY.unregister(self.metrics)


def _now() -> int:
    return time.time_ns() // 1000


def _locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(folder.with_name(f"{folder.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise BadInput("--data-dir", f"another worker uses {folder}; give each its own") from None
    except OSError as error:
        raise BadInput("--data-dir", f"cannot keep tables in {folder}: {error.strerror}") from None

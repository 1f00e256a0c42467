"""A worker: the Faust app with its topics, folder, producers and metrics.

`run` goes on until cancelled, then checkpoints and leaves the group. If Faust itself crashes or is wedged, a new app
takes its place in the same process.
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
from deadreckon.agents.runtime.supervision import WorkerSupervisor
from deadreckon.agents.runtime.worker_app import WorkerApp
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.agents.tables.whole import NotReadable
from deadreckon.core.model import GC_THRESHOLDS, Model
from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Connection, describe
from deadreckon.streams.kafka_log import KafkaLog, layout_of
from deadreckon.streams.keys import KeyRule
from deadreckon.streams.log import Layout
from deadreckon.streams.retrying import Retry
from deadreckon.streams.shortcuts import Shortcuts
from deadreckon.streams.topics import changelog_topics, ensure_topics

logger = logging.getLogger(__name__)

_STOP_SECONDS = 10
_PAUSE_SECONDS = 1
# A refusal ends a first start. Later it is a change to Kafka, which someone may yet take back.
_UNTIL_MENDED = Retry((BadInput,), first_pause=_PAUSE_SECONDS)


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
        self._supervisor = WorkerSupervisor()
        # For sinks and feeds that run on the same event loop.
        self.shortcuts = Shortcuts()
        self.metrics = WorkerMetrics(lambda: self._app.assignment if self._app else None)

    @property
    def _app(self) -> WorkerApp | None:
        return self._supervisor.app

    @property
    def ready(self) -> bool:
        """It is in the group, and each of its partitions is restored, caught up and taking input."""
        return self._supervisor.ready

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
        gc.set_threshold(*GC_THRESHOLDS)
        supervisor = self._supervisor
        with _locked(self._folder), self._exporting():
            reporting = asyncio.create_task(supervisor.report_waits())
            try:
                partitions = await self._ensure_topics()
                while True:
                    self._note_failure(await self._serve(partitions))
                    await asyncio.sleep(_PAUSE_SECONDS)
                    partitions = await _UNTIL_MENDED.run(self._ensure_topics, self._note_failure)
            finally:
                reporting.cancel()

    async def _ensure_topics(self) -> int:
        return await ensure_topics(self._connection, changelog_topics(self._connection))

    def _note_failure(self, error: BaseException) -> None:
        if (failure := describe(error)) != self._supervisor.failure:
            logger.error("the worker starts again: %s", failure)
        self._supervisor.failure = failure

    async def _serve(self, partitions: int) -> BaseException:
        """Until Faust crashes or is wedged; returns why."""
        async with KafkaLog(self._connection, shortcuts=self.shortcuts) as log:
            await log.warm_up()
            return await self._run_app(layout_of(self._connection, partitions), log)

    async def _run_app(self, layout: Layout, log: KafkaLog) -> BaseException:
        context = WorkerContext(
            layout,
            log,
            _now,
            self._tuning,
            self.metrics.counters,
            offload=asyncio.to_thread,
            reader=self._reader,
            shortcuts=self.shortcuts,
        )
        forwarder = Forwarder(context)
        app = self._supervisor.app = create_app(self._connection, context, forwarder, self._folder, self._standbys)

        async def until_crashed() -> None:
            await app.start()
            await app.until_crashed()

        work = (until_crashed(), forwarder.run(), self._supervisor.until_wedged(app, layout, log))
        tasks = [asyncio.create_task(each) for each in work]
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
            self._supervisor.app = None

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

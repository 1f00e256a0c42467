"""The Kafka and the worker behind the `control_plane` fixture."""

import asyncio
import contextlib
import logging
import os
import re
import subprocess
import sys
import time
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from deadreckon.api.background import run_apart
from deadreckon.api.control_plane import ControlPlane
from deadreckon.api.errors import DeadreckonError, InvalidInput, broker_errors, public_errors
from deadreckon.schemas.base import BadInput
from deadreckon.streams import guardian
from deadreckon.streams.connection import DEFAULT_PREFIX, Connection
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.topics import ensure_topics, partition_counts

CONTAINER = "container"

_START_SECONDS = 120
_PATIENCE_SECONDS = 30
_DELETE_SECONDS = 60
_LOG_LINES_SHOWN = 20
# What aiokafka logs, and then retries, while a new topic or group comes up.
_STARTING_UP = re.compile(
    "NotLeaderForPartition|LeaderNotAvailable|UnknownTopicOrPartition|CoordinatorNotAvailable|NotCoordinator"
    "|LoadInProgress|not found in cluster metadata|not available during auto-create"
)
_KAFKA_LOGGERS = (
    "aiokafka",
    "aiokafka.cluster",
    "aiokafka.consumer.fetcher",
    "aiokafka.consumer.group_coordinator",
    "aiokafka.producer.sender",
)


@dataclass(frozen=True)
class KafkaForTests:
    address: str
    # Nothing else uses it, so each test can have the default topics, and they are deleted after it.
    is_private: bool = False


@contextlib.contextmanager
def kafka_for_tests(folder: Path, wanted: str | None) -> Iterator[KafkaForTests]:
    """`wanted` is the address of a running Kafka, CONTAINER, or None for the local broker."""
    if wanted and wanted != CONTAINER:
        yield KafkaForTests(wanted)
        return
    with contextlib.ExitStack() as stack:
        address = _container(stack) if wanted else None
        yield KafkaForTests(address or _local_broker(stack, folder), is_private=True)


def _local_broker(stack: contextlib.ExitStack, folder: Path) -> str:
    try:
        return stack.enter_context(LocalBroker(folder)).address
    except BadInput as error:
        # Its advice is worded for the command line.
        raise InvalidInput("", str(error).replace("pass --broker", "set DEADRECKON_TEST_BROKER=HOST:PORT")) from None


def _container(stack: contextlib.ExitStack) -> str | None:
    try:
        from deadreckon.api.containers import ApacheKafkaContainer

        return stack.enter_context(ApacheKafkaContainer()).broker
    # A missing extra, the engine, the registry and the image each fail with errors of their own.
    except Exception as error:
        warnings.warn(f"Kafka's container did not start, so the local broker runs instead: {error!r}", stacklevel=1)
        return None


@contextlib.contextmanager
def without_start_up_errors() -> Iterator[None]:
    """They would head the captured log of a test that failed for another reason."""

    def is_kept(record: logging.LogRecord) -> bool:
        return not _STARTING_UP.search(record.getMessage())

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _KAFKA_LOGGERS):
            logger.addFilter(is_kept)
            stack.callback(logger.removeFilter, is_kept)
        yield


@contextlib.contextmanager
def fresh_control_plane(kafka: KafkaForTests, folder: Path) -> Iterator[ControlPlane]:
    prefix = DEFAULT_PREFIX if kafka.is_private else f"test-{uuid.uuid4().hex[:12]}."
    with public_errors():
        connection = Connection(kafka.address, prefix, partitions=1, patience=_PATIENCE_SECONDS)
    with broker_errors():
        # Before the worker, which would wait for an absent broker for ever.
        run_apart(ensure_topics(connection, audit=False))
    try:
        with (
            WorkerProcess(connection, folder) as worker,
            ControlPlane(kafka.address, prefix=prefix, url=worker.url, worker_problem=worker.problem) as plane,
        ):
            yield plane
    finally:
        with broker_errors():
            run_apart(_delete_topics(connection))


async def _delete_topics(connection: Connection) -> None:
    """Kafka then drops their consumer groups' offsets too."""

    async def ours() -> list[str]:
        return [name for name in await partition_counts(connection) if name.startswith(connection.prefix)]

    if names := await ours():
        async with asyncio.timeout(_DELETE_SECONDS), connection.admin() as admin:
            await admin.delete_topics(names)
            while await ours():
                await asyncio.sleep(0.02)


class WorkerProcess:
    """`deadreckon worker`, under a guardian that stops it however the tests end."""

    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self._log = folder / "worker.log"
        self.url = ""

    def __enter__(self) -> Self:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DEADRECKON_")}
        worker = [sys.executable, "-m", "deadreckon.console", "worker", "--listen=127.0.0.1:0", "--standbys=0"]
        worker += [f"--broker={self._connection.broker}", f"--prefix={self._connection.prefix}"]
        with self._log.open("wb") as log:
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, *worker, f"--data-dir={self._folder}"],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
        try:
            self.url = self._wait_for_url()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # Closing its input stops the worker, by force after the guardian's grace period.
        self._guardian.communicate(timeout=guardian.GRACE_SECONDS * 3)

    def problem(self) -> str:
        return "" if self._guardian.poll() is None else f"the worker has stopped. {self._end_of_log()}"

    def _wait_for_url(self) -> str:
        deadline = time.monotonic() + _START_SECONDS
        while not (found := re.search(r"serving HTTP at (\S+)\n", self._log.read_text(errors="replace"))):
            if problem := self.problem():
                raise DeadreckonError(problem)
            if time.monotonic() > deadline:
                raise DeadreckonError(f"the worker did not start in {_START_SECONDS} s. {self._end_of_log()}")
            time.sleep(0.02)
        return found[1]

    def _end_of_log(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        return "\n  ".join([f"The end of {self._log}:", *lines])

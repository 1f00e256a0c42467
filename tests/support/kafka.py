"""Real Kafka for tests: from a container where a Docker engine answers and starts it, else the local broker.

Set DEADRECKON_TEST_BROKER to the address of a running `deadreckon broker` to skip the start-up while iterating.
"""

import asyncio
import contextlib
import os
import subprocess
import time
import uuid
from dataclasses import dataclass

import pytest

from deadreckon.schemas.base import BadInput
from tests.support.programs import DEADRECKON


@dataclass(frozen=True)
class Kafka:
    address: str

    def connection(self, **settings):
        """With a topic prefix that nothing else has."""
        from deadreckon.streams.connection import Connection

        defaults = {"prefix": f"t{uuid.uuid4().hex[:8]}.", "partitions": 2, "session_seconds": 3}
        return Connection(self.address, **{**defaults, **settings})


def environment(connection):
    """What makes a `deadreckon` subprocess use this connection."""
    return {
        "DEADRECKON_BROKER": connection.broker,
        "DEADRECKON_PREFIX": connection.prefix,
        "DEADRECKON_SESSION_SECONDS": str(connection.session_seconds),
        **({"DEADRECKON_PARTITIONS": str(connection.partitions)} if connection.partitions else {}),
    }


async def records_of(connection, topic):
    """Every record now on one of our topics, partition by partition."""
    from deadreckon.streams.partitions import open_partition
    from deadreckon.streams.topics import partition_counts

    found = []
    for partition in range((await partition_counts(connection))[connection.topic(topic)]):
        async with open_partition(connection, connection.topic(topic), partition) as log:
            async for batch in log.batches():
                found += batch
    return found


async def start_on_logic(connection, logic, *clusters):
    """Give each cluster the first entry that a worker of that logic would."""
    from deadreckon.schemas.stored.entry import Entry
    from deadreckon.streams.topics import ensure_topics

    await ensure_topics(connection)
    async with connection.producer() as producer:
        for cluster in clusters:
            entry = Entry(cluster, -1, time.time_ns() // 1000, live=True, logic=logic)
            await producer.send_and_wait(connection.topic("journal"), entry.encode(), key=cluster.encode())


async def soon(awaitable, seconds=90):
    """The limit only ends a test that hangs."""
    async with asyncio.timeout(seconds):
        return await awaitable


def require_java():
    from deadreckon.streams.kafka_jars import find_java

    try:
        return find_java()
    except BadInput as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    from deadreckon.api.servers import CONTAINER, kafka_for_tests

    wanted = os.environ.get("DEADRECKON_TEST_BROKER") or (CONTAINER if _docker_answers() else None)
    if wanted is None:
        require_java()
    with kafka_for_tests(tmp_path_factory.mktemp("kafka"), wanted) as started:
        yield Kafka(started.address)


@pytest.fixture(scope="session")
def deadreckon_kafka(kafka):
    """In place of the plug-in's, so that `control_plane` shares the other tests' broker."""
    from deadreckon.api.servers import KafkaForTests

    return KafkaForTests(kafka.address)


@pytest.fixture
def connection(kafka):
    return kafka.connection()


@contextlib.contextmanager
def running_worker(folder, env, listen="127.0.0.1:0"):
    """`deadreckon worker` as a process. Gives the path of its log."""
    log = folder / "worker.log"
    command = [DEADRECKON, "worker", "--data-dir", folder / "tables", "--listen", listen]
    with log.open("w") as file, subprocess.Popen(command, env={**os.environ, **env}, stderr=file) as worker:
        try:
            yield log
        finally:
            worker.terminate()
            print(log.read_text())

"""Faust, set up for a worker: its settings, raw topics and tables, and rebalances that start and stop the agents.

All topics have one partition count, so Faust assigns a partition's inputs, journal and tables to one worker. Nothing is
acknowledged to Faust: offsets are committed by the sequencer's `Inputs`, which alone knows what is durable.
"""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer
from faust.app.base import BootStrategy
from faust.types import TP, CollectionT, TopicT
from typing_extensions import override

from deadreckon.agents.runtime.assignment import Assignment
from deadreckon.agents.runtime.consumer import group_consumer
from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.runtime.faust_internals import AdaptedApp
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.tables.disk import Disk
from deadreckon.agents.tables.store import TableStore
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Record
from deadreckon.streams.topics import changelog_topic

# Faust bounds its queues by count alone, and a record or a row may be megabytes.
_QUEUED_RECORDS = 32


class _Boot(BootStrategy):
    # We write through `KafkaLog`, whose producers are idempotent and say when a record is durable.
    enable_kafka_producer = False
    enable_web = False


class WorkerApp(AdaptedApp):
    BootStrategy = _Boot

    def __init__(
        self, connection: Connection, context: WorkerContext, forwarder: Forwarder, folder: Path, standbys: int
    ) -> None:
        super().__init__(
            connection.topic("workers"),
            loop=asyncio.get_running_loop(),
            # The consumer takes its address and credentials from the connection.
            broker="kafka://",
            datadir=folder,
            tabledir=folder,
            table_standby_replicas=standbys,
            topic_partitions=context.layout.partitions,
            topic_allow_declare=False,
            topic_disable_leader=True,
            broker_session_timeout=60,
            # Faust gives up on a recovery whose requests take longer.
            broker_request_timeout=120,
            # `TableStore` drops a database that is ahead of its changelog, where Faust would crash.
            recovery_consistency_check=False,
            stream_buffer_maxsize=_QUEUED_RECORDS,
            stream_wait_empty=False,
            web_enabled=False,
        )
        self._connection, self.disk = connection, Disk(folder)
        self.assignment = Assignment(self, self.disk, context, forwarder, connection.extra_topics)

    def raw_topic(self, *names: str) -> TopicT:
        return self.topic(*names, acks=False, key_serializer="raw", value_serializer="raw", allow_empty=True)

    def declare_table(self, name: str) -> None:
        changelog = self.raw_topic(changelog_topic(self._connection, name))
        self.Table(
            name, key_type=bytes, value_type=bytes, changelog_topic=changelog, recovery_buffer_size=_QUEUED_RECORDS
        )

    @override
    def create_store(self, table: CollectionT) -> TableStore:
        return TableStore(table, self.disk)

    @override
    def create_consumer(self) -> AIOKafkaConsumer:
        return group_consumer(self._connection, self.conf.id, self.assignor)

    @override
    async def before_revoking(self) -> None:
        await self.assignment.park()

    @override
    def before_restoring(self, assigned: set[TP], generation: int) -> None:
        self.assignment.assign(assigned, generation)

    @override
    def on_rebalance_end(self) -> None:
        """The tables are restored."""
        super().on_rebalance_end()
        self.assignment.resume()


async def records(stream: faust.StreamT[bytes]) -> AsyncIterator[Record]:
    assert isinstance(stream, faust.Stream)
    async for event in stream.noack().events():
        message = event.message
        time = int((message.timestamp or 0) * 1000 + 0.5) * 1000
        headers: Any = message.headers or ()
        yield Record(message.topic, message.partition, message.offset, message.key, message.value, headers, time)

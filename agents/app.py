"""The Faust app: its tables, the sequencer and decider agents, and the rebalances that start and stop their work.

Each agent hands its records to the runner of their partition, which batches them. Neither acknowledges anything to
Faust. All topics have one partition count, so Faust assigns a partition's inputs, journal and tables to one worker.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from pathlib import Path
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.types import TP
from mode.utils.queues import FlowControlEvent

from deadreckon.agents.runtime.assignment import Assignment
from deadreckon.agents.runtime.consumer import FAUST_LOGGER, Transport
from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.runtime.disk import Disk
from deadreckon.agents.runtime.tables import ChangelogTable, changelog_topic
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.schemas.stored.rows import TABLES
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Record
from deadreckon.streams.topics import input_topics

_RAW: dict[str, Any] = {"key_serializer": "raw", "value_serializer": "raw", "allow_empty": True}
# Faust bounds its queues by count alone, and a record or a row may be megabytes.
_QUEUED_RECORDS = 32


class _FlowControl(FlowControlEvent):
    def resume(self) -> None:
        """Without emptying the queues: Faust resumes several times in a recovery, and would lose a standby's rows."""
        self._suspend.clear()
        self._resume.set()


class _TableManager(TableManager):
    logger = FAUST_LOGGER

    async def on_start(self) -> None:
        """Without Faust's second of waiting for more tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _Boot(BootStrategy):
    # We write through `KafkaLog`, whose producers are idempotent and say when a record is durable.
    enable_kafka_producer = False
    enable_web = False


class App(faust.App):
    logger = FAUST_LOGGER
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
            Table=ChangelogTable,
            TableManager=_TableManager,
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
        self.connection, self.disk = connection, Disk(folder)
        for name in TABLES:
            changelog = self.topic(changelog_topic(connection, name), acks=False, **_RAW)
            self.Table(
                name, key_type=bytes, value_type=bytes, changelog_topic=changelog, recovery_buffer_size=_QUEUED_RECORDS
            )
        self.assignment = assignment = Assignment(self, context, forwarder, connection.extra_topics)

        @self.agent(self.topic(*input_topics(connection), acks=False, **_RAW), name="sequencer")
        async def sequencer(stream: Any) -> None:
            async for record in _records(stream):
                await assignment.offer_input(record)

        @self.agent(self.topic(connection.topic("journal"), acks=False, **_RAW), name="decider")
        async def decider(stream: Any) -> None:
            async for record in _records(stream):
                assignment.offer_entry(record)

    @cached_property
    def flow_control(self) -> FlowControlEvent:
        return _FlowControl(loop=self.loop)

    def _new_transport(self) -> Any:
        return Transport(self.conf.broker_consumer, self)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.assignment.park()
        await super()._on_partitions_revoked(revoked)

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.assignment.assign(assigned, generation_id)
        await super()._on_partitions_assigned(assigned, generation_id)

    def on_rebalance_end(self) -> None:
        """The tables are restored."""
        super().on_rebalance_end()
        self.assignment.resume()

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the consumer here, from the wrong thread. It is about to be closed anyway."""


async def _records(stream: faust.Stream[bytes]) -> AsyncIterator[Record]:
    async for event in stream.noack().events():
        message = event.message
        time = int((message.timestamp or 0) * 1000 + 0.5) * 1000
        headers: Any = message.headers or ()
        yield Record(message.topic, message.partition, message.offset, message.key, message.value, headers, time)

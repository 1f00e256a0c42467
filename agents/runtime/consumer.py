"""The Kafka client that Faust reads with, and the offsets that we commit through it."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from deadreckon.agents.runtime.faust_internals import Consumer
from deadreckon.agents.runtime.fetch_pace import REBALANCING_WAIT_SECONDS
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.aiokafka_private import FETCHER_LOOK_MS, CancellableConsumer, Deadlines
from deadreckon.streams.connection import Connection
from deadreckon.streams.shortcuts import pause_fetch, resume_fetch
from deadreckon.streams.worker_group import worker_client_id

_COMMIT_SECONDS = 5


def group_consumer(connection: Connection, group: str, assignor: object) -> AIOKafkaConsumer:
    session_ms = int(connection.session_seconds * 1000)
    consumer = CancellableConsumer(  # type: ignore[no-untyped-call]
        **connection.client_options() | {"client_id": worker_client_id(LOGIC)},
        group_id=group,
        partition_assignment_strategy=[assignor],
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=int(REBALANCING_WAIT_SECONDS * 1000),
        consumer_timeout_ms=FETCHER_LOOK_MS,
        fetch_max_bytes=8 * 2**20,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=connection.heartbeat_ms,
        rebalance_timeout_ms=max(30_000, session_ms),
        request_timeout_ms=max(40_000, session_ms + 10_000),
        # Back-pressure may stop the polling for long; a dead worker is found by its heartbeat.
        max_poll_interval_ms=2**31 - 1,
    )
    Deadlines(consumer)
    return consumer


class GroupFetching:
    """The `Fetching` port. Faust's own pause only leaves what is fetched unread."""

    def __init__(self, app: faust.App) -> None:
        assert isinstance(app.consumer, Consumer)
        self._consumer = app.consumer

    def pause(self, place: TopicPartition) -> None:
        self._consumer.tell_client(lambda client: pause_fetch(client, place))

    def resume(self, place: TopicPartition, offset: int) -> None:
        self._consumer.tell_client(lambda client: resume_fetch(client, place, offset))


class GroupOffsets:
    """The `Group` port for one partition of some topics."""

    def __init__(self, app: faust.App, topics: Sequence[str], partition: int) -> None:
        assert isinstance(app.consumer, Consumer)
        self._consumer, self._topics, self._partition = app.consumer, topics, partition

    async def committed(self) -> dict[str, int]:
        client = self._consumer.client

        async def ask() -> list[int | None]:
            places = [TopicPartition(topic, self._partition) for topic in self._topics]
            return list(await asyncio.gather(*map(client.committed, places)))

        offsets = await self._consumer.in_thread(ask())
        return {topic: offset for topic, offset in zip(self._topics, offsets, strict=True) if offset is not None}

    async def commit(self, positions: Mapping[str, int]) -> bool:
        client = self._consumer.client
        offsets = {TopicPartition(topic, self._partition): offset for topic, offset in positions.items()}

        async def send() -> bool:
            # Caught on the consumer's thread, since by then we may have stopped waiting for it.
            with contextlib.suppress(errors.KafkaError):
                await client.commit(offsets)
                return True
            return False

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_COMMIT_SECONDS):
                return await self._consumer.in_thread(send())
        return False

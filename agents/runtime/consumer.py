"""Faust's Kafka consumer, fitted to how we use it.

Faust reads Kafka on a thread with its own event loop. We keep its group membership, assignment and delivery, and take
over what it gets wrong for us: offsets are committed by the sequencer's `Inputs`, which alone knows what is durable.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.connection import Connection
from deadreckon.streams.worker_group import worker_client_id

T = TypeVar("T")

# A Faust service logs under its class's module unless told otherwise, and is talkative.
FAUST_LOGGER = logging.getLogger("faust")

# A partition that Faust has just resumed is noticed only when the fetch under way returns.
_FETCH_WAIT_SECONDS = 0.1
_COMMIT_SECONDS = 5
_CLOSE_SECONDS = 3


class _Thread(WorkerThread):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Stuck on a broker that is away, it must not keep the process alive.
        self.daemon = True


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = FAUST_LOGGER
    Worker = _Thread

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        connection: Connection = self.app.connection  # type: ignore[attr-defined]
        session_ms = int(connection.session_seconds * 1000)
        return AIOKafkaConsumer(
            **connection.client_options() | {"client_id": worker_client_id(LOGIC)},
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=int(_FETCH_WAIT_SECONDS * 1000),
            fetch_max_bytes=8 * 2**20,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 24,
            rebalance_timeout_ms=max(30_000, session_ms),
            request_timeout_ms=max(40_000, session_ms + 10_000),
            # Back-pressure may stop the polling for long; a dead worker is found by its heartbeat.
            max_poll_interval_ms=2**31 - 1,
        )

    async def on_thread_stop(self) -> None:
        # Leaving the group comes first, because another worker waits for it.
        if self._consumer is not None:
            await asyncio.wait([asyncio.ensure_future(self._consumer.stop())], timeout=_CLOSE_SECONDS)
            self._consumer = None
        await asyncio.wait([asyncio.ensure_future(super().on_thread_stop())], timeout=_CLOSE_SECONDS)


class _NeverRead(defaultdict[TP, None]):
    def __getitem__(self, key: TP) -> None:
        return None


class _ResumedPartitions(set[TP]):
    """aiokafka takes an empty set for every partition, and Faust drops what is then fetched from paused ones."""

    def __bool__(self) -> bool:
        return True


class Consumer(driver.Consumer):
    logger = FAUST_LOGGER

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Faust drops records below the highest offset it has read, even when a topic has started again from zero.
        self._read_offset = _NeverRead()  # type: ignore[assignment]
        self._active_partitions = _ResumedPartitions()

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> Any:
        return await super()._wait_next_records(min(timeout, 2 * _FETCH_WAIT_SECONDS))

    def on_buffer_full(self, tp: TP) -> None:
        """Let the full queue hold the fetcher. Faust would pause the partition, and be slow to resume it."""

    async def verify_all_partitions_active(self) -> None:
        """It takes our not acknowledging for a stall."""

    @property
    def client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def in_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """Faust's own way in has two workers, and a commit that waits for the broker would hold one."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))


class Transport(driver.Transport):
    Consumer = Consumer


class GroupOffsets:
    """The `Group` port for one partition of some topics."""

    def __init__(self, consumer: Consumer, topics: Sequence[str], partition: int) -> None:
        self._consumer, self._topics, self._partition = consumer, topics, partition

    async def committed(self) -> dict[str, int]:
        client = self._consumer.client

        async def ask() -> list[int | None]:
            places = [TopicPartition(topic, self._partition) for topic in self._topics]
            return list(await asyncio.gather(*map(client.committed, places)))

        offsets = await self._consumer.in_thread(ask())
        return {topic: offset for topic, offset in zip(self._topics, offsets, strict=True) if offset is not None}

    async def commit(self, positions: Mapping[str, int]) -> bool:
        offsets = {TopicPartition(topic, self._partition): offset for topic, offset in positions.items()}
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(_COMMIT_SECONDS):
                await self._consumer.in_thread(self._consumer.client.commit(offsets))
                return True
        return False

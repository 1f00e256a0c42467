"""Publishing one cluster's events to their topics.

Each topic has a queue and a task with one record in flight. Whatever arrives meanwhile leaves in the next record, as
a JSON array, so load makes batches and idleness adds no delay. A `send` that is cancelled withdraws those of its
events that are still queued. Leaving the `async with` fails the sends that are still waiting.
"""

import asyncio
import contextlib
import itertools
import time
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import orjson
from aiokafka import AIOKafkaProducer, errors

from deadreckon.schemas.base import BadInput, Json, compact, format_time
from deadreckon.schemas.events import INPUT_TOPICS, topic_of
from deadreckon.schemas.heartbeats import HEARTBEAT_KIND, HEARTBEATS
from deadreckon.streams.aiokafka_private import describe_replicas
from deadreckon.streams.connection import Connection, Outage, describe
from deadreckon.streams.limits import BATCH_BYTES, MAX_QUEUED_BYTES
from deadreckon.streams.log import Record
from deadreckon.streams.shortcuts import Shortcuts
from deadreckon.streams.silence import ANSWER_SECONDS
from deadreckon.streams.topics import ensure_topics, partition_of

_ONE_EVENT = [("content-type", b"application/cloudevents+json")]
_SEVERAL_EVENTS = [("content-type", b"application/cloudevents-batch+json")]
_REFUSALS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError, errors.TopicAuthorizationFailedError)


@dataclass(slots=True)
class _Send:
    unacknowledged: int
    outcome: asyncio.Future[None]


@dataclass(slots=True)
class _Queue:
    events: deque[tuple[bytes, _Send]] = field(default_factory=deque)
    filled: asyncio.Event = field(default_factory=asyncio.Event)


class KafkaSink:
    def __init__(
        self, connection: Connection, cluster: str, source: str = "/deadreckon", *, shortcuts: Shortcuts | None = None
    ) -> None:
        self._shortcuts = shortcuts or Shortcuts()
        self.queued_bytes = 0
        self._connection = connection
        self._cluster = cluster
        self._source = source
        self._ids = map(f"{uuid.uuid4().hex[:16]}-{{}}".format, itertools.count())
        self._queues = {topic: _Queue() for topic in INPUT_TOPICS}
        self._admission = asyncio.Lock()
        self._drained = asyncio.Event()
        self._waiting: set[asyncio.Future[None]] = set()
        self._stalled: set[str] = set()
        self._closed = True

    @property
    def stalled(self) -> bool:
        """A record has waited several seconds for the broker."""
        return bool(self._stalled)

    async def __aenter__(self) -> Self:
        self._partition = partition_of(self._cluster, await ensure_topics(self._connection, audit=False))
        self._producers = contextlib.AsyncExitStack()
        self._producer = await self._producers.enter_async_context(self._connection.producer())
        self._renewal = asyncio.Lock()
        self._pumps = [asyncio.create_task(self._pump(topic)) for topic in INPUT_TOPICS]
        self._closed = False
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        self._drained.set()
        for pump in self._pumps:
            pump.cancel()
        for outcome in self._waiting:
            if not outcome.done():
                outcome.set_exception(ConnectionAbortedError("the event sink was closed"))
        await asyncio.gather(*self._pumps, return_exceptions=True)
        await self._producers.aclose()

    async def send(self, events: Sequence[Json]) -> None:
        """Raises BadInput for an event that Kafka can never take, such as one above the size limit."""
        now = format_time(time.time_ns() // 1000)
        encoded = [(self._queues[topic_of(event)], self._encode(event, now)) for event in events]
        if not encoded:
            return
        send = _Send(len(encoded), asyncio.get_running_loop().create_future())
        # The lock is fair, so senders that had to wait keep their order.
        async with self._admission:
            while self.queued_bytes >= MAX_QUEUED_BYTES and not self._closed:
                self._drained.clear()
                await self._drained.wait()
            if self._closed:
                raise ConnectionAbortedError("the event sink is closed")
            for queue, event in encoded:
                queue.events.append((event, send))
                queue.filled.set()
                self.queued_bytes += len(event)
        self._waiting.add(send.outcome)
        try:
            await send.outcome
        finally:
            self._waiting.discard(send.outcome)

    def _encode(self, event: Json, now: str) -> bytes:
        encoded = orjson.dumps(
            {
                "specversion": "1.0",
                "id": next(self._ids),
                "source": self._source,
                "type": event["type"],
                **({"kind": HEARTBEAT_KIND} if event["type"] in HEARTBEATS else {}),
                "time": event.get("time") or now,
                "datacontenttype": "application/json",
                "cluster": self._cluster,
                "data": event.get("data") or {},
            }
        )
        if len(encoded) > (limit := self._connection.max_record_bytes):
            raise BadInput("", f"a {event['type']} of {len(encoded)} bytes is above the limit of {limit}")
        return compact(encoded)

    async def _pump(self, topic: str) -> None:
        queue = self._queues[topic]
        while True:
            await queue.filled.wait()
            batch = self._take(queue)
            try:
                if batch:
                    await self._publish(self._connection.topic(topic), [event for event, _ in batch])
            except Exception as error:
                for _, send in batch:
                    if not send.outcome.done():
                        send.outcome.set_exception(error)
            for _, send in batch:
                send.unacknowledged -= 1
                if not send.unacknowledged and not send.outcome.done():
                    send.outcome.set_result(None)

    def _take(self, queue: _Queue) -> list[tuple[bytes, _Send]]:
        batch: list[tuple[bytes, _Send]] = []
        size = 0
        while queue.events and (not batch or size + len(queue.events[0][0]) <= BATCH_BYTES):
            event, send = queue.events.popleft()
            self.queued_bytes -= len(event)
            if not send.outcome.done():
                batch.append((event, send))
                size += len(event) + 1
        if not queue.events:
            queue.filled.clear()
        self._drained.set()
        return batch

    async def _publish(self, topic: str, events: list[bytes]) -> None:
        value, headers = (b"[%b]" % b",".join(events), _SEVERAL_EVENTS) if events[1:] else (events[0], _ONE_EVENT)
        outage = Outage(self._connection)
        key, stamp = self._cluster.encode(), time.time_ns() // 1_000_000
        failed: AIOKafkaProducer | None = None

        async def attempt() -> None:
            nonlocal failed
            if failed:
                await self._renew(failed)
            acknowledged = False
            while not acknowledged:
                producer = self._producer
                try:
                    delivery = await producer.send(topic, value, key, self._partition, stamp, headers)
                    acknowledged = await self._acknowledged(delivery, producer, topic, outage)
                except _REFUSALS as error:
                    # The refused batch has used up sequence numbers, so this producer's next would be refused too.
                    await self._renew(producer)
                    raise BadInput("", f"Kafka refused {len(value)} bytes for {topic}: {describe(error)}") from None
                except errors.KafkaError:
                    self._stalled.add(topic)
                    failed = producer
                    raise
            offset = delivery.result().offset
            self._shortcuts.written([Record(topic, self._partition, offset, key, value, headers, stamp * 1000)])

        try:
            await outage.retry(attempt, (errors.KafkaError,), f"writing to {topic}")
        finally:
            self._stalled.discard(topic)

    async def _acknowledged(
        self, delivery: asyncio.Future[object], producer: AIOKafkaProducer, topic: str, outage: Outage
    ) -> bool:
        """False if the producer was replaced first."""
        while not (await asyncio.wait([delivery], timeout=ANSWER_SECONDS))[0]:
            if producer is not self._producer:
                return False
            self._stalled.add(topic)
            outage.note(f"no acknowledgement from {topic}: {describe_replicas(producer, topic, self._partition)}")
        delivery.result()
        return True

    async def _renew(self, failed: AIOKafkaProducer) -> None:
        async with self._renewal:
            if self._producer is failed:
                await self._producers.aclose()
                self._producer = await self._producers.enter_async_context(self._connection.producer())

"""The `Log` port on Kafka. Its clients start on first use, and are closed on leaving `async with`.

Any number of tasks may call it. An append has one batch in flight at a time, so that a failure never lets a later
record overtake an earlier one. Table rows and snapshots have a producer of their own, and never delay an entry.
"""

import asyncio
import contextlib
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Self

from aiokafka import TopicPartition, errors

from deadreckon.schemas.base import BadInput
from deadreckon.streams.aiokafka_private import describe_replicas, track_topics
from deadreckon.streams.connection import Connection, Outage, describe, is_refusal
from deadreckon.streams.log import Gone, Layout, Message, Record, Refused
from deadreckon.streams.shortcuts import Shortcuts
from deadreckon.streams.silence import ANSWER_SECONDS
from deadreckon.streams.topics import partition_of

_REFUSALS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_TROUBLE = (errors.KafkaError, OSError)
_READ_WAIT_MS = 500
_LISTING_SECONDS = 3


def layout_of(connection: Connection, partitions: int) -> Layout:
    return Layout(connection.topic, partitions, lambda cluster: partition_of(cluster, partitions))


def records_from(fetched: list[Any]) -> list[Record]:
    """Turn a list of aiokafka's records into ours, in place."""
    # A second list would set off the garbage collector, and Record(...) is slow. Both show in a long journal.
    new = tuple.__new__
    for index, each in enumerate(fetched):
        fields = each.topic, each.partition, each.offset, each.key, each.value, each.headers, each.timestamp * 1000
        fetched[index] = new(Record, fields)
    return fetched


def _unreadable(topics: Sequence[str], error: Exception) -> BadInput:
    return BadInput("", f"cannot read {', '.join(topics)}: {describe(error)}")


class _Client:
    """Started when first needed, and again after it was dropped."""

    def __init__(self, connect: Callable[[], contextlib.AbstractAsyncContextManager[Any]]) -> None:
        self._connect = connect
        self._starting = asyncio.Lock()
        self._stack = contextlib.AsyncExitStack()
        self._client: Any = None
        # Done once that client is dropped; aiokafka may never answer those who still wait on it.
        self.dropped: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def get(self) -> Any:
        async with self._starting:
            if self._client is None:
                self._client = await self._stack.enter_async_context(self._connect())
                self.dropped = asyncio.get_running_loop().create_future()
            return self._client

    async def drop(self, client: Any = None) -> None:
        if self._client is not None and client in (None, self._client):
            stack, self._stack, self._client = self._stack, contextlib.AsyncExitStack(), None
            self.dropped.set_result(None)
            with contextlib.suppress(*_TROUBLE):
                await stack.aclose()


class KafkaLog:
    def __init__(
        self,
        connection: Connection,
        *,
        fetch_wait_ms: int = 20,
        records_per_read: int | None = None,
        fail_on_refusal: bool = False,
        shortcuts: Shortcuts | None = None,
    ) -> None:
        """The defaults suit a worker, whose partitions take turns at reading.

        A change of partition waits up to `fetch_wait_ms` for the fetch under way, and drops what was not yet returned.
        With `fail_on_refusal`, a read that Kafka refuses raises BadInput. Without, it waits for that to be mended.
        """
        self._connection = connection
        self._fetch_wait_ms, self._records_per_read = fetch_wait_ms, records_per_read
        self._fail_on_refusal, self._shortcuts = fail_on_refusal, shortcuts
        self._bulky = (connection.topic("snapshots"), connection.topic("table-"))
        self._outage = Outage(connection)
        self._reading = asyncio.Lock()

    async def __aenter__(self) -> Self:
        connection = self._connection
        self._quick = _Client(connection.producer)
        self._bulk = _Client(partial(connection.producer, compression_type="lz4"))
        self._reader = _Client(
            partial(connection.consumer, auto_offset_reset="none", fetch_max_wait_ms=self._fetch_wait_ms)
        )
        # A broker answers one connection in order, so offsets would wait behind the reader's fetches.
        self._offsets = _Client(partial(connection.consumer, request_timeout_ms=1000 * ANSWER_SECONDS))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(each.drop() for each in (self._quick, self._bulk, self._reader, self._offsets)))

    async def warm_up(self) -> None:
        """Connect now, so that the first event does not wait for it."""
        producer = await self._quick.get()
        # A topic that has gone meanwhile is named by whoever needs it.
        with contextlib.suppress(*_TROUBLE):
            for name in ("journal", "commands"):
                await producer.partitions_for(self._connection.topic(name))

    async def append(self, topic: str, partition: int, messages: Sequence[Message]) -> list[int]:
        lane = self._bulk if topic.startswith(self._bulky) else self._quick
        offsets: list[int] = []
        while len(offsets) < len(messages):
            the_rest = partial(self._append_batch, lane, topic, partition, messages[len(offsets) :])
            offsets += await self._outage.retry(the_rest, _TROUBLE, f"writing to {topic}")
        return offsets

    async def _append_batch(self, lane: _Client, topic: str, partition: int, messages: Sequence[Message]) -> range:
        """The offsets of as many messages as fit in one batch, or none if another task dropped the producer."""
        producer, dropped = await lane.get(), lane.dropped
        batch, stamp = producer.create_batch(), time.time_ns() // 1_000_000
        for key, value, headers in messages:
            if batch.append(timestamp=stamp, key=key, value=value, headers=list(headers)) is None:
                break
        count = batch.record_count()
        try:
            sent = await producer.send_batch(batch, topic, partition=partition)
            outcomes = [sent, dropped]
            while not (await asyncio.wait(outcomes, timeout=ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
                self._outage.note(f"no acknowledgement from {topic}: {describe_replicas(producer, topic, partition)}")
            if not sent.done() or sent.cancelled():
                return range(0)
            first = sent.result().offset
        except _TROUBLE as error:
            # A failed batch leaves a hole in an idempotent producer's sequence, which no later batch can cross.
            await lane.drop(producer)
            if isinstance(error, _REFUSALS):
                raise Refused(f"it is larger than max.message.bytes of topic {topic}") from None
            raise
        offsets = range(first, first + count)
        if self._shortcuts and lane is self._quick:
            written = zip(offsets, messages, strict=False)
            self._shortcuts.written([Record(topic, partition, at, *each, stamp * 1000) for at, each in written])
        return offsets

    async def read(self, topic: str, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        # A fetch also comes back empty while the broker is away, so it must not end the other calls' outage.
        fetch = partial(self._fetch, TopicPartition(topic, partition), start, end)
        return await Outage(self._connection).retry(fetch, _TROUBLE, f"reading {topic}")

    async def _fetch(self, where: TopicPartition, start: int, end: int) -> tuple[list[Record], int]:
        topic, partition = where
        async with self._reading:
            consumer = await self._reader.get()
            try:
                if consumer.assignment() != {where}:
                    consumer.assign([where])
                    consumer.seek(where, start)
                elif await consumer.position(where) != start:
                    consumer.seek(where, start)
                consumer.resume(where)
                polled = await consumer.getmany(where, timeout_ms=_READ_WAIT_MS, max_records=self._records_per_read)
                following = min(end, await consumer.position(where))
                if following == end:
                    consumer.pause(where)
            except _TROUBLE as error:
                await self._reader.drop()
                if isinstance(error, errors.OffsetOutOfRangeError):
                    raise Gone(f"offset {start} of {topic} partition {partition}") from None
                if self._fail_on_refusal and isinstance(error, errors.KafkaError) and not error.retriable:
                    raise _unreadable([topic], error) from None
                raise
        fetched = polled.get(where, [])
        del fetched[bisect_left(fetched, end, key=lambda each: each.offset) :]
        return records_from(fetched), following

    async def starts(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        wanted = [TopicPartition(topic, partition) for topic in topics]
        return await self._ask(topics, lambda consumer: consumer.beginning_offsets(wanted))

    async def ends(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        wanted = [TopicPartition(topic, partition) for topic in topics]
        return await self._ask(topics, lambda consumer: consumer.end_offsets(wanted))

    async def offset_at(self, topic: str, partition: int, time: int) -> int | None:
        times = {TopicPartition(topic, partition): max(time // 1000, 0)}
        found = (await self._ask([topic], lambda consumer: consumer.offsets_for_times(times)))[topic]
        return None if found is None else int(found.offset)

    async def missing_topics(self, topics: Sequence[str]) -> list[str]:
        """Those that Kafka lacks or hides. It is asked only while some call is failing."""
        return await self._missing(topics) if self._outage.is_on else []

    async def _missing(self, topics: Sequence[str]) -> list[str]:
        with contextlib.suppress(*_TROUBLE):
            async with asyncio.timeout(_LISTING_SECONDS):
                listed = await (await self._offsets.get()).topics()
                return [topic for topic in topics if topic not in listed]
        return []

    async def _ask(self, topics: Sequence[str], question: Callable[[Any], Awaitable[Any]]) -> dict[str, Any]:
        """The answer for each topic."""

        async def ask() -> dict[str, Any]:
            consumer = await self._offsets.get()
            track_topics(consumer, topics)
            try:
                answer = await question(consumer)
            except errors.KafkaError as error:
                if self._fail_on_refusal and is_refusal(error):
                    raise _unreadable(topics, error) from None
                if isinstance(error, errors.KafkaTimeoutError) and (missing := await self._missing(topics)):
                    raise errors.UnknownTopicOrPartitionError(missing[0]) from None
                raise
            return {where.topic: value for where, value in answer.items()}

        return await self._outage.retry(ask, _TROUBLE, f"asking for offsets of {topics[0]}")

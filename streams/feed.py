"""One cluster's commands, for whoever applies them.

Feeds of the same cluster and `group` form a Kafka consumer group. The eldest member gets the commands and the others
stand by; one takes over at once when it leaves, or after the session timeout when it dies. A group that is new starts
at the oldest retained command. A background task commits the position before the oldest command that is not done,
together with the id reached, so a repeat is recognised after a restart too.
"""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from aiokafka import ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command
from deadreckon.streams import watchdog
from deadreckon.streams.aiokafka_private import FETCHER_LOOK_MS, is_in_group
from deadreckon.streams.connection import Connection, Outage, describe
from deadreckon.streams.journal import commands_in, read_commands
from deadreckon.streams.kafka_log import records_from
from deadreckon.streams.log import Record
from deadreckon.streams.shortcuts import Shortcuts, pause_fetch, resume_fetch
from deadreckon.streams.topics import ensure_topics, partition_of

log = logging.getLogger(__name__)

_FETCH_WAIT_MS = 2000
_COMMIT_SECONDS = 1
_COMMIT_TIMEOUT_SECONDS = 3
_RECORDS_PER_POLL = 500


class Mark(NamedTuple):
    """How far the commands have come. Deciders publish in order, so whatever is not beyond it is a repeat."""

    offset: int = -1
    position: int = -1
    time: int = -1

    def covers(self, command: Command) -> bool:
        # An old id with a newer time is no repeat: the journal was made anew, and its offsets started again.
        return (command.offset, command.index) <= (self.offset, self.position) and command.time <= self.time

    def after(self, command: Command) -> "Mark":
        return Mark(command.offset, command.index, max(self.time, command.time))

    def encode(self) -> str:
        return "/".join(map(str, self))

    @classmethod
    def decode(cls, text: str) -> "Mark":
        try:
            return cls(*map(int, text.split("/")))
        except (TypeError, ValueError):
            return cls()


class KafkaFeed:
    def __init__(self, connection: Connection, cluster: str, group: str, *, shortcuts: Shortcuts | None = None) -> None:
        self._shortcuts = shortcuts or Shortcuts()
        self._connection = connection
        self._cluster = cluster
        self._group = f"{connection.prefix}{group}.{cluster}"
        self._fetched: deque[Record] = deque()
        # The offset after the last record that came under this assignment.
        self._received: int | None = None
        self._polling: asyncio.Task[None] | None = None
        self._has_news = asyncio.Event()
        self._mark = Mark()
        self._next_offset = 0
        # For each command that is not done, where to resume so that it is the first to come again.
        self._undone: OrderedDict[str, tuple[int, Mark]] = OrderedDict()
        self._committed = (0, Mark())
        self._outage = Outage(connection)
        self._assignments = 0
        self._resumed_assignment = 0

    @property
    def leading(self) -> bool:
        """This member is the one that gets the commands, as far as it knows."""
        return bool(self._consumer.assignment())

    @property
    def in_group(self) -> bool:
        """It is in touch with Kafka, whether it leads or stands by."""
        return is_in_group(self._consumer)

    async def __aenter__(self) -> Self:
        partitions = await ensure_topics(self._connection, audit=False)
        self._place = TopicPartition(self._connection.topic("commands"), partition_of(self._cluster, partitions))
        self._stack = contextlib.AsyncExitStack()
        self._consumer = await self._stack.enter_async_context(
            self._connection.consumer(
                group_id=self._group,
                partition_assignment_strategy=[_to_the_eldest(self._place, time.time_ns())],
                fetch_max_wait_ms=_FETCH_WAIT_MS,
                consumer_timeout_ms=FETCHER_LOOK_MS,
            )
        )
        self._consumer.subscribe([self._place.topic], listener=_Handover(self))
        self._stack.enter_context(self._shortcuts.reading(self._place, self._accept, self))
        self._committer = asyncio.create_task(self._keep_committing())
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._stack:
            tasks = [self._committer, *filter(None, [self._polling])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.commit()

    async def next(self) -> list[Command]:
        """Safe to cancel: nothing is skipped."""
        while True:
            await self._until_fetched()
            while self._fetched and self._resumed_assignment != self._assignments:
                await self._resume()
            commands = []
            while self._fetched:
                commands += self._new_in(self._fetched.popleft())
            if commands:
                return commands

    async def _until_fetched(self) -> None:
        """The poll goes on beside a shortcut that ends the wait."""
        while not self._fetched:
            if self._polling is None:
                self._polling = asyncio.create_task(self._outage.retry(self._poll, (errors.KafkaError,)))
                self._polling.add_done_callback(lambda _: self._has_news.set())
            elif self._polling.done():
                ended, self._polling = self._polling, None
                ended.result()
            else:
                self._has_news.clear()
                await self._has_news.wait()

    def _accept(self, records: Sequence[Record]) -> bool:
        if records[0].offset != self._received or len(self._fetched) >= _RECORDS_PER_POLL or not self.leading:
            return False
        self._receive(records)
        self._consumer.seek(self._place, self._received)
        return True

    def _receive(self, records: Sequence[Record]) -> None:
        self._fetched.extend(records)
        self._received = records[-1].offset + 1
        self._has_news.set()

    def pause(self, place: TopicPartition) -> None:
        pause_fetch(self._consumer, place)

    def resume(self, place: TopicPartition, offset: int) -> None:
        resume_fetch(self._consumer, place, offset)

    def done(self, command: Command) -> None:
        self._undone.pop(command.id, None)

    async def since(self, time: int) -> list[Command]:
        found = {c.id: c async for c in read_commands(self._connection, self._cluster, since=time) if not c.shadow}
        return list(found.values())

    async def commit(self) -> None:
        """A commit that fails only means that some commands come again."""
        resume = next(iter(self._undone.values()), (self._next_offset, self._mark))
        if resume == self._committed or not self.leading or self._resumed_assignment != self._assignments:
            return
        with contextlib.suppress(errors.KafkaError, TimeoutError):
            async with asyncio.timeout(_COMMIT_TIMEOUT_SECONDS):
                await self._consumer.commit({self._place: (resume[0], resume[1].encode())})
            self._committed = resume

    def revoked(self) -> None:
        self._received = None

    def assigned(self) -> None:
        self._assignments += 1

    async def _keep_committing(self) -> None:
        with watchdog.waiting() as wait:
            while True:
                await asyncio.sleep(_COMMIT_SECONDS)
                wait.update(self._obstacle())
                await self.commit()

    def _obstacle(self) -> str:
        if not self.in_group:
            return f"joining the group {self._group} on Kafka at {self._connection.broker}"
        if self._consumer.partitions_for_topic(self._place.topic) is None:
            return f"topic {self._place.topic} is missing on Kafka at {self._connection.broker}"
        return ""

    async def _poll(self) -> None:
        try:
            fetched = await self._consumer.getmany(timeout_ms=_FETCH_WAIT_MS, max_records=_RECORDS_PER_POLL)
        except errors.InvalidSessionTimeoutError:
            raise BadInput("DEADRECKON_SESSION_SECONDS", "is outside the range that the broker allows") from None
        except (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError) as error:
            raise BadInput("", f"Kafka does not let us read the commands: {describe(error)}") from None
        if records := records_from(fetched.get(self._place, [])):
            self._receive(records)

    async def _resume(self) -> None:
        """Learn how far the group had come, which may be further than we had."""
        assignment = self._assignments
        stored = await self._outage.retry(self._stored_offsets, (errors.KafkaError, TimeoutError))
        if (found := stored.get(self._place)) and found.offset >= 0:
            self._committed = (found.offset, Mark.decode(found.metadata))
            self._next_offset, mark = self._committed
            self._mark = max(self._mark, mark, key=lambda each: (each.time, each))
        self._resumed_assignment = assignment

    async def _stored_offsets(self) -> Any:
        async with self._connection.admin() as admin:
            return await admin.list_consumer_group_offsets(self._group, partitions=[self._place])

    def _new_in(self, record: Record) -> list[Command]:
        new = []
        for command in commands_in(record, self._cluster):
            if self._mark.covers(command):
                continue
            if not command.shadow:
                self._undone[command.id] = (record.offset, self._mark)
                new.append(command)
            self._mark = self._mark.after(command)
        self._next_offset = record.offset + 1
        return new


class _Handover(ConsumerRebalanceListener):
    def __init__(self, feed: KafkaFeed) -> None:
        self._feed = feed

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._feed.revoked()
        await self._feed.commit()

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._feed.assigned()
        if not assigned:
            log.info("another process applies this cluster's commands; standing by")


def _to_the_eldest(place: TopicPartition, born: int) -> type:
    """Only the cluster's own partition is assigned, and a newcomer does not take it from a member that is at work."""

    class Assignor(AbstractPartitionAssignor):
        name = "eldest"

        @classmethod
        def metadata(cls, topics: Iterable[str]) -> Any:
            return ConsumerProtocolMemberMetadata(0, list(topics), born.to_bytes(8))

        @classmethod
        def assign(cls, cluster: object, members: Mapping[str, Any]) -> dict[str, Any]:
            eldest = min(members, key=lambda member: (members[member].user_data, member))
            share = [(place.topic, [place.partition])]
            return {each: ConsumerProtocolMemberAssignment(0, share if each == eldest else [], b"") for each in members}

        @classmethod
        def on_assignment(cls, assignment: object) -> None:
            pass

    return Assignor

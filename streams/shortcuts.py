"""Handing a record that Kafka has acknowledged straight to its reader in this process, with its offset.

A reader takes only the very next record of its partition, so it sees what a fetch would bring, in the same order.
Whatever it declines is fetched as usual. While records keep coming this way, the partition's fetch is paused: that
saves the broker and us a request for each. Everything here runs on one event loop.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition

from deadreckon.streams.log import Record

# A fetch is paused after this many writes in a row, and resumed once none has come for this long.
STREAK = 3
QUIET_SECONDS = 0.75
# A pause delays other producers' records, so there is none for this long after one that did.
SHARED_SECONDS = 60

# Whether the reader has taken these consecutive records. It takes all or none, and does not wait.
Take = Callable[[Sequence[Record]], bool]


class Fetching(Protocol):
    def pause(self, place: TopicPartition) -> None: ...

    def resume(self, place: TopicPartition, offset: int) -> None:
        """The reader has everything before `offset`."""


def pause_fetch(consumer: AIOKafkaConsumer, place: TopicPartition) -> None:
    if place in consumer.assignment():
        consumer.pause(place)


def resume_fetch(consumer: AIOKafkaConsumer, place: TopicPartition, offset: int) -> None:
    """After a rebalance nothing is paused, and the position is the group's to set."""
    if place in consumer.assignment() and place in consumer.paused():
        consumer.seek(place, offset)
        consumer.resume(place)


@dataclass(slots=True, eq=False)
class _Shortcut:
    place: TopicPartition
    take: Take
    fetching: Fetching | None
    # After the last record taken, and when that was.
    offset: int = 0
    taken_at: float = -math.inf
    streak: int = 0
    shared_until: float = -math.inf
    # Set while the fetch is paused.
    timer: asyncio.TimerHandle | None = None

    def offer(self, records: Sequence[Record]) -> None:
        now = asyncio.get_running_loop().time()
        if records[-1].offset - records[0].offset != len(records) - 1 or not self.take(records):
            if self.timer:
                self.shared_until = now + SHARED_SECONDS
            self.resume()
            return
        self.streak = self.streak + 1 if now - self.taken_at < QUIET_SECONDS else 1
        self.offset, self.taken_at = records[-1].offset + 1, now
        if self.fetching and not self.timer and self.streak >= STREAK and now >= self.shared_until:
            self.fetching.pause(self.place)
            self._resume_when_quiet(None)

    def _resume_when_quiet(self, offset_before: int | None) -> None:
        if self.offset == offset_before:
            self.resume()
            return
        loop = asyncio.get_running_loop()
        self.timer = loop.call_later(self.taken_at + QUIET_SECONDS - loop.time(), self._resume_when_quiet, self.offset)

    def resume(self) -> None:
        self.streak = 0
        if self.fetching and self.timer:
            self.timer.cancel()
            self.timer = None
            self.fetching.resume(self.place, self.offset)


class Shortcuts:
    """Shared by the writers and readers of one process."""

    def __init__(self) -> None:
        self._readers: dict[tuple[str, int], list[_Shortcut]] = {}

    @contextlib.contextmanager
    def reading(self, place: TopicPartition, take: Take, fetching: Fetching | None) -> Iterator[None]:
        """For as long as the partition is the caller's. Without `fetching`, its fetch is never paused."""
        readers, reader = self._readers.setdefault(place, []), _Shortcut(place, take, fetching)
        readers.append(reader)
        try:
            yield
        finally:
            readers.remove(reader)
            reader.resume()

    def written(self, records: Sequence[Record]) -> None:
        """Some records of one partition, in order. Call it only once Kafka has acknowledged them."""
        for reader in self._readers.get((records[0].topic, records[0].partition), ()):
            reader.offer(records)

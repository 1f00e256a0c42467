"""The `Log` port in memory. A subclass is the network: it decides how long a request takes, and what goes wrong."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from deadreckon.streams.log import Gone, Message, Record

T = TypeVar("T")


class MemoryLog(ABC):
    def __init__(self, now: Callable[[], int], records_per_read: int) -> None:
        # Both by topic and partition. Retention only raises `first`, so that a whole run can be judged and saved.
        self.records: defaultdict[tuple[str, int], list[Record]] = defaultdict(list)
        self.first: defaultdict[tuple[str, int], int] = defaultdict(int)
        self._now, self._records_per_read = now, records_per_read
        self._observers: defaultdict[str | None, list[Callable[[Record], None]]] = defaultdict(list)

    @abstractmethod
    async def round_trip(self) -> None:
        """Take as long as a request that changes nothing."""

    @abstractmethod
    async def write(self, target: str, pieces: Sequence[T], land: Callable[[Sequence[T]], None]) -> None:
        """Call `land` with the pieces that reach the broker, and return once they are acknowledged.

        `target` is a topic's name, "tables" or "checkpoint".
        """

    @abstractmethod
    async def try_commit(self, land: Callable[[], bool]) -> bool:
        """Send a group's offsets without waiting out an outage. Returns what `land` does, or False if never called."""

    def observe(self, topic: str | None, observer: Callable[[Record], None]) -> None:
        """Tell `observer` of each record as it is stored. None is every topic."""
        self._observers[topic].append(observer)

    def store(self, topic: str, partition: int, message: Message) -> int:
        """Append at once, past the network."""
        records = self.records[topic, partition]
        records.append(record := Record(topic, partition, len(records), *message, time=self._now()))
        for observer in (*self._observers[topic], *self._observers[None]):
            observer(record)
        return record.offset

    def expire(self, topic: str, up_to: int | None = None, partition: int = 0) -> None:
        """Remove the records before offset `up_to`, or all, as retention would."""
        self.first[topic, partition] = len(self.records[topic, partition]) if up_to is None else up_to

    async def append(self, topic: str, partition: int, messages: Sequence[Message]) -> list[int]:
        offsets: list[int] = []
        await self.write(
            topic, messages, lambda landing: offsets.extend([self.store(topic, partition, each) for each in landing])
        )
        return offsets

    async def read(self, topic: str, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        await self.round_trip()
        if not self.first[topic, partition] <= start <= len(self.records[topic, partition]):
            raise Gone
        records = self.records[topic, partition][start : min(end, start + self._records_per_read)]
        return records, start + len(records)

    async def starts(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        await self.round_trip()
        return {topic: self.first[topic, partition] for topic in topics}

    async def ends(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        await self.round_trip()
        return {topic: len(self.records[topic, partition]) for topic in topics}

    async def offset_at(self, topic: str, partition: int, time: int) -> int | None:
        await self.round_trip()
        retained = self.records[topic, partition][self.first[topic, partition] :]
        return next((record.offset for record in retained if record.time // 1000 >= time // 1000), None)

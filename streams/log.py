"""What a worker needs from Kafka and from its tables. The simulation provides the same in memory.

Every call waits out an outage instead of failing, and may be cancelled. A retried append may write twice.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from deadreckon.schemas.events import INPUT_TOPICS
from deadreckon.schemas.stored.rows import RowKey

Headers = Sequence[tuple[str, bytes | None]]
# cluster, key, and the row; None deletes it.
RowChange = tuple[str, RowKey, bytes | None]
StoredRow = tuple[str, RowKey, bytes]


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    # By the producer's clock, in microseconds.
    time: int = 0

    @property
    def size(self) -> int:
        """Roughly what holding it costs, so that a bound in bytes also bounds a flood of empty records."""
        return len(self.value or b"") + len(self.key or b"") + sum(len(value or b"") for _, value in self.headers) + 256


class Gone(Exception):
    """The offset asked for is no longer, or not yet, in the partition."""


class Refused(Exception):
    """The broker will never take this message, so trying again is pointless."""


class Log(Protocol):
    async def append(self, topic: str, partition: int, messages: Sequence[Message]) -> list[int]:
        """Write in order, and return the offsets once all are durable. Raises Refused."""

    async def read(self, topic: str, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        """A bounded batch from the front of `start <= offset < end`, and where to go on. Raises Gone."""

    async def starts(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        """The first offset retained."""

    async def ends(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        """The offset after the last durable record."""

    async def offset_at(self, topic: str, partition: int, time: int) -> int | None:
        """Of the first retained record written at or after `time`, if any. Kafka compares whole milliseconds."""


class Group(Protocol):
    """The consumer group's offsets on one partition of the input topics."""

    async def committed(self) -> dict[str, int]:
        """The next offset to read, for the topics that have one."""

    async def commit(self, positions: Mapping[str, int]) -> bool:
        """False if the group does not confirm that the partition is ours. Does not wait out an outage."""


class Tables(Protocol):
    """One partition of the changelog-backed tables."""

    def checkpoint(self) -> bytes | None: ...

    def rows(self) -> Iterator[StoredRow]:
        """Every row as of this call, whatever is written while iterating."""

    async def write(self, rows: Sequence[RowChange]) -> None:
        """Return once the changelog has them."""

    async def write_checkpoint(self, checkpoint: bytes) -> None: ...

    def get(self, cluster: str, key: RowKey) -> bytes | None: ...

    def patch(self, rows: Sequence[RowChange]) -> None:
        """Change the local copy alone, as a standby must."""

    def check_unchanged(self) -> None:
        """Raises if anything but these methods has changed the local copy."""

    def publish(self, clusters: Sequence[str]) -> None:
        """These clusters' rows are a whole checkpoint right now. Readers get them as they are, until the next call."""


@dataclass(frozen=True)
class Layout:
    """The topics' full names, and which partition a cluster lives on."""

    topic: Callable[[str], str]
    partitions: int
    partition_of: Callable[[str], int]

    @property
    def inputs(self) -> tuple[str, ...]:
        """`control` first, so that after an outage a pause or a policy comes before the backlog it was meant for."""
        return tuple(map(self.topic, sorted(INPUT_TOPICS, key=lambda name: name != "control")))


async def bounds(log: Log, topic: str, partition: int) -> tuple[int, int]:
    return (await log.starts([topic], partition))[topic], (await log.ends([topic], partition))[topic]


async def batches(log: Log, topic: str, partition: int, start: int, end: int) -> AsyncIterator[list[Record]]:
    while start < end:
        records, start = await log.read(topic, partition, start, end)
        yield records

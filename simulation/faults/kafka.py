"""One partition of Kafka in memory, and the ports that the roles reach it through.

A write is carried by the cluster's timers, so it lands even when its sender has died meanwhile. Every port waits out
an outage, as the real ones do.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import orjson

from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import topic_of
from deadreckon.simulation.cluster.world import World
from deadreckon.streams.log import Gone, Layout, Message, Record

T = TypeVar("T")

CLUSTER = "simulated"
LAYOUT = Layout(topic=lambda name: name, partitions=1, partition_of=lambda _: 0)

_RECORDS_PER_READ = 50


@dataclass
class KafkaFaultRates:
    """Seconds for `latency` and `longest_delay`; the rest are chances, per write."""

    latency: float = 0.005
    longest_delay: float = 6.0
    slow_writes: float = 0.0
    repeated_writes: float = 0.0
    late_copies: float = 0.0


class MemoryKafka:
    """Implements streams.log.Log."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.fault_rates = KafkaFaultRates()
        # Retention only hides records, so that the whole run can be judged and saved.
        self.topics: defaultdict[str, list[Record]] = defaultdict(list)
        self.first: defaultdict[str, int] = defaultdict(int)
        self.up = asyncio.Event()
        self.up.set()
        # Told how many pieces a process is about to write. Returns how many land: fewer, if it kills the process.
        self.before_write: Callable[[int], int] = lambda pieces: pieces
        self._observers: defaultdict[str, list[Callable[[Record], None]]] = defaultdict(list)

    def observe(self, topic: str, observer: Callable[[Record], None]) -> None:
        self._observers[topic].append(observer)

    def store(self, topic: str, message: Message) -> int:
        records = self.topics[topic]
        records.append(record := Record(topic, 0, len(records), *message, time=self.world.now()))
        for observer in self._observers[topic]:
            observer(record)
        return record.offset

    async def write(self, pieces: Sequence[T], land: Callable[[Sequence[T]], None]) -> None:
        await self.up.wait()
        landing = pieces[: self.before_write(len(pieces))]
        acknowledged = asyncio.Event()

        def arrive() -> None:
            land(landing)
            self.world.later(self.delay(), acknowledged.set)

        self.world.later(self.delay(), arrive)
        await acknowledged.wait()

    def delay(self) -> float:
        slow = self.world.chance(self.fault_rates.slow_writes)
        return self.world.random.random() * (self.fault_rates.longest_delay if slow else self.fault_rates.latency)

    async def append(self, topic: str, partition: int, messages: Sequence[Message]) -> list[int]:
        offsets: list[int] = []

        def land(landing: Sequence[Message]) -> None:
            offsets[:] = [self.store(topic, message) for message in landing]

        await self.write(messages, land)
        if self.world.chance(self.fault_rates.repeated_writes):
            self.world.tally["repeated writes"] += 1
            await self.write(messages, land)
        return offsets

    async def read(self, topic: str, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        await self.round_trip()
        if not self.first[topic] <= start <= len(self.topics[topic]):
            raise Gone
        records = self.topics[topic][start : min(end, start + _RECORDS_PER_READ)]
        return records, start + len(records)

    async def starts(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        await self.round_trip()
        return {topic: self.first[topic] for topic in topics}

    async def ends(self, topics: Sequence[str], partition: int) -> dict[str, int]:
        await self.round_trip()
        return {topic: len(self.topics[topic]) for topic in topics}

    async def round_trip(self) -> None:
        await asyncio.sleep(self.fault_rates.latency)
        await self.up.wait()


class MemorySink:
    """Implements streams.ports.EventSink."""

    def __init__(self, kafka: MemoryKafka) -> None:
        self._kafka = kafka

    async def send(self, events: Sequence[Json]) -> None:
        by_topic: dict[str, list[Json]] = {}
        for event in events:
            by_topic.setdefault(topic_of(event), []).append(event)
        world = self._kafka.world
        for topic, batch in by_topic.items():
            message = Message(CLUSTER.encode(), orjson.dumps(batch))
            await self._kafka.append(topic, 0, [message])
            if world.chance(self._kafka.fault_rates.late_copies):
                # A copy that was given up for lost, and arrives after later records.
                world.later(
                    world.random.uniform(0, self._kafka.fault_rates.longest_delay), self._kafka.store, topic, message
                )


class MemoryFeed:
    """Implements streams.ports.CommandFeed. It drops no repeats, so that every handler meets old commands late."""

    def __init__(self, kafka: MemoryKafka, committed: dict[str, int], group: str) -> None:
        self._kafka = kafka
        self._committed, self._group = committed, group
        self._position = committed.get(group, 0)
        self._undone: dict[int, Command] = {}
        self._arrived = asyncio.Event()
        kafka.observe("commands", lambda _: self._arrived.set())

    async def next(self) -> list[Command]:
        while self._position == len(self._kafka.topics["commands"]):
            self._arrived.clear()
            await self._arrived.wait()
        await asyncio.sleep(self._kafka.delay())
        await self._kafka.up.wait()
        # Committing only now leaves the last batch to come again after a crash, as a periodic commit would.
        self._committed[self._group] = next(iter(self._undone), self._position)
        fetched = {record.offset: command_in(record) for record in self._kafka.topics["commands"][self._position :]}
        self._position += len(fetched)
        self._undone |= fetched
        return list(fetched.values())

    def done(self, command: Command) -> None:
        del self._undone[next(offset for offset, undone in self._undone.items() if undone is command)]

    async def since(self, time: int) -> list[Command]:
        await self._kafka.round_trip()
        return [command for command in map(command_in, self._kafka.topics["commands"]) if command.time >= time]


class MemoryGroup:
    """Implements streams.log.Group, for one member."""

    def __init__(self, kafka: MemoryKafka, committed: dict[str, int], owns: Callable[[], bool]) -> None:
        self._kafka, self._committed, self._owns = kafka, committed, owns

    async def committed(self) -> dict[str, int]:
        await self._kafka.round_trip()
        return dict(self._committed)

    async def commit(self, positions: Mapping[str, int]) -> bool:
        confirmed = self._kafka.up.is_set() and self._owns()
        if confirmed and self._kafka.before_write(1):
            self._committed.update(positions)
        await asyncio.sleep(self._kafka.fault_rates.latency)
        return confirmed


def command_in(record: Record) -> Command:
    return Command.from_json(orjson.loads(record.value or b""))

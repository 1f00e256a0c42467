"""One partition of the in-memory Kafka behind a network with random faults, and the roles' sink and feed on it.

A write is carried by the cluster's timers, so it lands even when its sender has died meanwhile. Every port waits out
an outage, as the real ones do.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import orjson

from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import topic_of
from deadreckon.simulation.cluster.world import World, fire
from deadreckon.simulation.kafka.log import MemoryLog
from deadreckon.streams.log import Layout, Message, Record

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


class MemoryKafka(MemoryLog):
    def __init__(self, world: World) -> None:
        super().__init__(world.now, _RECORDS_PER_READ)
        self.world = world
        self.fault_rates = KafkaFaultRates()
        self.up = asyncio.Event()
        self.up.set()
        # Told how many pieces a process is about to write. Returns how many land: fewer, if it kills the process.
        self.before_write: Callable[[int], int] = lambda pieces: pieces

    async def write(self, target: str, pieces: Sequence[T], land: Callable[[Sequence[T]], None]) -> None:
        if not self.up.is_set():
            await self.up.wait()
        landing = pieces[: self.before_write(len(pieces))]
        acknowledged = self.world.signal()

        def arrive() -> None:
            land(landing)
            self.world.later(self.delay(), fire, acknowledged)

        self.world.later(self.delay(), arrive)
        await acknowledged

    def delay(self) -> float:
        world, rates = self.world, self.fault_rates
        is_slow = rates.slow_writes and world.chance(rates.slow_writes)
        return world.random.random() * (rates.longest_delay if is_slow else rates.latency)

    async def append(self, topic: str, partition: int, messages: Sequence[Message]) -> list[int]:
        offsets = await super().append(topic, partition, messages)
        if self.world.chance(self.fault_rates.repeated_writes):
            self.world.tally["repeated writes"] += 1
            offsets = await super().append(topic, partition, messages)
        return offsets

    async def try_commit(self, land: Callable[[], bool]) -> bool:
        confirmed = self.up.is_set() and self.before_write(1) > 0 and land()
        await asyncio.sleep(self.fault_rates.latency)
        return confirmed

    async def round_trip(self) -> None:
        await asyncio.sleep(self.fault_rates.latency)
        await self.up.wait()


class MemorySink:
    """Implements streams.ports.EventSink."""

    def __init__(self, kafka: MemoryKafka, on_written: Callable[[Record], None] = lambda _: None) -> None:
        """`on_written` is told of each record once it is acknowledged."""
        self._kafka, self._on_written = kafka, on_written

    async def send(self, events: Sequence[Json]) -> None:
        by_topic: dict[str, list[Json]] = {}
        for event in events:
            by_topic.setdefault(topic_of(event), []).append(event)
        world = self._kafka.world
        for topic, batch in by_topic.items():
            message = Message(CLUSTER.encode(), orjson.dumps(batch))
            (offset,) = await self._kafka.append(topic, 0, [message])
            self._on_written(Record(topic, 0, offset, *message))
            if world.chance(self._kafka.fault_rates.late_copies):
                # A copy that was given up for lost, and arrives after later records.
                delay = world.random.uniform(0, self._kafka.fault_rates.longest_delay)
                world.later(delay, self._kafka.store, topic, 0, message)


class MemoryFeed:
    """Implements streams.ports.CommandFeed. It drops no repeats, so that every handler meets old commands late."""

    def __init__(self, kafka: MemoryKafka, committed: dict[str, int], group: str) -> None:
        self._kafka = kafka
        self._committed, self._group = committed, group
        self._position = committed.get(group, 0)
        self._commands = kafka.records["commands", 0]
        self._undone: dict[int, Command] = {}
        self._arrived = asyncio.Event()
        kafka.observe("commands", lambda _: self._arrived.set())

    async def next(self) -> list[Command]:
        while self._position == len(self._commands):
            self._arrived.clear()
            await self._arrived.wait()
        await asyncio.sleep(self._kafka.delay())
        await self._kafka.up.wait()
        # Committing only now leaves the last batch to come again after a crash, as a periodic commit would.
        self._committed[self._group] = next(iter(self._undone), self._position)
        fetched = {record.offset: decode_command(record) for record in self._commands[self._position :]}
        self._position += len(fetched)
        live = {offset: command for offset, command in fetched.items() if not command.shadow}
        self._undone |= live
        return list(live.values())

    def done(self, command: Command) -> None:
        del self._undone[next(offset for offset, undone in self._undone.items() if undone is command)]

    async def since(self, time: int) -> list[Command]:
        await self._kafka.round_trip()
        commands = map(decode_command, self._commands)
        return [command for command in commands if command.time >= time and not command.shadow]


# Many checkers look at each record as it is stored. They share one decoded copy, and must not change it.
@lru_cache(maxsize=1)
def entry_in(record: Record) -> Json:
    entry: Json = orjson.loads(record.value or b"")
    return entry


@lru_cache(maxsize=1)
def command_in(record: Record) -> Command:
    return decode_command(record)


def decode_command(record: Record) -> Command:
    return Command.from_json(orjson.loads(record.value or b""))

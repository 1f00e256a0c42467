"""Looking at a worker every second: what it waits for, and whether its Faust app must be replaced.

Faust and aiokafka keep some failures to themselves. A refused group, a vanished topic or a recovery that cannot end
would each leave the worker idle, without a word.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import NoReturn

from aiokafka import AIOKafkaConsumer, TopicPartition

from deadreckon.agents.runtime.faust_internals import Consumer
from deadreckon.agents.runtime.worker_app import WorkerApp
from deadreckon.streams import watchdog
from deadreckon.streams.aiokafka_private import raise_group_error
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Gone, Layout, Log, batches
from deadreckon.streams.topics import TOPICS

_LOOK_SECONDS = 1
# A client's metadata lacks a topic for a moment after it subscribes, or reconnects.
_LOOKS_WITHOUT_TOPIC = 3
_LOOKS_IN_VAIN = 30


class Wedged(Exception):
    """The app will not go on by itself, for the reason given."""


class WorkerSupervisor:
    """It outlives the apps, so that a worker which starts again and again is stalled all the same."""

    def __init__(self) -> None:
        self.app: WorkerApp | None = None
        # Why the last app ended, until one is ready again.
        self.failure = ""
        self._restored = 0
        self._lost_topics: list[str] = []
        self._uncommitted: set[TopicPartition] = set()

    @property
    def ready(self) -> bool:
        return self.app is not None and self.app.assignment.ready and not self._lost_topics

    async def report_waits(self) -> NoReturn:
        with watchdog.waiting() as unready, watchdog.waiting() as oldest_input:
            inputs: dict[TopicPartition, watchdog.Wait] = {}
            while True:
                if self.ready:
                    self.failure = ""
                if self._is_restoring() or self.ready:
                    unready.progress()
                unready.what = self._unready_reason()
                # Each place is timed apart, since one that flows must not hide one that is stuck.
                before, inputs = inputs, {}
                for place, what, position in self._waiting_input():
                    inputs[place] = before.get(place) or watchdog.Wait(what)
                    inputs[place].update(what, position)
                oldest = min(inputs.values(), key=lambda wait: wait.since, default=watchdog.Wait(""))
                oldest_input.what, oldest_input.since = oldest.what, oldest.since
                await asyncio.sleep(_LOOK_SECONDS)

    def _unready_reason(self) -> str:
        if self.ready:
            return ""
        doing = self.app.assignment.unready_reason if self.app else "the worker is starting"
        return "; ".join(filter(None, (self.failure, doing)))

    def _is_restoring(self) -> bool:
        """A restore has got on since the last look, and is not just another attempt at one that failed."""
        if self.app is None:
            return False
        before, self._restored = self._restored, self.app.assignment.restored
        return self._restored > before and not (self.failure or self.app.assignment.failures)

    def _waiting_input(self) -> Iterator[tuple[TopicPartition, str, int]]:
        for partition, inputs in self.app.assignment.inputs() if self.app else ():
            for topic, position in inputs.positions.items():
                place, where = TopicPartition(topic, partition), f"{topic} partition {partition}"
                if count := inputs.lag_of(topic):
                    yield place, f"input waits in {where}, at offsets {position} to {position + count - 1}", position
                elif place in self._uncommitted:
                    yield place, f"a producer's open transaction holds up {where} at offset {position}", position

    async def until_wedged(self, app: WorkerApp, layout: Layout, log: KafkaLog) -> NoReturn:
        """Raises Wedged, or the error with which Kafka refuses the consumer."""
        consumed = [*layout.inputs, layout.topic("journal"), *sorted(app.tables.changelog_topics)]
        without_topic, in_vain = _Streak(), _Streak()
        self._lost_topics, self._uncommitted = [], set()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            assert isinstance(app.consumer, Consumer)
            if app.consumer.refusal:
                raise app.consumer.refusal
            if app.consumer.is_connected:
                looking = _inspect(app.consumer.client, consumed, layout.partitions)
                lost, self._uncommitted = await app.consumer.in_thread(looking)
                self._lost_topics = lost or await log.missing_topics([*map(layout.topic, TOPICS)])
            if without_topic.count(bool(self._lost_topics)) >= _LOOKS_WITHOUT_TOPIC:
                raise Wedged(f"topic {self._lost_topics[0]} is gone, has changed, or is hidden from us")
            idle = in_vain.count(not app.assignment.running, app.assignment.restored)
            if idle > 1:
                await _skip_empty_ends(app, log)
            if idle >= _LOOKS_IN_VAIN:
                raise Wedged(f"for {idle * _LOOK_SECONDS} s {app.assignment.unready_reason}")


class _Streak:
    def __init__(self) -> None:
        self._length, self._mark = 0, 0

    def count(self, holds: bool, mark: int = 0) -> int:
        """How many looks in a row it has held, with the same mark."""
        self._length, self._mark = (self._length + 1 if holds and mark == self._mark else 0), mark
        return self._length


async def _inspect(client: AIOKafkaConsumer, topics: list[str], count: int) -> tuple[list[str], set[TopicPartition]]:
    """On the consumer's thread: the topics that are not as we made them, and the places with an open transaction."""
    raise_group_error(client)
    lost = [topic for topic in topics if len(client.partitions_for_topic(topic) or ()) != count]
    ends = {place: (client.last_stable_offset(place), client.highwater(place)) for place in client.assignment()}
    return (lost if client.subscription() else []), {place for place, (stable, end) in ends.items() if stable != end}


async def _skip_empty_ends(app: WorkerApp, log: Log) -> None:
    """Faust restores a table until it has the record at the changelog's last offset, which may be no record at all."""
    with contextlib.suppress(TimeoutError, Gone):
        async with asyncio.timeout(5 * _LOOK_SECONDS):
            for place, (start, end) in app.unrestored().items():
                async for records in batches(log, place.topic, place.partition, start, end):
                    if records:
                        return
                app.count_as_restored(place, start, end)

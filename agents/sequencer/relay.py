"""Reading one partition of somebody else's topic, whose partition count need not be ours.

Every record is checked and forwarded to its cluster's partition of our `control` topic. Cancelling `run` is harmless.
"""

import asyncio
import contextlib
import logging

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.sequencer.forwarding import Forwarder, refuse
from deadreckon.agents.sequencer.inputs import Inputs, Round
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.keys import ObjectsByKey
from deadreckon.streams.log import Gone, Group, Record, batches, bounds
from deadreckon.streams.records import is_tombstone, read_record, to_journal

logger = logging.getLogger(__name__)


class Relay:
    def __init__(self, context: WorkerContext, group: Group, forwarder: Forwarder, topic: str, partition: int) -> None:
        self._context, self._forwarder, self._topic, self._partition = context, forwarder, topic, partition
        self.inputs = Inputs(context, group, [topic], partition)
        self.inputs.held_back = forwarder.held_back
        self._objects = ObjectsByKey()
        self._has_read_back = False

    async def offer(self, record: Record) -> None:
        await self.inputs.offer(record)

    async def run(self) -> None:
        place = self._topic, self._partition
        self._forwarder.backlogs.add(place)
        try:
            await self._run()
        finally:
            self._forwarder.backlogs.discard(place)

    async def _run(self) -> None:
        inputs = self.inputs
        first = await inputs.open({})
        if inputs.uncommitted_topics:
            # Usually a new input, and then no cluster has been fed from it and none is reset.
            reason = f"our offset in {self._topic} partition {self._partition} was lost, or the topic is new"
            await self._forwarder.announce_loss(self._topic, self._partition, reason)
        await self._relay(first)
        await inputs.confirm()
        inputs.flowing = True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(inputs.audit())
                while True:
                    inputs.has_news.clear()
                    taken = await inputs.take()
                    await (self._relay(taken) if taken.positions else inputs.has_news.wait())
        finally:
            inputs.close()

    async def _relay(self, taken: Round) -> None:
        for reason in taken.losses.values():
            logger.error("input is lost: %s", reason)
            await self._forwarder.announce_loss(self._topic, self._partition, reason)
        letters, reader = [], self._context.reader
        for record in taken.records:
            if reader.keys.is_ignored and is_tombstone(record.value, record.headers):
                if (deletion := await self._deletion(record)) is None:
                    continue
                record = deletion
            keyed = reader.keys.keyed(record, is_extra=True)
            results = reader.read(keyed)
            if reader.keys.is_ignored:
                self._objects.add(record.key, results)
            if letter := DeadLetter.of(keyed, results):
                letters.append(letter)
            if clusters := {each.cluster for each in map(to_journal, results) if each}:
                targets = sorted({*map(self._context.layout.partition_of, clusters)})
                await self._forwarder.submit(keyed, targets, scattered=reader.keys.is_ignored or not record.key)
            await asyncio.sleep(0)
        await refuse(self._context, letters)
        self.inputs.advance(taken)
        if not self.inputs.lagging:
            self._forwarder.backlogs.discard((self._topic, self._partition))

    async def _deletion(self, tombstone: Record) -> Record | None:
        if not (self._objects.knows(tombstone.key) or self._has_read_back):
            await self._read_back(tombstone.offset)
        if not self._objects.knows(tombstone.key):
            self._context.reader.warn_of_tombstone(tombstone)
        return self._objects.deletion(tombstone)

    async def _read_back(self, end: int) -> None:
        """Learn what the keys stood for before we had the partition."""
        log, earlier = self._context.log, ObjectsByKey()
        keys = self._context.reader.keys
        start, _ = await bounds(log, self._topic, self._partition)
        with contextlib.suppress(Gone):
            async for batch in batches(log, self._topic, self._partition, start, end):
                for record in batch:
                    if is_tombstone(record.value, record.headers):
                        earlier.deletion(record)
                    else:
                        earlier.add(record.key, read_record(keys.cluster.encode(), record.value, record.headers))
                    await asyncio.sleep(0)
            self._objects = earlier
        self._has_read_back = True

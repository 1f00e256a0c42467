"""Reading one partition of somebody else's topic, whose partition count need not be ours.

Every record is checked and forwarded to its cluster's partition of our `control` topic. Cancelling `run` is harmless.
"""

import asyncio
import logging

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.sequencer.forwarding import Forwarder, refuse
from deadreckon.agents.sequencer.inputs import Inputs, Round
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.log import Group, Record
from deadreckon.streams.records import read_record, to_journal

logger = logging.getLogger(__name__)


class Relay:
    def __init__(self, context: WorkerContext, group: Group, forwarder: Forwarder, topic: str, partition: int) -> None:
        self._context, self._forwarder, self._topic, self._partition = context, forwarder, topic, partition
        self.inputs = Inputs(context, group, [topic], partition)
        self.inputs.held_back = forwarder.held_back

    async def offer(self, record: Record) -> None:
        await self.inputs.offer(record)

    async def run(self) -> None:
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
        letters = []
        for record in taken.records:
            results = read_record(record.key, record.value, record.headers)
            if letter := DeadLetter.of(record, results):
                letters.append(letter)
            if clusters := {each.cluster for each in map(to_journal, results) if each}:
                await self._forwarder.submit(record, sorted({*map(self._context.layout.partition_of, clusters)}))
            await asyncio.sleep(0)
        await refuse(self._context, letters)
        self.inputs.advance(taken)

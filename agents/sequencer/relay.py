"""Reading one partition of somebody else's topic, whose partition count need not be ours.

Every record is checked, trimmed and forwarded to its cluster's partition of our `control` topic. Cancelling `run` is
harmless. At a record whose key is its own object the relay holds, so that a restart with --ignore-keys still finds it.
"""

import asyncio
import contextlib
import logging
from collections.abc import Sequence

from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.sequencer.forwarding import Forwarder, refuse
from deadreckon.agents.sequencer.inputs import Inputs, Round
from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams import watchdog
from deadreckon.streams.dead_letters import DeadLetter
from deadreckon.streams.keys import KeyEvidence, ObjectsByKey, Results, evidence_in
from deadreckon.streams.log import Gone, Group, Record, batches, bounds
from deadreckon.streams.records import is_tombstone, read_record, to_journal
from deadreckon.streams.trimming import trimmed_record

logger = logging.getLogger(__name__)

# How long the first key that may be an object's name waits for the topic's other partitions to settle that.
_EVIDENCE_SECONDS = 3


class Relay:
    def __init__(self, context: WorkerContext, group: Group, forwarder: Forwarder, topic: str, partition: int) -> None:
        self._context, self._forwarder, self._topic, self._partition = context, forwarder, topic, partition
        self.inputs = Inputs(context, group, [topic], partition)
        self.inputs.held_back = forwarder.held_back
        self._objects = ObjectsByKey()
        self._has_read_back = self._has_sought_evidence = False
        self._held_at: Record | None = None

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
                while self._held_at is None:
                    inputs.has_news.clear()
                    taken = await inputs.take()
                    await (self._relay(taken) if taken.positions else inputs.has_news.wait())
                await self._hold(self._held_at)
        finally:
            inputs.close()

    async def _hold(self, record: Record) -> None:
        """Until cancelled. The audit goes on, and commits up to that record."""
        self.inputs.close()
        self._forwarder.backlogs.discard((self._topic, self._partition))
        reason = (
            f"{self._topic} partition {self._partition} is held at offset {record.offset}: the key "
            f"{quoted((record.key or b'').decode())} is the record's own object, not a cluster. "
            "Restart every worker with --ignore-keys (docs/reference/existing-topics.md#if-you-forgot-the-flag)"
        )
        logger.error("%s", reason)
        with watchdog.waiting(reason):
            await asyncio.Event().wait()

    async def _relay(self, taken: Round) -> None:
        for reason in taken.losses.values():
            logger.error("input is lost: %s", reason)
            await self._forwarder.announce_loss(self._topic, self._partition, reason)
        letters, reader = [], self._context.reader
        for index, record in enumerate(taken.records):
            if reader.keys.is_ignored and is_tombstone(record.value, record.headers):
                if (deletion := await self._deletion(record)) is None:
                    continue
                record = deletion
            keyed = reader.keys.keyed(record, is_extra=True)
            results = reader.results_of(keyed)
            if reader.keys.is_ignored:
                self._objects.add(record.key, results)
            elif await self._is_keyed_by_object(taken.records, index, results):
                self._held_at, taken.positions[self._topic] = record, record.offset
                break
            reader.survey(keyed, results)
            if clusters := {each.cluster for each in map(to_journal, results) if each}:
                targets = sorted({*map(self._context.layout.partition_of, clusters)})
                try:
                    copy = trimmed_record(keyed, results)
                except BadInput as error:
                    results = [BadInput("", f"could not be forwarded: {error}")]
                else:
                    await self._forwarder.submit(copy, targets, scattered=reader.keys.is_ignored or not record.key)
            if letter := DeadLetter.of(keyed, results):
                letters.append(letter)
            await asyncio.sleep(0)
        await refuse(self._context, letters)
        self.inputs.advance(taken)
        if not self.inputs.lagging:
            self._forwarder.backlogs.discard((self._topic, self._partition))

    async def _is_keyed_by_object(self, records: Sequence[Record], index: int, results: Results) -> bool:
        """Of the record at `index`. A mere name counts only on a topic where another key leaves no doubt."""
        evidence, topics = evidence_in(records[index].key, results), self._context.reader.keyed_by_object
        if evidence is KeyEvidence.CERTAIN:
            topics.add(self._topic)
        elif evidence is KeyEvidence.POSSIBLE and not self._has_sought_evidence:
            self._has_sought_evidence = True
            await self._seek_evidence(records[index + 1 :])
        return evidence is not KeyEvidence.NONE and self._topic in topics

    async def _seek_evidence(self, later: Sequence[Record]) -> None:
        """A watcher lists its nodes first, and their keys are mere names."""
        topics = self._context.reader.keyed_by_object
        for record in later:
            if evidence_in(record.key, read_record(record.key, record.value, record.headers)) is KeyEvidence.CERTAIN:
                topics.add(self._topic)
                break
            await asyncio.sleep(0)
        if self._topic not in topics:
            await asyncio.sleep(_EVIDENCE_SECONDS)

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

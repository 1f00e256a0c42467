"""Everything that a worker does for one partition that it owns.

`run` is one loop that takes input, appends it, and decides it, with two helpers beside it: the audit of the inputs,
and at most one checkpoint being written. `stop` ends it after a last checkpoint, and it may then be run again with
its models intact. If `run` raises or is cancelled, throw the runner away: a new one recovers from the tables.
"""

import asyncio
import contextlib
from collections import deque

from deadreckon.agents.decider.decider import Decider, PendingCheckpoint
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.inputs import Inputs
from deadreckon.agents.sequencer.sequencer import Sequencer
from deadreckon.schemas.base import SECOND
from deadreckon.streams.log import Group, Record

# A shorter sleep would come back before the clock has moved.
_SHORTEST_SLEEP = 0.001


class PartitionLost(Exception):
    """A checkpoint was taken and can no longer be written, so the models must not be used again."""


class PartitionRunner:
    def __init__(self, context: PartitionContext, group: Group, forwarder: Forwarder) -> None:
        self.context = context
        self.inputs = Inputs(context, group, context.layout.inputs, context.partition)
        self.inputs.held_back = forwarder.held_back
        # None until every cluster is restored and has caught up.
        self.decider: Decider | None = None
        self._forwarder = forwarder
        self._entries: deque[Record] = deque()
        self._entry_bytes = 0
        # Set while entries that were offered wait to be decided.
        self._journal_end = 0
        self._stopping = False
        self._writing_tables = False

    @property
    def ready(self) -> bool:
        """Restored, caught up, and in touch with Kafka."""
        return self.inputs.flowing and not self.inputs.absent

    def offer_entry(self, record: Record) -> None:
        """A record of the journal. Nearly always our own, and decided already; otherwise another sequencer's."""
        if self.decider is None or record.offset < self.decider.fold.position:
            return
        self._journal_end = max(self._journal_end, record.offset + 1)
        if self._entry_bytes < self.context.tuning.queue_bytes:
            self._entries.append(record)
            self._entry_bytes += record.size
        self.inputs.has_news.set()

    def stop(self) -> None:
        self._stopping = True
        self.inputs.has_news.set()

    async def run(self) -> None:
        try:
            self.decider = decider = self.decider or await Decider.restore(self.context)
            await decider.catch_up()
            sequencer = Sequencer(decider, self.inputs, self._forwarder)
            await sequencer.start()
            self.inputs.flowing = True
            async with asyncio.TaskGroup() as tasks:
                audit = tasks.create_task(self.inputs.audit())
                saving: asyncio.Task[None] | None = None
                while not self._stopping:
                    if (saving is None or saving.done()) and not self.inputs.absent and decider.checkpoint_due():
                        self._writing_tables = True
                        saving = tasks.create_task(self._save(decider, decider.freeze()))
                    await self._turn(decider, sequencer)
                audit.cancel()
                if saving and not self._writing_tables:
                    saving.cancel()
            if await self.inputs.commit() and decider.unsaved:
                await decider.save(decider.freeze())
        finally:
            self._stopping = False
            self.inputs.close()

    async def _turn(self, decider: Decider, sequencer: Sequencer) -> None:
        self.inputs.has_news.clear()
        if self._journal_end:
            entries, end = self._entries, self._journal_end
            self._entries, self._entry_bytes, self._journal_end = deque(), 0, 0
            await decider.decide(entries)
            await decider.catch_up(end)
        # Just back from an absence, the partition may be somebody else's; the audit finds out and wakes us.
        if self.inputs.absent:
            await self.inputs.has_news.wait()
            return
        taken = await self.inputs.take()
        wait = 0 if taken.positions else sequencer.seconds_to_deadline()
        if wait == 0:
            await sequencer.sequence(taken)
            await asyncio.sleep(0)
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if wait is None else max(wait, _SHORTEST_SLEEP)):
                await self.inputs.has_news.wait()

    async def _save(self, decider: Decider, frozen: PendingCheckpoint) -> None:
        # A worker that has lost the partition and does not know it yet would spoil the new owner's changelog.
        while not await self.inputs.commit():
            if self._stopping:
                raise PartitionLost(f"partition {self.context.partition} is no longer ours")
            await asyncio.sleep(self.context.tuning.audit_every / SECOND)
        await decider.save(frozen)
        self._writing_tables = False
        if not self._stopping:
            await decider.snapshot_if_due()

"""The decider's loop for one partition: it decides entries that other workers appended, and takes checkpoints.

Our own entries do not wait for their way back through Kafka. The sequencer hands them to the `Decider` itself, while it
holds `turn`. Both loops hold `turn` whenever they change a model, so a checkpoint never falls between an entry and its
commands.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from deadreckon.agents.decider.decider import Decider, PendingCheckpoint
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.schemas.base import SECOND
from deadreckon.streams.log import Record


class PartitionLost(Exception):
    """A checkpoint was taken and can no longer be written, so the models must not be used again."""


class Ownership(Protocol):
    @property
    def absent(self) -> bool:
        """We have been out of touch with Kafka, so the partition may be another worker's by now."""

    async def commit(self) -> bool:
        """Whether the group confirms that the partition is ours."""


class DeciderAgent:
    def __init__(self, context: PartitionContext, ownership: Ownership, on_stepped: Callable[[], None]) -> None:
        """`on_stepped` is called after this loop has stepped a model, whose deadline may have moved."""
        self._context, self._ownership, self._on_stepped = context, ownership, on_stepped
        # None until every cluster is restored and has caught up.
        self.decider: Decider | None = None
        self.turn = asyncio.Lock()
        self._has_work = asyncio.Event()
        self._entries: deque[Record] = deque()
        self._entry_bytes = 0
        # Set while entries that were offered wait to be decided.
        self._journal_end = 0
        self._accepted_end = 0
        self._stopping = self._writing_tables = False

    def offer(self, record: Record) -> None:
        """A record of the journal. Nearly always our own, and decided already; otherwise another sequencer's."""
        if self.decider is None or record.offset < self.decider.fold.position:
            return
        self._journal_end = max(self._journal_end, record.offset + 1)
        if self._entry_bytes < self._context.tuning.queue_bytes:
            self._entries.append(record)
            self._entry_bytes += record.size
        self._has_work.set()

    def accept(self, records: Sequence[Record]) -> bool:
        """Whether these entries, which our sequencer has just appended and will hand over, need not be fetched."""
        # A long append is acknowledged in parts, before any of it is decided.
        if self.decider is None or records[0].offset != max(self.decider.fold.position, self._accepted_end):
            return False
        self._accepted_end = records[-1].offset + 1
        return True

    def checkpoint_if_due(self) -> None:
        if self.decider and self.decider.checkpoint_due():
            self._has_work.set()

    async def start(self) -> Decider:
        """Restore the models, unless an earlier run has left them, and catch up with the journal."""
        self.decider = self.decider or await Decider.restore(self._context)
        await self.decider.catch_up()
        return self.decider

    def stop(self) -> None:
        self._stopping = True
        self._has_work.set()

    async def run(self, decider: Decider) -> None:
        """Until `stop`. A checkpoint is written beside this loop and the sequencer's, one at a time."""
        context = self._context
        async with asyncio.TaskGroup() as tasks:
            saving: asyncio.Task[None] | None = None
            while not self._stopping:
                self._has_work.clear()
                context.tables.check_unchanged()
                async with self.turn:
                    await self._decide_offered(decider)
                    may_save = (saving is None or saving.done()) and not self._ownership.absent
                    if may_save and decider.checkpoint_due():
                        self._writing_tables = True
                        saving = tasks.create_task(self._save(decider, decider.freeze()))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(context.tuning.audit_every / SECOND):
                        await self._has_work.wait()
            if saving and not self._writing_tables:
                saving.cancel()
        self._stopping = False

    async def save_last(self, decider: Decider) -> None:
        """After both loops have ended."""
        if await self._ownership.commit() and decider.unsaved:
            await decider.save(decider.freeze())

    async def _decide_offered(self, decider: Decider) -> None:
        entries, end = self._entries, self._journal_end
        self._entries, self._entry_bytes, self._journal_end = deque(), 0, 0
        if end > decider.fold.position:
            await decider.decide(entries)
            await decider.catch_up(end)
            self._on_stepped()

    async def _save(self, decider: Decider, frozen: PendingCheckpoint) -> None:
        # A worker that has lost the partition and does not know it yet would spoil the new owner's changelog.
        while not await self._ownership.commit():
            if self._stopping:
                raise PartitionLost(f"partition {self._context.partition} is no longer ours")
            await asyncio.sleep(self._context.tuning.audit_every / SECOND)
        await decider.save(frozen)
        self._writing_tables = False
        if not self._stopping:
            await decider.snapshot_if_due()

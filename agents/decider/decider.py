"""The decider of one partition: it folds the journal, publishes the commands, and checkpoints.

Calls never overlap, except that one `save` may run beside the others. Every call that steps a model returns only after
its commands are acknowledged, so whatever `freeze` covers is already published. After an exception or a cancellation
the decider must be thrown away.
"""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import orjson

from deadreckon.agents.decider.fold import Cluster, Fold
from deadreckon.agents.decider.recovery import recover
from deadreckon.agents.decider.saving import RowWriter, write_snapshot
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.core.kernel.rows import thawed
from deadreckon.schemas.base import SECOND, compact
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.checkpoint import EMPTY, Checkpoint, ClusterCheckpoint
from deadreckon.streams.digests import RowDigests
from deadreckon.streams.log import Gone, Message, Record, Refused, RowChange, bounds
from deadreckon.streams.snapshots import Snapshot

logger = logging.getLogger(__name__)

_STRUCTURED = (("content-type", b"application/cloudevents+json"),)
_PROGRESS_EVERY = 5 * SECOND
_SLOW_STEP = 2 * SECOND
# A cluster that stays silent for longer has no watcher, and a new watcher lists it anyway.
_GAP_REMEMBERED = 24 * 3600 * SECOND
# The next checkpoint waits this many times as long as the last one took.
_CHECKPOINT_REST = 10


@dataclass(frozen=True)
class PendingCheckpoint:
    """A checkpoint that is taken but not written. Its clusters still lack their digests."""

    time: int
    checkpoint: Checkpoint
    changes: dict[str, tuple[RowDigests, Iterator[RowChange]]]


class Decider:
    def __init__(self, context: PartitionContext, fold: Fold, snapshot: Snapshot | None) -> None:
        self.context = context
        self.fold = fold
        self._writer = RowWriter(context)
        self._snapshot = snapshot
        self._saved = Checkpoint.decode(context.tables.checkpoint())
        self._next_checkpoint = 0

    @classmethod
    async def restore(cls, context: PartitionContext) -> "Decider":
        """Restore or rebuild every cluster, and catch up with the journal."""
        decider = cls(context, *await recover(context))
        decider._publish({name: cluster.saved for name, cluster in decider.fold.clusters.items()})
        await decider.catch_up()
        return decider

    async def catch_up(self, end: int | None = None) -> None:
        """Read the journal ourselves, up to `end` or to its end."""
        context, fold = self.context, self.fold
        if end is None:
            end = (await context.log.ends([context.journal], context.partition))[context.journal]
        reported = context.now()
        while fold.position < end:
            try:
                records, following = await context.log.read(context.journal, context.partition, fold.position, end)
            except Gone:
                start, end = await bounds(context.log, context.journal, context.partition)
                if not start <= fold.position <= end:
                    reason = f"offset {fold.position} is not in the journal, which holds {start} to {end}"
                    fold.lose_everything(reason, start if fold.position < start else end)
                continue
            await self._apply(records)
            fold.position = following
            context.counters.caught_up += len(records)
            if context.now() - reported > _PROGRESS_EVERY:
                reported = context.now()
                logger.info("partition %d is catching up: offset %d of %d", context.partition, following, end)

    async def decide(self, records: Sequence[Record]) -> None:
        """Take journal records in ascending order, skipping those seen and reading any that are missing."""
        run: list[Record] = []
        for record in records:
            expected = run[-1].offset + 1 if run else self.fold.position
            if record.offset > expected:
                await self._apply(run)
                await self.catch_up(record.offset)
                run, expected = [], self.fold.position
            if record.offset == expected:
                run.append(record)
        await self._apply(run)

    async def _apply(self, records: Sequence[Record]) -> None:
        outbox: dict[str, list[Message]] = {}
        for count, record in enumerate(records):
            if count:
                await asyncio.sleep(0)
            if commands := self._step(record):
                try:
                    outbox.setdefault(commands[0].cluster, []).extend([_message(each) for each in commands])
                except orjson.JSONEncodeError as error:
                    self.fold.clusters[commands[0].cluster].halt("a command could not be encoded", error)
        context = self.context
        for name, messages in outbox.items():
            try:
                await context.log.append(context.layout.topic("commands"), context.partition, messages)
                context.counters.commands += len(messages)
            except Refused as error:
                self.fold.clusters[name].halt("the broker refused a command", error)

    def _step(self, record: Record) -> list[Command]:
        began = self.context.now()
        commands = self.fold.apply(record)
        if (took := self.context.now() - began) > _SLOW_STEP:
            cluster = self.fold.clusters.get(name := (record.key or b"").decode(errors="replace"))
            is_unbounded = cluster and cluster.model and not cluster.model.state.logic.bounds_work
            advice = "; its logic has no limits on objects, so run `deadreckon upgrade`" if is_unbounded else ""
            message = "cluster %r took %.1f s over journal offset %d, while this worker decided nothing else%s"
            logger.warning(message, name, took / SECOND, record.offset, advice)
        return commands

    def checkpoint_due(self) -> bool:
        now, tuning = self.context.now(), self.context.tuning
        # A wait longer than any that we set means that the clock went back.
        waiting = 0 < self._next_checkpoint - now <= tuning.checkpoint_at_least_every
        return (self.unsaved and (self.fold.wants_snapshot or not waiting)) or (not waiting and self._snapshot_due())

    @property
    def unsaved(self) -> bool:
        if self.fold.position != (self._saved.position if self._saved else 0):
            return True
        return any(cluster.rewrite and cluster.model for cluster in self.fold.clusters.values())

    def freeze(self) -> PendingCheckpoint:
        began = self.context.now()
        changes = {}
        for name, cluster in self.fold.clusters.items():
            try:
                if cluster.model is not None:
                    changes[name] = (cluster.digests, self._freeze(cluster))
            except Exception as error:
                cluster.halt("its rows could not be written", error)
        saved_clusters = {name: cluster.saved for name, cluster in self.fold.clusters.items()}
        fold = self.fold
        if fold.gap:
            fold.gap_since = fold.gap_since or began
            if began - fold.gap_since > _GAP_REMEMBERED:
                fold.gap = ""
        return PendingCheckpoint(
            began, Checkpoint(fold.position, self.context.logic, saved_clusters, fold.gap, fold.gap_since), changes
        )

    def _freeze(self, cluster: Cluster) -> Iterator[RowChange]:
        assert cluster.model is not None
        rows = cluster.model.frozen_rows(every=cluster.rewrite)
        if cluster.rewrite:
            rows = dict.fromkeys(cluster.digests.hashes) | rows
            cluster.rewrite = False
        origin, time = cluster.saved.origin, cluster.model.time
        cluster.saved = ClusterCheckpoint(
            self.fold.position, origin, time=time, logic=cluster.logic, settings=cluster.settings
        )
        return ((cluster.name, key, thawed(row)) for key, row in rows.items())

    async def save(self, frozen: PendingCheckpoint) -> None:
        saved_clusters = dict(frozen.checkpoint.clusters)
        for name, (digests, rows) in frozen.changes.items():
            await self._writer.write_changes(digests, rows)
            saved_clusters[name] = replace(saved_clusters[name], digest=digests.digest)
            cluster = self.fold.clusters[name]
            # Unless it was lost or started afresh meanwhile.
            if (cluster.saved.position, cluster.saved.origin) == (
                saved_clusters[name].position,
                saved_clusters[name].origin,
            ):
                cluster.saved = replace(cluster.saved, digest=digests.digest)
        checkpoint = replace(frozen.checkpoint, clusters=saved_clusters)
        await self._writer.write_checkpoint(checkpoint)
        self._saved = checkpoint
        self._publish(saved_clusters)
        now, tuning = self.context.now(), self.context.tuning
        rest = max(tuning.checkpoint_every, _CHECKPOINT_REST * (now - frozen.time))
        self._next_checkpoint = now + min(rest, tuning.checkpoint_at_least_every)
        self.context.counters.checkpoints += 1

    def _publish(self, saved_clusters: dict[str, ClusterCheckpoint]) -> None:
        """Let readers see the clusters whose rows add up to their digest."""
        whole = [
            name
            for name, saved in saved_clusters.items()
            if not saved.lost and EMPTY != saved.digest == self.fold.clusters[name].digests.digest
        ]
        self.context.tables.publish(whole)

    def _snapshot_due(self) -> bool:
        last, fold, tuning = self._snapshot, self.fold, self.context.tuning
        if not fold.clusters:
            return False
        if last is None or fold.wants_snapshot or last.checkpoint.logic != self.context.logic:
            return True
        age = abs(self.context.now() - last.taken)
        if last.checkpoint.position != fold.position and age >= tuning.snapshot_every:
            return True
        enough_journal = max(tuning.snapshot_after_bytes, 2 * last.size)
        return age >= tuning.snapshot_at_least_every or fold.bytes_applied >= enough_journal

    async def snapshot_if_due(self) -> None:
        """Call after `save`, and before the next. Cancelling this one call is harmless."""
        if self._saved is None or not self._snapshot_due():
            return
        fold, checkpoint = self.fold, self._saved
        # What asks for a snapshot may have come after the rows were frozen; then it asks for the next too.
        fold.wants_snapshot &= any(_epoch(each) != _saved_epoch(checkpoint, each) for each in fold.clusters.values())
        fold.bytes_applied = 0
        self._snapshot, damaged = await write_snapshot(self.context, checkpoint)
        self.context.counters.snapshots += 1
        if running := sorted(name for name in damaged if fold.clusters[name].model and not fold.clusters[name].rewrite):
            raise RuntimeError(f"the local tables of {running} changed behind the decider's back")


def _epoch(cluster: Cluster) -> tuple[int, int] | None:
    return (cluster.saved.origin, cluster.logic) if cluster.model else None


def _saved_epoch(checkpoint: Checkpoint, cluster: Cluster) -> tuple[int, int] | None:
    saved = checkpoint.clusters.get(cluster.name)
    return (saved.origin, saved.logic) if saved and cluster.model else None


def _message(command: Command) -> Message:
    return Message(command.cluster.encode(), compact(orjson.dumps(command.to_json())), _STRUCTURED)

"""The decider of one partition: it folds the journal, publishes the commands, and checkpoints.

One task calls everything here but `save`, which may run beside it, one at a time. Every call that steps a model
returns only after its commands are acknowledged, so whatever `freeze` covers is already published. After an exception
or a cancellation the decider must be thrown away.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from deadreckon.schemas.base import SECOND
from deadreckon.schemas.commands import Command
from deadreckon.streams.checkpoint import Ledger, Mark, Marker, write_changes
from deadreckon.streams.fold import Cluster, Fold
from deadreckon.streams.log import Gone, Message, Record, Refused, RowChange, bounds
from deadreckon.streams.recovery import recover
from deadreckon.streams.snapshots import Snapshot, write_snapshot
from deadreckon.streams.station import Station

logger = logging.getLogger(__name__)

_STRUCTURED = (("content-type", b"application/cloudevents+json"),)
_PROGRESS_EVERY = 5 * SECOND
# A cluster that stays silent for longer has no watcher, and a new watcher lists it anyway.
_GAP_REMEMBERED = 24 * 3600 * SECOND
# The next checkpoint waits this many times as long as the last one took.
_CHECKPOINT_REST = 10


@dataclass(frozen=True)
class Frozen:
    """A checkpoint that is taken but not written. Its marks still lack their digests."""

    time: int
    marker: Marker
    changes: dict[str, tuple[Ledger, list[RowChange]]]


class Decider:
    def __init__(self, station: Station, fold: Fold, snapshot: Snapshot | None) -> None:
        self.station = station
        self.fold = fold
        self._snapshot = snapshot
        self._saved = Marker.decode(station.tables.marker())
        self._next_checkpoint = 0

    @classmethod
    async def restore(cls, station: Station) -> "Decider":
        """Restore or rebuild every cluster, and catch up with the journal."""
        decider = cls(station, *await recover(station))
        await decider.catch_up()
        return decider

    async def catch_up(self, end: int | None = None) -> None:
        """Read the journal ourselves, up to `end` or to its end."""
        station, fold = self.station, self.fold
        if end is None:
            end = (await station.log.ends([station.journal], station.partition))[station.journal]
        reported = station.now()
        while fold.position < end:
            try:
                records, following = await station.log.read(station.journal, station.partition, fold.position, end)
            except Gone:
                start, end = await bounds(station.log, station.journal, station.partition)
                if not start <= fold.position <= end:
                    reason = f"offset {fold.position} is not in the journal, which holds {start} to {end}"
                    fold.lose_everything(reason, start if fold.position < start else end)
                continue
            await self._apply(records)
            fold.position = following
            if station.now() - reported > _PROGRESS_EVERY:
                reported = station.now()
                logger.info("partition %d is catching up: offset %d of %d", station.partition, following, end)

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
            if commands := self.fold.apply(record):
                try:
                    outbox.setdefault(commands[0].cluster, []).extend([_message(each) for each in commands])
                except orjson.JSONEncodeError as error:
                    self.fold.clusters[commands[0].cluster].halt("a command could not be encoded", error)
        station = self.station
        for name, messages in outbox.items():
            try:
                await station.log.append(station.layout.topic("commands"), station.partition, messages)
                station.counters.commands += len(messages)
            except Refused as error:
                self.fold.clusters[name].halt("the broker refused a command", error)

    def checkpoint_due(self) -> bool:
        now, tuning = self.station.now(), self.station.tuning
        # A wait longer than any that we set means that the clock went back.
        waiting = 0 < self._next_checkpoint - now <= tuning.checkpoint_at_least_every
        return (self.unsaved and (self.fold.wants_snapshot or not waiting)) or (not waiting and self._snapshot_due())

    @property
    def unsaved(self) -> bool:
        if self.fold.position != (self._saved.position if self._saved else 0):
            return True
        return any(cluster.rewrite and cluster.model for cluster in self.fold.clusters.values())

    def freeze(self) -> Frozen:
        began = self.station.now()
        changes = {}
        for name, cluster in self.fold.clusters.items():
            try:
                if cluster.model is not None:
                    changes[name] = (cluster.ledger, self._freeze(cluster))
            except Exception as error:
                cluster.halt("its rows could not be written", error)
        marks = {name: cluster.mark for name, cluster in self.fold.clusters.items()}
        fold = self.fold
        if fold.gap:
            fold.gap_since = fold.gap_since or began
            if began - fold.gap_since > _GAP_REMEMBERED:
                fold.gap = ""
        return Frozen(began, Marker(fold.position, self.station.logic, marks, fold.gap, fold.gap_since), changes)

    def _freeze(self, cluster: Cluster) -> list[RowChange]:
        assert cluster.model is not None
        rows = cluster.model.changed_rows()
        if cluster.rewrite:
            rows = dict.fromkeys(cluster.ledger.hashes)
            rows.update(cluster.model.rows())
            cluster.rewrite = False
        origin, time = cluster.mark.origin, cluster.model.time
        cluster.mark = Mark(self.fold.position, origin, time=time, logic=cluster.logic, settings=cluster.settings)
        return [(cluster.name, key, value) for key, value in rows.items()]

    async def save(self, frozen: Frozen) -> None:
        marks = dict(frozen.marker.clusters)
        for name, (ledger, rows) in frozen.changes.items():
            await write_changes(self.station, ledger, rows)
            marks[name] = replace(marks[name], digest=ledger.digest)
            cluster = self.fold.clusters[name]
            # Unless it was lost or started afresh meanwhile.
            if (cluster.mark.position, cluster.mark.origin) == (marks[name].position, marks[name].origin):
                cluster.mark = replace(cluster.mark, digest=ledger.digest)
        marker = replace(frozen.marker, clusters=marks)
        await self.station.tables.write_marker(marker.encode())
        self._saved = marker
        now, tuning = self.station.now(), self.station.tuning
        rest = max(tuning.checkpoint_every, _CHECKPOINT_REST * (now - frozen.time))
        self._next_checkpoint = now + min(rest, tuning.checkpoint_at_least_every)
        self.station.counters.checkpoints += 1

    def _snapshot_due(self) -> bool:
        last, fold, tuning = self._snapshot, self.fold, self.station.tuning
        if not fold.clusters:
            return False
        if last is None or fold.wants_snapshot or last.marker.logic != self.station.logic:
            return True
        age = abs(self.station.now() - last.taken)
        if last.marker.position != fold.position and age >= tuning.snapshot_every:
            return True
        enough_journal = max(tuning.snapshot_after_bytes, 2 * last.size)
        return age >= tuning.snapshot_at_least_every or fold.bytes_applied >= enough_journal

    async def snapshot_if_due(self) -> None:
        """Call after `save`, and before the next. Cancelling this one call is harmless."""
        if self._saved is None or not self._snapshot_due():
            return
        fold, marker = self.fold, self._saved
        # What asks for a snapshot may have come after the rows were frozen; then it asks for the next too.
        fold.wants_snapshot &= any(_epoch(each) != _saved_epoch(marker, each) for each in fold.clusters.values())
        fold.bytes_applied = 0
        self._snapshot, damaged = await write_snapshot(self.station, marker)
        self.station.counters.snapshots += 1
        if running := sorted(name for name in damaged if fold.clusters[name].model and not fold.clusters[name].rewrite):
            raise RuntimeError(f"the local tables of {running} changed behind the decider's back")


def _epoch(cluster: Cluster) -> tuple[int, int] | None:
    return (cluster.mark.origin, cluster.logic) if cluster.model else None


def _saved_epoch(marker: Marker, cluster: Cluster) -> tuple[int, int] | None:
    mark = marker.clusters.get(cluster.name)
    return (mark.origin, mark.logic) if mark and cluster.model else None


def _message(command: Command) -> Message:
    return Message(command.cluster.encode(), orjson.dumps(command.to_json()), _STRUCTURED)

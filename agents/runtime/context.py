"""What the parts that serve one partition share: its ports, the clock, their limits and their counters."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields
from typing import Any

from deadreckon.agents.decider.activity import Totals
from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.streams.log import Layout, Log, Tables
from deadreckon.streams.shortcuts import Shortcuts

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Tuning:
    """Nothing here changes what a given journal leads to. Durations are microseconds."""

    entry_bytes: int = 256 * KIB
    # Input taken from one topic for one append.
    round_bytes: int = 512 * KIB
    queue_bytes: int = 8 * MIB
    # How long an unkeyed record waits for older ones on other partitions.
    reorder_window: int = SECOND // 10
    max_clusters: int = 1000
    # How often input offsets are committed and compared with the topics' ends.
    audit_every: int = SECOND
    # Not reaching Kafka for this long, by our clock, means that we were absent or the clock jumped.
    absence: int = 5 * SECOND
    # How far an entry may take a model's clock past a timer that is due, and past a slice: two slices of a pass.
    timers_late_by: int = SECOND
    slices_late_by: int = 75 * SECOND // 1000
    checkpoint_every: int = 5 * SECOND
    # A costly checkpoint delays the next, but never by more than this.
    checkpoint_at_least_every: int = 60 * SECOND
    slice_bytes: int = 256 * KIB
    chunk_bytes: int = 512 * KIB
    # A snapshot is due after this much journal, or twice the state's size if that is more.
    snapshot_after_bytes: int = 32 * MIB
    snapshot_every: int = 3600 * SECOND
    # Even of an idle partition, so that retention never removes the last one.
    snapshot_at_least_every: int = 12 * 3600 * SECOND
    standby_check_every: int = 30 * SECOND
    second_look_after: int = 3 * SECOND


@dataclass
class Counters:
    events: int = 0
    entries: int = 0
    commands: int = 0
    caught_up: int = 0
    dead_letters: int = 0
    forwarded: int = 0
    checkpoints: int = 0
    snapshots: int = 0
    rebuilds: int = 0
    repairs: int = 0
    oversized_writes: int = 0
    histories_lost: int = 0
    # By cluster.
    activity: defaultdict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    # Takes the seconds from an input's arrival to the acknowledgement of its commands.
    on_decided: Callable[[float], None] = lambda _: None


async def _inline(work: Callable[[], Any]) -> Any:
    return work()


@dataclass(frozen=True)
class WorkerContext:
    """What one worker's partitions have in common."""

    layout: Layout
    log: Log
    now: Callable[[], int]
    tuning: Tuning = Tuning()
    counters: Counters = field(default_factory=Counters)
    # The newest logic that this worker knows. Tests and the simulation lower it, to play an older release.
    logic: int = LOGIC
    # Runs seconds of pure computation; a worker gives it a thread, so that its other partitions go on.
    offload: Callable[[Callable[[], Any]], Awaitable[Any]] = _inline
    reader: InputReader = field(default_factory=InputReader)
    shortcuts: Shortcuts = field(default_factory=Shortcuts)

    def for_partition(self, partition: int, tables: Tables) -> "PartitionContext":
        return PartitionContext(
            **{each.name: getattr(self, each.name) for each in fields(WorkerContext)},
            partition=partition,
            tables=tables,
        )


@dataclass(frozen=True, kw_only=True)
class PartitionContext(WorkerContext):
    partition: int
    tables: Tables

    @property
    def journal(self) -> str:
        return self.layout.topic("journal")

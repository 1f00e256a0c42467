"""The work that this worker's partitions need: a runner for each active one, a check for each standby.

A rebalance takes every partition away and gives most of them back. So `park` stops each runner after a checkpoint, and
`resume` runs it again with its models intact if no other worker can have had the partition in between. A runner that
fails is replaced by a new one, which recovers from the tables.
"""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import partial
from typing import Any

from aiokafka import TopicPartition
from faust.types import TP

from deadreckon.agents.decider.agent import DeciderAgent, PartitionLost
from deadreckon.agents.decider.fold import Cluster
from deadreckon.agents.decider.standby import Standby
from deadreckon.agents.runtime.consumer import GroupFetching, GroupOffsets
from deadreckon.agents.runtime.context import WorkerContext
from deadreckon.agents.runtime.faust_internals import AdaptedApp
from deadreckon.agents.runtime.partition_runner import PartitionRunner
from deadreckon.agents.sequencer.agent import SequencerAgent
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.inputs import Inputs
from deadreckon.agents.sequencer.relay import Relay
from deadreckon.agents.tables.disk import Damaged, Disk
from deadreckon.agents.tables.partition import PartitionTables
from deadreckon.agents.tables.whole import NoSuchCluster, NotHere, NotReadable, WholeCheckpoint
from deadreckon.schemas.base import SECOND, BadInput, quoted
from deadreckon.streams.connection import describe
from deadreckon.streams.log import Record, Refused
from deadreckon.streams.shortcuts import Take

logger = logging.getLogger(__name__)

# For a last checkpoint. The other workers wait this long at most.
_PARK_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30
# The topics whose fetch a shortcut may pause. On the others, operators, launchers and matchmakers wait for answers.
# Nor may `nodes` wait: a watcher's heartbeat, on `pods`, vouches for the records that it has sent there before.
_OUR_OWN = ("pods", "bindings", "journal")

NOT_JOINED = "this worker has not joined its group yet"


class Assignment:
    def __init__(
        self, app: AdaptedApp, disk: Disk, context: WorkerContext, forwarder: Forwarder, extra_topics: Sequence[str]
    ) -> None:
        self._app, self._disk, self._context, self._forwarder = app, disk, context, forwarder
        self._extra_topics = set(extra_topics) - set(context.layout.inputs)
        self.runners: dict[int, PartitionRunner] = {}
        self.relays: dict[tuple[str, int], Relay] = {}
        self.actives: set[int] = set()
        self.standbys: set[int] = set()
        self._relayed: set[tuple[str, int]] = set()
        # The last failure of each active partition that has not been ready since.
        self.failures: dict[int, str] = {}
        self._generation = -1
        self._runs: dict[int, asyncio.Task[None]] = {}
        self._helping: list[asyncio.Task[None]] = []
        self._assigned = self._running = self._closed = False

    @property
    def ready(self) -> bool:
        return not self.unready_reason

    @property
    def running(self) -> bool:
        """It is in the group, and Faust has restored its tables."""
        return self._running

    @property
    def unready_reason(self) -> str:
        if not self._assigned:
            return f"the worker is joining the group {self._app.conf.id}"
        if not self._running:
            return "the tables are being restored from their changelogs"
        reasons = ((each, self._unready_reason_of(each)) for each in sorted(self.actives))
        return "; ".join(f"partition {partition} {reason}" for partition, reason in reasons if reason)

    def _unready_reason_of(self, partition: int) -> str:
        runner = self.runners.get(partition)
        if runner and runner.ready:
            self.failures.pop(partition, None)
            return ""
        doing = runner.unready_reason if runner else "is about to start again"
        return f"{doing}, after this failure: {self.failures[partition]}" if partition in self.failures else doing

    @property
    def restored(self) -> int:
        """Rises while tables are being restored, or models catch up."""
        return sum(self._disk.outside_changes[each] for each in self.actives) + self._context.counters.caught_up

    def inputs(self) -> Iterator[tuple[int, Inputs]]:
        yield from ((partition, runner.inputs) for partition, runner in self.runners.items())
        yield from ((partition, relay.inputs) for (_, partition), relay in self.relays.items())

    def sequencer_for(self, record: Record) -> SequencerAgent | Relay | None:
        if record.topic in self._extra_topics:
            return self.relays.get((record.topic, record.partition))
        runner = self.runners.get(record.partition)
        return runner.sequencer_agent if runner else None

    def decider_for(self, record: Record) -> DeciderAgent | None:
        runner = self.runners.get(record.partition)
        return runner.decider_agent if runner else None

    def cluster(self, name: str) -> Cluster | None:
        runner = self.runners.get(self._context.layout.partition_of(name))
        return runner.decider.fold.clusters.get(name) if runner and runner.decider else None

    def last_checkpoint(self, name: str) -> WholeCheckpoint:
        """Raises NotHere, NotReadable or NoSuchCluster."""
        partition = self._context.layout.partition_of(name)
        runner, cluster = self.runners.get(partition), self.cluster(name)
        where = f"partition {partition}, where cluster {quoted(name)} belongs"
        if self._generation < 0:
            raise NotReadable(NOT_JOINED)
        if partition not in self.actives:
            role = "only stands by for" if partition in self.standbys else "does not have"
            raise NotHere(f"this worker {role} {where}; ask the worker that serves it")
        if runner is None or runner.decider is None:
            raise NotReadable(f"this worker is restoring {where}")
        if cluster is None:
            raise NoSuchCluster(f"this worker serves {where}, and has no event of that cluster")
        assert isinstance(runner.context.tables, PartitionTables)
        if checkpoint := runner.context.tables.published.get(name):
            return checkpoint
        reason = cluster.halted or cluster.saved.lost or "the next one is a few seconds away"
        raise NotReadable(f"the tables hold no whole checkpoint of cluster {quoted(name)}: {reason}")

    def assign(self, assigned: set[TP], generation: int) -> None:
        journal = self._context.layout.topic("journal")
        self.actives = {tp.partition for tp in assigned if tp.topic == journal}
        self.standbys = {tp.partition for tp in assigned if tp.topic in self._app.tables.changelog_topics}
        self.standbys -= self.actives
        self._relayed = {(tp.topic, tp.partition) for tp in assigned if tp.topic in self._extra_topics}
        kept = self.actives if generation == self._generation + 1 else set()
        self._generation, self._assigned = generation, True
        self.failures = {each: failure for each, failure in self.failures.items() if each in self.actives}
        self._forget(self.runners.keys() - kept)
        logger.info("serving partitions %s, and standing by for %s", sorted(self.actives), sorted(self.standbys))

    def _forget(self, partitions: set[int]) -> None:
        if [self.runners.pop(partition) for partition in partitions]:
            # A model is full of cycles, and full collections are rare here.
            asyncio.get_running_loop().call_soon(gc.collect)

    def resume(self) -> None:
        if self._running or self._closed or not self._assigned:
            return
        self._running = True
        for partition in self.actives:
            self._runner(partition)
            self._runs[partition] = self._keep_running(f"partition {partition}", partial(self._run, partition))
        for partition in self.standbys:
            self._helping.append(self._keep_running(f"standby {partition}", partial(self._stand_by, partition)))
        for topic, partition in self._relayed:
            self._helping.append(self._keep_running(f"{topic} {partition}", partial(self._relay, topic, partition)))

    async def park(self) -> None:
        self._assigned = self._running = False
        tasks = [*self._runs.values(), *self._helping]
        finishing = []
        for partition, task in self._runs.items():
            if (runner := self.runners.get(partition)) and runner.inputs.flowing:
                runner.stop()
                finishing.append(task)
        for task in tasks:
            if task not in finishing:
                task.cancel()
        try:
            if finishing:
                await asyncio.wait(finishing, timeout=_PARK_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._runs, self._helping, self.relays = {}, [], {}

    async def close(self) -> None:
        self._closed = True
        await self.park()

    def _keep_running(self, what: str, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        async def keep_running() -> None:
            loop, pause = asyncio.get_running_loop(), 0.25
            while self._running:
                began = loop.time()
                try:
                    await work()
                except* PartitionLost:
                    logger.info("%s has moved to another worker", what)
                except* (BadInput, Damaged, Refused) as failures:
                    logger.error("%s starts again: %s", what, _first_of(failures))
                except* Exception:
                    logger.exception("%s failed, and starts again", what)
                if self._running:
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if loop.time() - began < 60 else 0.5
                    await asyncio.sleep(pause)

        return asyncio.create_task(keep_running(), name=what)

    def _tables(self, partition: int) -> PartitionTables:
        return PartitionTables(self._app, self._disk, self._context.log, partition)

    def _runner(self, partition: int) -> PartitionRunner:
        if partition not in self.runners:
            group = GroupOffsets(self._app, self._context.layout.inputs, partition)
            context = self._context.for_partition(partition, self._tables(partition))
            self.runners[partition] = PartitionRunner(context, group, self._forwarder)
        return self.runners[partition]

    async def _run(self, partition: int) -> None:
        try:
            runner = self._runner(partition)
            await self._restore(runner)
            with self._taking_shortcuts(runner):
                await runner.run()
        except BaseException as error:
            if isinstance(error, Exception):
                self.failures[partition] = describe(_first_of(error))
            self._forget({partition})
            raise

    async def _restore(self, runner: PartitionRunner) -> None:
        """The group has no offset in the journal, so left alone Faust would fetch all of it, only to be dropped."""
        fetching, journal = GroupFetching(self._app), TopicPartition(runner.context.journal, runner.context.partition)
        fetching.pause(journal)
        decider = await runner.decider_agent.start()
        fetching.resume(journal, decider.fold.position)

    def _taking_shortcuts(self, runner: PartitionRunner) -> contextlib.ExitStack:
        context, fetching, stack = runner.context, GroupFetching(self._app), contextlib.ExitStack()
        readers: dict[str, Take] = dict.fromkeys(context.layout.inputs, runner.inputs.accept)
        for topic, take in (readers | {context.journal: runner.decider_agent.accept}).items():
            place, may_pause = TopicPartition(topic, context.partition), topic in map(context.layout.topic, _OUR_OWN)
            stack.enter_context(context.shortcuts.reading(place, take, fetching if may_pause else None))
        return stack

    async def _relay(self, topic: str, partition: int) -> None:
        group = GroupOffsets(self._app, [topic], partition)
        self.relays[topic, partition] = relay = Relay(self._context, group, self._forwarder, topic, partition)
        await relay.run()

    async def _stand_by(self, partition: int) -> None:
        tables, tuning = self._tables(partition), self._context.tuning
        standby = Standby(self._context.for_partition(partition, tables))
        wait = tuning.second_look_after
        while True:
            await asyncio.sleep(wait / SECOND)
            self._app.flush_standby_rows()
            if not await tables.settled():
                wait = tuning.second_look_after
                continue
            await standby.check()
            # Soon at first, while its copy may still be arriving.
            wait = tuning.second_look_after if standby.suspects else min(2 * wait, tuning.standby_check_every)


def _first_of(failure: BaseException) -> BaseException:
    return _first_of(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure

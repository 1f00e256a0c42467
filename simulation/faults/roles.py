"""The real worker, watcher and actuator as processes of the virtual loop, each kept running by a supervisor."""

import asyncio
import traceback
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from deadreckon.agents.decider.standby import Standby
from deadreckon.agents.runtime.context import Counters, Tuning, WorkerContext
from deadreckon.agents.runtime.partition_runner import PartitionRunner
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.cluster.actuator.actuator import Actuator
from deadreckon.cluster.heartbeat import keep_beating
from deadreckon.cluster.metered_feed import MeteredFeed
from deadreckon.cluster.providers.provider import HOOK
from deadreckon.cluster.watcher.watcher import Watcher
from deadreckon.core.model import Model
from deadreckon.schemas.base import Json
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.provider import SimulatedProvider
from deadreckon.simulation.faults.invariants import Violation
from deadreckon.simulation.faults.kafka import CLUSTER, LAYOUT, MemoryFeed, MemoryKafka, MemorySink
from deadreckon.simulation.faults.loop import Process, VirtualLoop
from deadreckon.simulation.kafka.group import MemoryGroup
from deadreckon.simulation.kafka.tables import MemoryDisk, MemoryTables
from deadreckon.streams.log import Record, RowChange


class Role:
    """The newest process is the one that the consumer group knows. Older ones that still run are zombies."""

    def __init__(
        self,
        name: str,
        loop: VirtualLoop,
        main: Callable[[Process], Coroutine[Any, Any, None]],
        report: Callable[[Violation], None],
    ) -> None:
        self.name = name
        self._loop, self._main, self._report = loop, main, report
        self.starts = 0
        self.start()

    def start(self) -> None:
        self.starts += 1
        self.process = Process(f"{self.name} {self.starts}")
        self._loop.spawn(self.process, self._supervised(self.process))

    async def _supervised(self, process: Process) -> None:
        try:
            await self._main(process)
        except Exception as error:
            self._report(Violation("crash", f"{process.name} raised {describe_error(error)}"))


def describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return f"{error!r} in {' > '.join(f'{frame.name}:{frame.lineno}' for frame in frames)}"


@dataclass
class Wiring:
    loop: VirtualLoop
    world: SimulatedCluster
    kafka: MemoryKafka
    api: SimulatedApi
    report: Callable[[Violation], None]
    tuning: Tuning
    # With a hook, the actuator deletes a drained node. Without, it leaves that to an autoscaler.
    hook: bool
    provider: SimulatedProvider = field(init=False)

    def __post_init__(self) -> None:
        self.provider = SimulatedProvider(self.world)


class SimulatedRoles:
    def __init__(self, wiring: Wiring, logic: int) -> None:
        self._wiring = wiring
        self._kafka = wiring.kafka
        self._input_offsets: dict[str, int] = {}
        self._feed_offsets: dict[str, int] = {}
        self.changelog: list[RowChange] = []
        self._runners: dict[Process, PartitionRunner] = {}
        # What the next worker finds, and whether it first looks it over as a standby.
        self.disk = MemoryDisk()
        self.standby_first = False
        # The newest logic that the next worker knows.
        self.logic = logic
        # Microseconds by which the workers' clocks are ahead of everyone else's.
        self.skew = 0
        # The chance that a worker's consumer drops a record, as Faust does on a rebalance.
        self.dropped_records = 0.0
        self.counters = Counters()
        self._watcher: Watcher | None = None
        self.worker = Role("worker", wiring.loop, self._work, wiring.report)
        self.watcher = Role("watcher", wiring.loop, self._watch, wiring.report)
        self.actuator = Role("actuator", wiring.loop, self._actuate, wiring.report)
        self.roles = (self.worker, self.watcher, self.actuator)

    def model_of(self, process: Process | None) -> Model | None:
        runner = self._runners.get(process) if process else None
        cluster = runner.decider.fold.clusters.get(CLUSTER) if runner and runner.decider else None
        return cluster.model if cluster else None

    def _sink(self) -> MemorySink:
        """Every other worker takes shortcuts, as in `up`. Its consumer offers the same records too, sooner or later."""

        def pass_on(record: Record) -> None:
            if self.worker.starts % 2 == 0 and (runner := self._runners.get(self.worker.process)):
                self._wiring.world.tally["shortcuts"] += runner.inputs.accept([record])

        return MemorySink(self._kafka, pass_on)

    async def _watch(self, _: Process) -> None:
        self._watcher = Watcher(self._wiring.api, self._sink(), now=self._wiring.world.now, crd_seconds=600)
        await self._watcher.run()

    async def _actuate(self, _: Process) -> None:
        sink, now = self._sink(), self._wiring.world.now
        feed = MeteredFeed(MemoryFeed(self._kafka, self._feed_offsets, "actuator"), "actuator")
        actuator = Actuator(
            self._wiring.api,
            feed,
            sink,
            now=now,
            remove_hook=_switch_off if self._wiring.hook else None,
            providers={HOOK: self._wiring.provider},
            on_relist=lambda: self._watcher.relist() if self._watcher else None,
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_beating("actuator", sink.send, feed.problem, now=now))
            await actuator.run()

    async def _work(self, process: Process) -> None:
        kafka, now = self._kafka, self._wiring.world.now
        tables = MemoryTables(kafka, self.changelog, self.disk, kafka.world.random.shuffle)
        await kafka.round_trip()
        tables.recover()
        worker = WorkerContext(LAYOUT, kafka, lambda: now() + self.skew, self._wiring.tuning, self.counters, self.logic)
        context = worker.for_partition(0, tables)
        if self.standby_first:
            standby = Standby(context)
            await standby.check()
            await standby.check()
        group = MemoryGroup(kafka, self._input_offsets, lambda: self.worker.process is process)
        runner = self._runners[process] = PartitionRunner(context, group, Forwarder(worker))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._consume(runner, process))
            await runner.run()

    async def _consume(self, runner: PartitionRunner, process: Process) -> None:
        """Records from before the start are not offered: the runner has to notice the gap, and read them itself."""
        kafka, fetched = self._kafka, asyncio.Queue[Record]()
        for topic in (*LAYOUT.inputs, "journal"):
            kafka.observe(topic, lambda record: None if process.killed else fetched.put_nowait(record))
        while True:
            records = [await fetched.get()]
            await asyncio.sleep(kafka.delay())
            await kafka.up.wait()
            records += [fetched.get_nowait() for _ in range(fetched.qsize())]
            for record in records:
                if kafka.world.chance(self.dropped_records):
                    continue
                if record.topic == "journal":
                    runner.decider_agent.offer(record)
                else:
                    await runner.sequencer_agent.offer(record)


async def _switch_off(_: Json) -> None:
    await asyncio.sleep(1)

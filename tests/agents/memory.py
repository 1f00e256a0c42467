"""Workers in virtual time on the simulation's in-memory Kafka, with scripted faults in place of its random ones."""

import asyncio
from collections import defaultdict

import orjson

from deadreckon.agents.runtime.context import Tuning, WorkerContext
from deadreckon.agents.runtime.partition_runner import PartitionRunner
from deadreckon.agents.sequencer.forwarding import Forwarder
from deadreckon.agents.sequencer.reading import InputReader
from deadreckon.core.model import Model
from deadreckon.schemas.base import SECOND, parse_time
from deadreckon.schemas.commands import Command
from deadreckon.schemas.events import topic_of
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.faults.loop import Process, VirtualLoop
from deadreckon.simulation.kafka.group import MemoryGroup as Group
from deadreckon.simulation.kafka.log import MemoryLog
from deadreckon.simulation.kafka.tables import CHECKPOINT, MemoryDisk, MemoryTables
from deadreckon.streams.log import Layout, Message, Refused
from tests.agents.events import NO_LISTS, node

__all__ = ["CHECKPOINT", "Bench", "Group", "Tables", "in_memory"]

LATENCY = 0.001
START = parse_time("2026-01-01T00:00:00Z")


def in_memory(test):
    """Run an async test whose first argument is a Bench."""

    def run():
        async def main():
            await test(Bench())

        VirtualLoop().run(main())

    return run


class Bench(MemoryLog):
    """Is the `Log`. A cluster whose name ends in 1 lives on partition 1, any other on partition 0."""

    def __init__(self):
        super().__init__(self.now, records_per_read=5)
        self.layout = Layout(str, 2, lambda cluster: int(cluster.endswith("1")))
        self.rows = defaultdict(dict)
        self.offsets = defaultdict(dict)
        self.clock_error = 0
        self.largest_message = 2**24
        # Called before every write that a worker makes, with the topic's name, "tables", "checkpoint" or "offsets".
        self.before_write = lambda what: None

    def now(self):
        return START + round(asyncio.get_running_loop().time() * SECOND) + self.clock_error

    def send(self, *events, cluster="east", partition=None, keyed=True):
        message = Message(
            cluster.encode() if keyed else None, orjson.dumps([{**e, "cluster": cluster} for e in events])
        )
        return self.store(
            topic_of(events[0]), self.layout.partition_of(cluster) if partition is None else partition, message
        )

    def found(self, cluster="east"):
        self.send(NO_LISTS, cluster=cluster)
        self.send(node("only"), cluster=cluster)

    async def round_trip(self):
        """Asking for offsets takes no time."""

    async def read(self, topic, partition, start, end):
        await asyncio.sleep(LATENCY)
        return await super().read(topic, partition, start, end)

    async def writing(self, what):
        self.before_write(what)
        await asyncio.sleep(LATENCY)

    async def write(self, target, pieces, land):
        await self.writing(target)
        if target == "journal" and any(len(message.value) > self.largest_message for message in pieces):
            raise Refused("too large")
        land(pieces)

    async def try_commit(self, land):
        await self.writing("offsets")
        return land()

    async def append(self, topic, partition, messages):
        """A message at a time, so that a test can kill the writer between any two."""
        offsets = []
        for message in messages:
            offsets += await super().append(topic, partition, [message])
        return offsets

    def entries(self, cluster="east"):
        records = self.records["journal", self.layout.partition_of(cluster)]
        return [Entry.decode(each.value, each.offset) for each in records if each.key == cluster.encode()]

    def commands(self, kind=None, cluster="east"):
        records = self.records["commands", self.layout.partition_of(cluster)]
        commands = [Command.from_json(orjson.loads(each.value)) for each in records]
        return [each for each in commands if each.cluster == cluster and kind in (None, each.type)]

    def bound(self, cluster="east"):
        return list(dict.fromkeys(each.data["name"] for each in self.commands("pod.bind", cluster)))

    def resets(self, cluster="east"):
        return [
            e.events[0]["data"] for e in self.entries(cluster) if e.events and e.events[0]["type"] == "history.lost"
        ]

    def check_against_replay(self, worker, cluster="east"):
        """The commands, and the worker's model, are those of one pass over the whole journal."""
        model = Model(cluster)
        replayed = {command.id: command.to_json() for entry in self.entries(cluster) for command in model.step(entry)}
        published = [command.to_json() for command in self.commands(cluster=cluster)]
        assert {command["id"] for command in published} == replayed.keys()
        assert all(command == orjson.loads(orjson.dumps(replayed[command["id"]])) for command in published)
        assert dict(worker.model(cluster).rows()) == dict(model.rows())

    def worker(self, partitions=(0,), logic=LOGIC, tables=None, keys=None, **tuning):
        return Worker(self, partitions, logic, tables, Tuning(**tuning), keys)


def Tables(bench, rows):
    """Tables whose disk is the dict `rows`. A test changes that to stage damage, so nothing recovers it."""
    return MemoryTables(bench, [], MemoryDisk(rows))


class Worker:
    def __init__(self, bench, partitions, logic, tables, tuning, keys=None):
        self.context = WorkerContext(bench.layout, bench, bench.now, tuning, logic=logic, reader=InputReader(keys))
        self.counters = self.context.counters
        self.forwarder = Forwarder(self.context)
        self.runners = {
            n: PartitionRunner(
                self.context.for_partition(n, tables or Tables(bench, bench.rows[n])),
                Group(bench, bench.offsets[n]),
                self.forwarder,
            )
            for n in partitions
        }
        # Whether its consumer hands this record over.
        self.delivers = lambda record: True
        self._loop, self._process = asyncio.get_running_loop(), Process("worker")
        self._arrivals = asyncio.Queue()
        bench.observe(None, self._arrivals.put_nowait)
        self._runs = [self.spawn(runner.run()) for runner in self.runners.values()]
        self.spawn(self.forwarder.run())
        self.spawn(self._consume())

    def spawn(self, work):
        return self._loop.spawn(self._process, work)

    async def _consume(self):
        while record := await self._arrivals.get():
            if (runner := self.runners.get(record.partition)) and self.delivers(record):
                if record.topic == "journal":
                    runner.decider_agent.offer(record)
                elif record.topic in self.context.layout.inputs:
                    await runner.sequencer_agent.offer(record)

    def cluster(self, name="east"):
        for run in self._runs:
            if run.done():
                run.result()
        return self.runners[self.context.layout.partition_of(name)].decider.fold.clusters[name]

    def model(self, name="east"):
        return self.cluster(name).model

    async def stop(self):
        for runner in self.runners.values():
            runner.stop()
        await asyncio.gather(*self._runs)
        self.kill()

    def kill(self):
        self._loop.kill(self._process)

    def freeze(self):
        self._loop.freeze(self._process)

    def thaw(self):
        self._loop.thaw(self._process)

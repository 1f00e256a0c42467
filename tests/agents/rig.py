"""Worker processes on real Kafka, a plain producer that keeps them busy, and what must hold once faults stop."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections import defaultdict

import aiohttp
import orjson
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from prometheus_client.parser import text_string_to_metric_families

from deadreckon.streams.topics import ensure_topics, partition_of
from tests.agents.events import NO_LISTS, node, pod
from tests.support.kafka import environment, records_of
from tests.support.programs import DEADRECKON, deadreckon, free_port


def clusters_on(*partitions, of=2):
    """A different cluster name for each of these partitions."""
    names = (f"c{number}" for number in itertools.count())
    return [next(name for name in names if partition_of(name, of) == partition) for partition in partitions]


async def until(probe, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := await probe()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        await asyncio.sleep(0.15)
    return found


class WorkerProcess:
    def __init__(self, connection, folder, *arguments, program=DEADRECKON):
        self.connection, self.folder, self.arguments = connection, folder, arguments
        self.log_file = folder.with_suffix(".log")
        self.start(program)

    def start(self, program=DEADRECKON):
        self.program, self.address = program, f"127.0.0.1:{free_port()}"
        command = [program, "worker", "--data-dir", self.folder, "--listen", self.address, *self.arguments]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(command, env={**os.environ, **environment(self.connection)}, stderr=log)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def tables(self):
        return self.folder / f"{self.connection.prefix}tables"

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def stop(self):
        self.process.terminate()
        assert await asyncio.to_thread(self.process.wait, 60) == 0, self.log

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    async def get(self, path):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{self.address}{path}") as response:
                return await response.text() if response.ok else None

    async def stalls(self, cause):
        """Wait until /healthz fails and names it."""

        async def named():
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"http://{self.address}/healthz") as response:
                    return response.status == 503 and cause in await response.text()

        await until(named, f"/healthz says {cause}")

    async def metric(self, name):
        """By the value of its one label, or by None."""
        families = text_string_to_metric_families(await self.get("/metrics") or "")
        samples = (each for family in families for each in family.samples if each.name == f"deadreckon_{name}")
        return {next(iter(each.labels.values()), None): each.value for each in samples}

    async def count(self, name):
        return (await self.metric(f"{name}_total")).get(None, 0)

    async def counts(self, name, at_least=1):
        async def reached():
            return await self.count(name) >= at_least

        await until(reached, f"{at_least} {name}")

    async def serves(self, count):
        async def serving():
            return await self.get("/readyz") and list((await self.metric("partition_ready")).values()) == [1] * count

        await until(serving, f"{self.folder.name} serves {count} partitions")


class Rig:
    def __init__(self, connection, folder, producer):
        self.connection, self.folder, self.producer = connection, folder, producer
        self.workers = []
        self.acknowledged = defaultdict(set)
        self._numbers = itertools.count()
        self._revisions = defaultdict(int)
        self._load = None

    def worker(self, *arguments, program=DEADRECKON):
        folder = self.folder / f"worker-{len(self.workers)}"
        self.workers.append(WorkerProcess(self.connection, folder, *arguments, program=program))
        return self.workers[-1]

    async def send(self, topic, cluster, value, **options):
        value = value if isinstance(value, bytes | None) else orjson.dumps(value)
        key = cluster and cluster.encode()
        return await self.producer.send_and_wait(self.connection.topic(topic), value, key=key, **options)

    async def found(self, *clusters):
        """Give each cluster a node that is named after it."""
        for cluster in clusters:
            await self.send("control", cluster, NO_LISTS)
            await self.send("nodes", cluster, node(f"{cluster}-node"))

    async def add_pods(self, cluster, count=1):
        names = [f"{cluster}-pod-{next(self._numbers)}" for _ in range(count)]
        await self.send("pods", cluster, [pod(name) for name in names])
        self.acknowledged[cluster].update(names)

    def start_load(self, *clusters):
        async def load():
            while self._load:
                for cluster in clusters:
                    await self.add_pods(cluster, 2)
                await asyncio.sleep(0.1)

        self._load = asyncio.create_task(load())

    async def commands(self):
        return [orjson.loads(record.value) for record in await records_of(self.connection, "commands")]

    async def entries(self, cluster):
        records = await records_of(self.connection, "journal")
        return [orjson.loads(record.value) for record in records if record.key == cluster.encode()]

    async def all_bound(self):
        """Wait for a bind of every pod that is acknowledged by now."""
        wanted = {(cluster, name) for cluster, names in self.acknowledged.items() for name in names}

        async def bound():
            binds = [each for each in await self.commands() if each["type"] == "pod.bind"]
            return wanted <= {(each["cluster"], each["data"]["name"]) for each in binds}

        await until(bound, f"binds of {len(wanted)} pods")

    async def decides_again(self):
        """Wait for a bind, in each cluster, of a pod that is sent now."""
        for cluster in list(self.acknowledged):
            await self.add_pods(cluster)
        await self.all_bound()

    async def check_revisions(self, *workers):
        for worker in workers:
            for cluster, revision in (await worker.metric("revision")).items():
                assert revision >= self._revisions[cluster]
                self._revisions[cluster] = revision

    async def delete_history(self, topic):
        """As retention would: the records go, and the offsets carry on."""
        places = [TopicPartition(self.connection.topic(topic), n) for n in range(self.connection.partitions)]
        async with self.connection.admin() as admin:
            await admin.delete_records({place: RecordsToDelete(-1) for place in places})

    async def check_promises(self, *workers):
        """Stop the load, and check all that needs no `verify`."""
        if load := self._load:
            self._load = None
            await load
        await self.all_bound()
        await self.check_revisions(*workers)
        assert self._revisions.keys() >= self.acknowledged.keys()
        contents = {}
        for command in await self.commands():
            assert contents.setdefault(command["id"], command) == command
            if command["type"] == "pod.bind":
                assert command["data"]["node"] == f"{command['cluster']}-node"
        for worker in workers:
            assert "Traceback" not in worker.log, worker.log

    async def calm(self, *workers):
        """Stop the load and the workers, and check every promise."""
        await self.check_promises(*workers)
        await asyncio.gather(*(worker.stop() for worker in workers))
        for cluster in self.acknowledged:
            verify = ("verify", "--broker", self.connection.broker, "--cluster", cluster)
            done = await asyncio.to_thread(deadreckon, *verify, env=environment(self.connection))
            assert done.returncode == 0, done.stdout + done.stderr


@contextlib.asynccontextmanager
async def running_rig(connection, folder):
    await ensure_topics(connection)
    async with connection.producer() as producer:
        rig = Rig(connection, folder, producer)
        try:
            yield rig
        finally:
            if rig._load:
                rig._load.cancel()
            for worker in rig.workers:
                worker.kill()
                print(f"--- {worker.folder.name}\n{worker.log}")

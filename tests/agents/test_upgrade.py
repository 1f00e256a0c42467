"""From the first release to this one, with the real processes of both, on real Kafka and under load."""

import asyncio
import itertools
import json
import shutil

import pytest

from deadreckon.schemas.stored.versions import FORMAT, LOGIC
from tests.agents import events
from tests.agents.rig import clusters_on, until
from tests.support import story
from tests.support.kafka import environment, records_of
from tests.support.programs import DEADRECKON, deadreckon

pytestmark = pytest.mark.integration

POLICY = {"placement": {"requireLists": False, "strategy": "pack"}, "rooms": {"silenceSeconds": 3600}}
REFUSAL = f"this release reads format 1, not {FORMAT}; upgrade deadreckon"
ROOMS = 8


async def run(rig, *words):
    return await asyncio.to_thread(
        deadreckon, *words, "--broker", rig.connection.broker, env=environment(rig.connection)
    )


async def run_json(rig, *words):
    done = await run(rig, *words, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


async def logs(worker, text):
    async def logged():
        return text in worker.log

    await until(logged, f"{worker.folder.name} logs {text!r}")


class RichCluster:
    """A cluster with a policy, a fleet and stuck pods, whose rows each release must read as the other wrote them."""

    def __init__(self, rig, name):
        self.rig, self.name = rig, name
        self._rounds = itertools.count()

    async def sent(self, kind, at_least=1, **fields):
        async def found():
            ours = [each for each in await self.rig.commands() if (each["cluster"], each["type"]) == (self.name, kind)]
            data = [each["data"] for each in ours if fields.items() <= each["data"].items()]
            return data if len(data) >= at_least else None

        return await until(found, f"{kind} {fields}")

    async def declare(self):
        await self.rig.send("control", self.name, story.event("policy.changed", **POLICY))
        await self.rig.send("rooms", self.name, story.fleet("v1", ROOMS))
        rooms = {each["room"] for each in await self.sent("room.create", ROOMS)}
        await self.rig.send("pods", self.name, [story.room_pod(room, on=f"{self.name}-node") for room in rooms])
        await self.rig.send("rooms", self.name, [story.ping(room) for room in rooms])
        await self.sent("fleet.status", ready=ROOMS)

    async def exercise(self):
        """A stuck pod, a new match, the first match's request again, and a policy for the next worker to find."""
        number = next(self._rounds)
        policy = {**POLICY, "permits": {"timeoutSeconds": 100 + number}}
        await self.rig.send("control", self.name, story.event("policy.changed", **policy))
        await self.rig.send("pods", self.name, story.pod(f"stuck-{number}", 10**6))
        await self.rig.send("rooms", self.name, [story.ask(f"match-{number}"), story.ask("match-0")])
        await self.sent("pod.unschedulable", name=f"stuck-{number}")
        await self.sent("room.allocate", request=f"match-{number}")
        await self.sent("room.allocate", number + 2, request="match-0")
        await self.rig.all_bound()

    async def check_allocations(self):
        answers = {(each["request"], each["room"], each["host"]) for each in await self.sent("room.allocate")}
        requests, rooms, _ = map(set, zip(*answers, strict=True))
        assert len(answers) == len(requests) == len(rooms) == next(self._rounds)


async def check_untroubled(rig, *workers):
    """Counters start again with each process, so look before one stops."""
    await rig.check_revisions(*workers)
    for worker in workers:
        # A released standby can miss rows whoever wrote them, and then rebuilds.
        troubles = (
            "histories_lost",
            "dead_letters",
            *(("rebuilds", "repairs") if worker.program == DEADRECKON else ()),
        )
        assert {name: await worker.count(name) for name in troubles} == dict.fromkeys(troubles, 0), worker.log
        assert not any((await worker.metric("halted")).values()), worker.log


async def test_released_workers_are_replaced_rolled_back_and_raised_with_nothing_lost(rig, released):
    clusters = clusters_on(0, 0, 1)
    rich = RichCluster(rig, clusters[0])
    await rig.found(*clusters)
    await rig.add_pods(rich.name)
    [oldest_pod] = rig.acknowledged[rich.name]
    rig.start_load(*clusters)
    workers = first, second = rig.worker("--standbys=1", program=released), rig.worker("--standbys=1", program=released)
    await asyncio.gather(first.serves(1), second.serves(1))
    await rich.declare()
    await rich.exercise()

    async def replace(worker, program):
        """The other worker takes over from its standby copy, and gives a partition back."""
        [other] = set(workers) - {worker}
        await check_untroubled(rig, *workers)
        await worker.stop()
        await other.serves(2)
        if worker.program == released:
            # Its standby copy may lack rows. The next test keeps the tables of one that was never a standby.
            shutil.rmtree(worker.tables)
        worker.start(program)
        await rich.exercise()
        await asyncio.gather(worker.serves(1), other.serves(1))
        assert await worker.count("rebuilds") == 0, "each release reads the tables as the other wrote them"

    await replace(first, DEADRECKON)
    refused = await run(rig, "upgrade", "--all-clusters", "--wait=1")
    assert refused.returncode == 1
    assert f"these workers do not know logic {LOGIC}: " in refused.stderr
    assert refused.stderr.splitlines()[-1].count("(logic 1)") == 1
    await replace(second, DEADRECKON)
    await replace(first, released)
    # So that the worker that was rolled back serves every cluster for a while.
    await replace(second, DEADRECKON)
    status = await run_json(rig, "upgrade", "--status")
    assert status["clusters"] == dict.fromkeys(clusters, 1)
    assert sorted(worker["logic"] for worker in status["workers"]) == [1, LOGIC]
    await replace(first, DEADRECKON)

    raised = await run_json(rig, "upgrade", "--all-clusters", "--workers=2")
    assert (raised["raisedFrom"], raised["clusters"]) == (dict.fromkeys(clusters, 1), dict.fromkeys(clusters, LOGIC))
    await rich.exercise()
    assert await first.metric("logic") | await second.metric("logic") == dict.fromkeys(clusters, LOGIC)
    await check_untroubled(rig, *workers)

    # Too late for a rollback: the released worker says why, and leaves the input for a worker that can read the rest.
    await asyncio.gather(first.stop(), second.stop())
    written = [await records_of(rig.connection, topic) for topic in ("journal", "commands")]
    first.start(released)
    for partition in (0, 1):
        await logs(first, f"partition {partition} starts again: format: {REFUSAL}")
    assert await first.get("/readyz") is None
    await first.stop()
    assert [await records_of(rig.connection, topic) for topic in ("journal", "commands")] == written

    first.start()
    await first.serves(2)
    await rich.exercise()
    await rich.check_allocations()
    await check_untroubled(rig, first)
    assert "Traceback" not in second.log
    await rig.calm(first)

    for cluster in clusters:
        entries = await rig.entries(cluster)
        versions = [version for version, _ in itertools.groupby((each["logic"], each["format"]) for each in entries)]
        assert versions == [(1, 1), (LOGIC, FORMAT)]
        assert "history.lost" not in {fact["type"] for entry in entries for fact in entry["events"]}
    verdict, why = await asyncio.gather(
        run_json(rig, "verify", "--cluster", rich.name),
        run_json(rig, "why", f"pod/{oldest_pod}", "--cluster", rich.name),
    )
    assert (verdict["verified"], verdict["logics"]) == (True, [1, LOGIC])
    assert verdict["matched"] > len(rig.acknowledged[rich.name])
    assert f"{rich.name}-node" in why["headline"]
    assert {(each["type"], each["provenance"]) for each in why["commands"]} == {("pod.bind", "sent")}


async def test_a_cluster_created_among_mixed_workers_waits_for_a_new_one_and_holds_up_no_other(rig, released):
    old, young = clusters_on(0, 0)
    await rig.found(old)
    await rig.add_pods(old)
    worker = rig.worker(program=released)
    await rig.all_bound()
    await worker.stop()

    worker.start()
    await rig.found(young)
    await rig.add_pods(young)
    await rig.all_bound()
    assert await worker.metric("logic") == {old: 1, young: LOGIC}
    await check_untroubled(rig, worker)
    await worker.stop()

    worker.start(released)
    await rig.send("pods", young, events.pod("waits"))
    await rig.add_pods(old)
    await rig.all_bound()
    assert await worker.metric("halted") == {old: 0, young: 1}
    assert REFUSAL in worker.log
    await worker.stop()
    assert "waits" not in str(await rig.commands())
    assert (await run_json(rig, "upgrade", "--status"))["clusters"] == {old: 1, young: LOGIC}

    rig.acknowledged[young].add("waits")
    successor = rig.worker()
    await successor.serves(2)
    assert await successor.metric("logic") == {old: 1, young: LOGIC}
    await check_untroubled(rig, successor)
    await rig.calm(successor)


async def test_an_old_worker_beside_a_new_one_is_named_and_trips_the_alert_until_it_is_stopped(rig, released):
    clusters = clusters_on(0, 1)
    await rig.found(*clusters)
    new = rig.worker()
    await new.serves(2)
    await rig.add_pods(clusters[0])
    await rig.add_pods(clusters[1])
    await rig.all_bound()

    old = rig.worker(program=released)
    await logs(old, f"starts again: format: {REFUSAL}")
    await new.serves(1)
    [(held, is_ready)] = (await old.metric("partition_ready")).items()
    assert (is_ready, await old.get("/readyz")) == (0, None)
    # The alert takes the highest value of any worker, so no other may speak for this partition.
    assert held not in await new.metric("partition_ready")
    status = await run(rig, "upgrade", "--status")
    assert (status.returncode, f"(logic 1) with partition {held}. Stop them" in status.stderr) == (1, True)

    await rig.add_pods(clusters[int(held)])
    await old.stop()
    await rig.all_bound()
    assert (await run(rig, "upgrade", "--status")).returncode == 0

"""A worker on real Kafka, fed by a plain aiokafka producer."""

import asyncio
import itertools

import orjson
import pytest
from aiokafka.admin import NewTopic
from faust.types import TP

from deadreckon.agents.decider.agent import DeciderAgent
from deadreckon.agents.runtime.metrics import metric_names
from deadreckon.agents.runtime.worker import Worker
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.dead_letters import assemble
from deadreckon.streams.sink import KafkaSink
from tests.agents.events import node, pod
from tests.agents.rig import NO_LISTS, clusters_on, until
from tests.cluster.support import running
from tests.support import story
from tests.support.kafka import environment, records_of
from tests.support.programs import deadreckon, free_port
from tests.support.story import fleet

pytestmark = pytest.mark.integration


async def test_events_are_acted_on_however_they_are_sent_and_bad_ones_do_not_stop_the_stream(rig):
    theirs = f"{rig.connection.prefix}theirs"
    async with rig.connection.admin() as admin:
        await admin.create_topics([NewTopic(theirs, 3, 1)])
    worker = rig.worker("--input-topic", theirs)
    (east,) = clusters_on(0)
    await rig.found(east, "default")
    await worker.serves(2)

    await rig.send("control", east, {"type": "actuator.heartbeat", "data": {}})
    await rig.send("rooms", east, fleet("v1", 0))
    await rig.send("pods", east, pod("keyed"))
    await rig.send("pods", east, pod("keyed-on-the-wrong-partition"), partition=1)
    await rig.send("pods", east, pod("binary")["data"], headers=[("ce_type", b"pod.observed")])
    await rig.send("pods", east, {"type": "ADDED", "object": {"kind": "Pod", **pod("watched")["data"]}})
    await rig.send("pods", east, b"\xff not JSON")
    await rig.send("pods", east, None)
    await rig.send("pods", east, [{"type": "pod.observd", "data": {}}, pod("beside-a-bad-event")])
    await rig.send("theirs", east, pod("on-their-topic"), partition=2)
    for partition in (0, 1):
        await rig.send("pods", None, {**pod(f"unkeyed-{partition}"), "cluster": east}, partition=partition)
        await rig.send("pods", None, pod(f"unnamed-{partition}"), partition=partition)
    rig.acknowledged[east] |= {"keyed", "keyed-on-the-wrong-partition", "binary", "watched", "beside-a-bad-event"}
    rig.acknowledged[east] |= {"on-their-topic", "unkeyed-0", "unkeyed-1"}
    rig.acknowledged["default"] |= {"unnamed-0", "unnamed-1"}
    await rig.all_bound()

    letters = list(assemble(await records_of(rig.connection, "dead-letters")))
    assert [letter.value for letter in letters[:2]] == [b"\xff not JSON", None]
    assert "did you mean pod.observed" in letters[2].cause
    assert await worker.count("dead_letters") == len(letters) == 3
    assert [record.value for record in await records_of(rig.connection, "theirs")] == [
        orjson.dumps(pod("on-their-topic"))
    ]
    assert await worker.metric("assumed_pods") == {east: 8, "default": 2}
    exported = await worker.get("/metrics")
    # A pool's series come with the pool.
    assert [name for name in metric_names() if f"\n{name}" not in exported and f"TYPE {name}" not in exported] == []
    assert f'deadreckon_mode{{cluster="{east}",mode="live"}} 1.0' in exported

    arguments = ("worker", "--data-dir", worker.folder, "--listen", free_port())
    second = deadreckon(*arguments, env=environment(rig.connection))
    assert second.returncode == 2
    assert "another worker uses" in second.stderr
    await rig.calm(worker)


async def test_a_restart_continues_from_the_tables_without_a_rebuild_or_a_repeat(rig):
    worker = rig.worker()
    await rig.found("east")
    await rig.add_pods("east", 20)
    await rig.all_bound()
    await rig.check_revisions(worker)
    await worker.stop()

    # The tables alone must do.
    await rig.delete_history("snapshots")
    await rig.add_pods("east", 5)
    worker.start()
    await rig.all_bound()

    async def has_all_pods():
        return await worker.metric("assumed_pods") == {"east": 25}

    await until(has_all_pods, "the model has the pods of both runs")
    ids = [command["id"] for command in await rig.commands()]
    assert len(ids) == len(set(ids))
    assert await worker.count("rebuilds") == 0
    assert await worker.count("events") == 5
    await rig.calm(worker)


async def test_what_happened_is_counted_once_though_the_next_worker_decides_it_again(rig):
    worker = rig.worker()
    await rig.send("control", "east", [NO_LISTS, story.node("n")])

    async def preempt(victim, urgent, priority):
        await rig.send("pods", "east", story.pod(urgent, 8, priority=priority))

        async def is_evicted():
            return any(each["type"] == "pod.evict" and each["data"]["name"] == victim for each in await rig.commands())

        await until(is_evicted, f"{victim} is evicted")
        await rig.send("pods", "east", story.gone(story.pod(victim, 8, on="n")))
        rig.acknowledged["east"].add(urgent)
        await rig.all_bound()
        failure = story.event("vm.failed", uid=victim)
        await rig.send("pods", "east", [failure, failure, story.pod(urgent, 8, priority=priority, on="n")])

        async def has_waited():
            return await worker.metric("pod_wait_seconds_count") == {"east": 1}

        await until(has_waited, "one wait is counted")
        assert {
            'deadreckon_evictions_total{cause="preemption",cluster="east"} 1.0',
            'deadreckon_preemptions_total{cluster="east"} 1.0',
            'deadreckon_hook_failures_total{cluster="east",hook="launcher"} 1.0',
        } <= set((await worker.get("/metrics")).splitlines())

    await rig.send("pods", "east", story.pod("low", 8, on="n"))
    await preempt("low", "high", 1)
    worker.kill()
    worker.start()
    await worker.serves(2)
    await preempt("high", "highest", 2)


async def test_a_fetch_under_way_takes_no_record_once_every_partition_is_paused(rig):
    """Faust pauses them all just before it starts a standby, and would drop the standby's first rows."""
    worker = Worker(rig.connection, rig.folder)
    running = asyncio.create_task(worker.run())

    async def is_ready():
        return worker.ready

    try:
        await until(is_ready, "the worker is ready")
        consumer, place = worker._app.consumer, TP(rig.connection.topic("pods"), 0)
        for _ in range(5):
            consumer.pause_partitions(consumer.assignment())
            offset = (await rig.send("pods", "east", [], partition=0)).offset
            await asyncio.sleep(0.5)
            assert await consumer.in_thread(consumer.client.position(place)) == offset
            consumer.resume_partitions([place])

            async def fetched(offset=offset):
                return await consumer.in_thread(consumer.client.position(place)) > offset

            await until(fetched, "the record is fetched")
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_shortcuts_pause_the_fetch_and_lose_nothing_to_another_producer_or_a_rebalance(rig):
    worker, numbers = Worker(rig.connection, rig.folder / "in-process"), itertools.count()
    clusters = clusters_on(0, 1)

    async def paused():
        consumer = worker._app.consumer

        async def ask():
            return {place.topic.removeprefix(rig.connection.prefix) for place in consumer.client.paused()}

        return await consumer.in_thread(ask())

    async def flow(cluster):
        async with KafkaSink(rig.connection, cluster, shortcuts=worker.shortcuts) as sink:
            while flowing:
                await sink.send([node("spare")])
                await sink.send([pod(name := f"short-{next(numbers)}")])
                rig.acknowledged[cluster].add(name)
                await asyncio.sleep(0.05)

    async def is_paused():
        return worker.ready and await paused() == {"pods", "journal"}

    async def is_fetching():
        return not await paused()

    await rig.found(*clusters)
    flowing = True
    async with running(worker.run()):
        flows = asyncio.gather(*map(flow, clusters))
        await until(is_paused, "the fetches of pods and the journal are paused, and that of nodes is not")
        await rig.add_pods(clusters[0])
        await rig.all_bound()
        await rig.worker().serves(1)
        await rig.all_bound()
        flowing = False
        await flows
        await until(is_fetching, "the fetches are resumed")
        await rig.decides_again()
    for cluster in clusters:
        journalled = [fact for entry in await rig.entries(cluster) for fact in entry["events"]]
        offsets = [fact["source"][2] for fact in journalled if fact["type"] == "pod.observed"]
        assert list(dict.fromkeys(offsets)) == list(range(len(rig.acknowledged[cluster])))


async def test_faust_fetches_the_journal_from_where_the_decider_has_got_to(rig, monkeypatch):
    offered, offer = [], DeciderAgent.offer
    monkeypatch.setattr(
        DeciderAgent, "offer", lambda agent, record: (offered.append(record.offset), offer(agent, record))
    )
    worker, (east,) = Worker(rig.connection, rig.folder), clusters_on(0)

    async def append(padding=0):
        entry = Entry(east, -1, 1, [], False, live=True).encode() + b" " * padding
        return (await rig.send("journal", east, entry)).offset

    async def is_ready():
        return worker.ready

    async def has_decided_it():
        return worker._app.assignment.runners[0].decider.fold.position > newest

    # Each takes a fetch of its own.
    old = [await append(600_000) for _ in range(30)]
    async with running(worker.run()):
        await until(is_ready, "the worker is ready")
        newest = await append()
        await until(has_decided_it, "another sequencer's entry is decided")
    assert newest in offered
    assert old[-1] not in offered

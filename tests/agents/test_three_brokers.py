"""Kafka's own faults, under load on three brokers. Each ends with nothing lost and `verify` clean."""

import asyncio
import contextlib
import subprocess
from dataclasses import replace

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import ensure_topics
from tests.agents.events import pod
from tests.agents.rig import clusters_on, running_rig, until
from tests.support.kafka import require_java, soon
from tests.support.kafka_acls import tools_classpath
from tests.support.kafka_cluster import three_brokers

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with three_brokers(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture
async def cluster(brokers):
    """Whole again, whatever the last test did."""
    await whole_again(brokers)
    return brokers


async def whole_again(cluster):
    await asyncio.to_thread(cluster.start)
    await until(cluster.in_sync, "all replicas are in sync")


@contextlib.asynccontextmanager
async def busy_worker(cluster, folder):
    """The worker goes through the proxies, and the test does not."""
    async with running_rig(cluster.direct.connection(session_seconds=6), folder) as rig:
        clusters = clusters_on(0, 1)
        await rig.found(*clusters)
        rig.start_load(*clusters)
        worker = rig.worker("--broker", cluster.proxied.address)
        await worker.serves(2)
        await rig.all_bound()
        yield rig, worker
        await whole_again(cluster)
        await worker.serves(2)
        assert await worker.count("histories_lost") == 0
        await rig.calm(worker)


async def test_a_first_start_with_a_broker_down_makes_full_topics_or_waits_and_names_weak_ones(cluster, caplog):
    stopped, never_seen, weak = (cluster.direct.connection(partitions=1) for _ in range(3))

    async def replicas_of(connection):
        described = await cluster.partitions()
        return {len(each["replicas"]) for (topic, _), each in described.items() if topic.startswith(connection.prefix)}

    await asyncio.to_thread(cluster.brokers[3].stop)
    await soon(ensure_topics(stopped))
    assert await replicas_of(stopped) == {3}

    # Kafka then knows no more of it than of a broker that has yet to start for the first time.
    unregister = ["org.apache.kafka.tools.ClusterTool", "unregister", "--id", "3", "-b", cluster.brokers[1].address]
    command = [require_java(), "-XX:TieredStopAtLevel=1", "-cp", tools_classpath(), *unregister]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    with pytest.raises(BadInput, match=r"should have 3 replicas \(offsets.topic.replication.factor is 3\)"):
        await ensure_topics(replace(never_seen, patience=5))
    assert await replicas_of(never_seen) == set()

    await soon(ensure_topics(replace(weak, replicas=2)))
    assert "should be 3" not in caplog.text
    await soon(ensure_topics(weak))
    assert "the replication factor is 2 and should be 3" in caplog.text

    await soon(asyncio.gather(ensure_topics(never_seen), asyncio.to_thread(cluster.start)), 200)
    assert await replicas_of(never_seen) == {3}


async def journal_leader(cluster, rig):
    return (await cluster.partitions())[rig.connection.topic("journal"), 0]["leader"]


async def round_trip(sink, feed, name):
    await sink.send([pod(name)])
    while name not in [command.data.get("name") for command in await feed.next()]:
        pass


async def test_decisions_go_on_when_connections_go_silent_or_the_journals_leader_freezes_or_dies(cluster, tmp_path):
    async with busy_worker(cluster, tmp_path) as (rig, worker):
        proxied, (name,) = replace(rig.connection, broker=cluster.proxied.address), clusters_on(0)
        async with KafkaSink(proxied, name) as sink, KafkaFeed(proxied, name, "actuator") as feed:
            await soon(round_trip(sink, feed, "before"))
            cluster.go_silent()
            await soon(round_trip(sink, feed, "after"))
        await rig.decides_again()
        assert "has not answered" in worker.log

        cluster.freeze(await journal_leader(cluster, rig))
        await rig.decides_again()
        await whole_again(cluster)

        await asyncio.to_thread(cluster.brokers[await journal_leader(cluster, rig)].kill)
        await rig.decides_again()


async def test_a_rolling_restart_and_a_lost_quorum_lose_nothing_and_the_outage_is_loud(cluster, tmp_path):
    async with busy_worker(cluster, tmp_path) as (rig, worker):
        for broker in cluster.brokers.values():
            await asyncio.to_thread(broker.stop)
            await rig.decides_again()
            await whole_again(cluster)

        for node in (1, 2):
            await asyncio.to_thread(cluster.brokers[node].kill)
        await worker.stalls("cannot reach Kafka")
        assert await worker.metric("stalled") == {None: 1}
        await whole_again(cluster)
        await rig.decides_again()
        assert "error: stalled for" in worker.log
        await until(lambda: worker.get("/healthz"), "/healthz is well again")

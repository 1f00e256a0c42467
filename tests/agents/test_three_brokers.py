"""Kafka's own faults, under load on three brokers. Each ends with nothing lost and `verify` clean."""

import asyncio
import subprocess
from dataclasses import replace

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.streams.topics import ensure_topics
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
    await asyncio.to_thread(brokers.start)
    await until(brokers.in_sync, "all replicas are in sync")
    return brokers


async def test_three_brokers_serve(cluster, tmp_path):
    async with running_rig(cluster.proxied.connection(), tmp_path) as rig:
        clusters = clusters_on(0, 1)
        await rig.found(*clusters)
        rig.start_load(*clusters)
        worker = rig.worker()
        await worker.serves(2)
        assert {len(each["replicas"]) for each in (await cluster.partitions()).values()} == {3}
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

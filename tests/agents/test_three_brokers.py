"""Kafka's own faults, under load on three brokers. Each ends with nothing lost and `verify` clean."""

import asyncio

import pytest

from tests.agents.rig import clusters_on, running_rig, until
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

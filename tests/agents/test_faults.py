"""Real faults under load. Each ends with no acknowledged event lost, one content per command id, and `verify` clean."""

import asyncio
import shutil

import pytest

from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.topics import changelog_topics, ensure_topics
from tests.agents.events import node
from tests.agents.rig import clusters_on, running_rig, until
from tests.support.kafka import Kafka, records_of, require_java

pytestmark = pytest.mark.integration


async def test_clusters_stay_apart_while_workers_join_die_and_leave(rig):
    clusters = clusters_on(0, 0, 1)
    await rig.found(*clusters)
    rig.start_load(*clusters)
    first = rig.worker()
    await first.serves(2)
    await rig.check_revisions(first)

    second = rig.worker()
    await second.serves(1)
    await first.serves(1)
    await rig.all_bound()
    held = [set(await worker.metric("revision")) for worker in (first, second)]
    assert sorted(held, key=len) == [{clusters[2]}, set(clusters[:2])]
    await rig.check_revisions(first, second)

    first.kill()
    await second.serves(2)
    await rig.check_revisions(second)

    first.start()
    await first.serves(1)
    await second.stop()
    await first.serves(2)
    await rig.calm(first)


async def test_a_worker_frozen_past_its_session_does_no_harm_when_it_wakes(rig):
    clusters = clusters_on(0, 1)
    await rig.found(*clusters)
    rig.start_load(*clusters)
    zombie, other = rig.worker(), rig.worker()
    await zombie.serves(1)
    await other.serves(1)
    await rig.check_revisions(zombie, other)

    zombie.freeze()
    await other.serves(2)
    await rig.all_bound()
    await rig.check_revisions(other)
    zombie.thaw()
    await other.serves(1)
    await zombie.serves(1)
    await rig.calm(zombie, other)


async def test_a_lost_or_corrupt_tables_folder_is_restored(rig):
    await rig.found("east")
    rig.start_load("east")
    worker = rig.worker()
    await worker.counts("checkpoints")
    await rig.check_revisions(worker)

    worker.kill()
    shutil.rmtree(worker.tables)
    worker.start()
    await worker.serves(2)
    await rig.check_revisions(worker)

    await worker.stop()
    for file in worker.tables.glob("*/*"):
        file.write_bytes(b"\xde\xad" * 64)
    worker.start()
    await worker.serves(2)
    assert "is damaged" in worker.log
    await rig.calm(worker)


async def test_a_standby_repairs_a_zombies_late_row_and_takes_over_without_a_rebuild(rig):
    clusters = clusters_on(0, 1)
    await rig.found(*clusters)
    for cluster in clusters:
        await rig.add_pods(cluster, 3)
    first = rig.worker()
    await rig.all_bound()
    await first.counts("checkpoints", 2)
    for partition, cluster in enumerate(clusters):
        await rig.send("table-pods", f"{cluster}\0stale", b"{}", partition=partition)

    second = rig.worker()
    # One takes over a spoiled partition. The other keeps its own, and reads the row back in the rebalance.
    for worker in (second, first):
        await worker.counts("rebuilds")
        await worker.serves(1)
    assert "has taken another worker's rows" in first.log

    (cluster,) = await first.metric("revision")
    await rig.send("table-pods", f"{cluster}\0later", b"{}", partition=clusters.index(cluster))
    await second.counts("repairs")
    await first.stop()
    await second.serves(2)
    assert await second.count("rebuilds") == 1
    await rig.calm(second)


async def test_a_broker_restart_loses_nothing_and_one_that_comes_back_empty_is_set_up_again(tmp_path):
    require_java()
    # As Kafka has it by default. A topic made that way would have one partition.
    with LocalBroker(tmp_path / "kafka", settings={"auto.create.topics.enable": "true"}) as broker:
        async with running_rig(Kafka(broker.address).connection(), tmp_path) as rig:
            await rig.found("east")
            rig.start_load("east")
            worker = rig.worker()
            await rig.all_bound()
            await worker.serves(2)
            await rig.check_revisions(worker)

            await asyncio.to_thread(broker.kill)
            await asyncio.to_thread(broker.start)
            await rig.add_pods("east")
            await rig.all_bound()
            await worker.serves(2)
            assert await worker.count("histories_lost") == 0
            await rig.check_promises(worker)

            await asyncio.to_thread(broker.kill)
            shutil.rmtree(broker.data_dir)
            await asyncio.to_thread(broker.start)
            await worker.counts("histories_lost")
            assert "is gone" in worker.log
            # It needs no lists only if the policy has survived.
            rig.acknowledged.clear()
            async with rig.connection.producer() as rig.producer:
                await rig.send("nodes", "east", node("east-node"))
                await rig.add_pods("east")
            await rig.calm(worker)


async def test_a_deleted_topic_that_the_worker_only_writes_is_made_again(rig):
    await rig.found("east")
    await rig.add_pods("east")
    worker = rig.worker()
    await rig.all_bound()
    async with rig.connection.admin() as admin:
        await admin.delete_topics([rig.connection.topic("commands")])
    rig.acknowledged.clear()
    await rig.add_pods("east")

    async def made_again():
        return "commands is gone" in worker.log and await worker.get("/readyz")

    await until(made_again, "the worker has started again")
    await rig.all_bound()
    assert await worker.count("histories_lost") == 0


async def test_a_changelog_that_ends_in_a_transaction_marker_is_restored(rig):
    await rig.found("east")
    await rig.add_pods("east")
    await ensure_topics(rig.connection, changelog_topics(rig.connection))
    async with rig.connection.producer(transactional_id=rig.connection.prefix) as mirror:
        async with mirror.transaction():
            await mirror.send_and_wait(rig.connection.topic("table-pods"), None, key=b"east\0gone", partition=0)
        await mirror.begin_transaction()
        await mirror.send_and_wait(rig.connection.topic("table-nodes"), b"{}", key=b"east\0never", partition=1)
        await mirror.abort_transaction()
    worker = rig.worker()
    await worker.serves(2)
    assert "starts again" not in worker.log
    await rig.calm(worker)


async def test_input_behind_an_open_transaction_is_a_stall(rig, monkeypatch):
    monkeypatch.setenv("DEADRECKON_STALL_SECONDS", "5")
    await rig.found("east")
    await rig.add_pods("east")
    worker = rig.worker()
    await rig.all_bound()
    async with rig.connection.producer(transactional_id=rig.connection.prefix, transaction_timeout_ms=600_000) as hung:
        await hung.begin_transaction()
        await hung.send_and_wait(rig.connection.topic("pods"), b"[]", key=b"east")
        await rig.add_pods("east")
        await worker.stalls(f"open transaction holds up {rig.connection.topic('pods')}")
        await hung.abort_transaction()
    await until(lambda: worker.get("/healthz"), "/healthz is well again")
    await rig.calm(worker)


async def test_deleted_history_is_bridged_by_a_snapshot_or_else_declared_lost(rig):
    await rig.found("east")
    await rig.add_pods("east", 3)
    worker = rig.worker()
    await rig.all_bound()
    await worker.counts("snapshots")
    await rig.check_revisions(worker)
    await worker.stop()

    # Without any tables, the snapshot and the journal after it give the same model.
    shutil.rmtree(worker.tables)
    async with rig.connection.admin() as admin:
        await admin.delete_topics([rig.connection.topic("table-pods"), rig.connection.topic("table-revision")])
    worker.start()
    await worker.serves(2)
    assert await worker.metric("assumed_pods") == {"east": 3}
    assert (await worker.count("rebuilds"), await worker.count("histories_lost")) == (1, 0)
    await rig.check_revisions(worker)
    await worker.stop()

    # Input that was never read is another matter.
    await rig.add_pods("east")
    await rig.delete_history("pods")
    worker.start()
    await worker.counts("histories_lost")
    await worker.serves(2)
    (reset,) = [entry for entry in await rig.entries("east") if "history.lost" in str(entry["events"])]
    assert reset["events"][0]["type"] == "history.lost"
    assert reset["events"][0]["data"]["policy"]["placement"]["requireLists"] is False
    assert "lost history" in worker.log
    assert await worker.metric("pods") == {"east": 0}
    assert await records_of(rig.connection, "dead-letters") == []

    rig.acknowledged.clear()
    await rig.found("east")
    await rig.add_pods("east", 2)
    await rig.calm(worker)

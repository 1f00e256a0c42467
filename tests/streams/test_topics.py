import asyncio
from dataclasses import replace

import pytest
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.structs import TopicPartition

from deadreckon.console.cli.publishing import publish
from deadreckon.schemas.base import BadInput
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import extent, read_entries
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Message, Refused
from deadreckon.streams.partitions import HistoryGone
from deadreckon.streams.topics import Topic, ensure_topics, our_topics, partition_counts, partition_of
from tests.streams.test_sink import stopped

pytestmark = pytest.mark.integration


async def create(connection, name, partitions=2, **settings):
    configs = {setting.replace("_", "."): value for setting, value in settings.items()}
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(connection.topic(name), partitions, 1, topic_configs=configs)])
    await count_becomes(connection, connection.topic(name), partitions)


async def count_becomes(connection, topic, count):
    while (await partition_counts(connection)).get(topic) != count:
        await asyncio.sleep(0.05)


async def settings_of(connection, name):
    async with connection.admin() as admin:
        (answer,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, connection.topic(name))])
    return {entry[0]: entry[1] for entry in answer.resources[0][4]}


async def test_several_processes_starting_at_once_create_the_topics_as_stated(connection):
    changelogs = [connection.topic("table-pods")]
    assert await asyncio.gather(*(ensure_topics(connection, changelogs) for _ in range(3))) == [2, 2, 2]

    journal = await settings_of(connection, "journal")
    assert (journal["cleanup.policy"], journal["retention.ms"]) == ("delete", str(7 * 86_400_000))
    assert (await settings_of(connection, "snapshots"))["retention.ms"] == str(8 * 86_400_000)
    assert (await settings_of(connection, "table-pods"))["cleanup.policy"] == "compact"


def test_three_replicas_need_two_in_sync():
    assert [Topic("t", 1).settings(replicas)["min.insync.replicas"] for replicas in (1, 2, 3)] == ["1", "1", "2"]


async def test_new_topics_and_producers_follow_the_settings(kafka):
    connection = kafka.connection(partitions=1, replicas=1, max_message_bytes=1_000_000, compression="gzip")
    await ensure_topics(connection)
    assert (await settings_of(connection, "journal"))["max.message.bytes"] == "1000000"

    # Only a codec makes this fit, and table rows have one by default.
    rows = [Message(b"east", bytes(2_000_000))]
    async with KafkaLog(connection) as log:
        assert await log.append(connection.topic("journal"), 0, rows) == [0]
    async with KafkaLog(replace(connection, compression="none")) as log:
        with pytest.raises(Refused):
            await log.append(connection.topic("snapshots"), 0, rows)
    with pytest.raises(BadInput, match=r"DEADRECKON_MAX_MESSAGE_BYTES: .* nothing was sent"):
        await publish(connection, [("east", stopped(1)), ("east", stopped(2, 1_000_000))])


async def test_too_few_brokers_for_the_stated_replicas_make_no_topic_and_weaker_topics_are_named(kafka, caplog):
    connection = kafka.connection(partitions=1, patience=0)
    for stated in ("replicas", "min_insync_replicas"):
        with pytest.raises(BadInput, match=rf"should have 2 replicas \(DEADRECKON_{stated.upper()} is 2\)"):
            await ensure_topics(replace(connection, **{stated: 2}))
    assert not [name for name in await partition_counts(connection) if name.startswith(connection.prefix)]

    await ensure_topics(connection)
    assert "replication factor" not in caplog.text
    await ensure_topics(replace(connection, replicas=3))
    assert "and 10 more topics: the replication factor is 1 and should be 3" in caplog.text
    with pytest.raises(BadInput, match="more than DEADRECKON_REPLICAS"):
        replace(connection, replicas=2, min_insync_replicas=3)


async def test_topics_made_beforehand_are_accepted_and_set_the_partition_count(connection, caplog):
    await create(connection, "pods", 3)
    assert await ensure_topics(replace(connection, partitions=None)) == 3
    assert "pods: max.message.bytes is below" in caplog.text
    with pytest.raises(BadInput, match="DEADRECKON_PARTITIONS: is 2 but the topics have 3"):
        await ensure_topics(connection)
    with pytest.raises(BadInput, match="the input topic elsewhere does not exist"):
        await ensure_topics(replace(connection, partitions=None, extra_topics=("elsewhere",)))


async def test_added_partitions_are_refused_on_one_topic_or_on_all(kafka):
    connection = kafka.connection(partitions=1)
    await ensure_topics(connection)
    connection = replace(connection, partitions=None)
    first, *others = (topic.name for topic in our_topics(connection))
    async with connection.admin() as admin:
        await admin.create_partitions({first: NewPartitions(2)})
        await count_becomes(connection, first, 2)
        with pytest.raises(BadInput, match=f"topic {first} has 2 partitions but .* has 1"):
            await ensure_topics(connection, audit=False)

        await admin.create_partitions({name: NewPartitions(2) for name in others})
        for name in others:
            await count_becomes(connection, name, 2)
        with pytest.raises(BadInput, match=r"made with 1 partitions and now have 2.*another --prefix"):
            await ensure_topics(connection)


@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [
        ("cleanup.policy", "compact", "delete"),
        ("unclean.leader.election.enable", "true", "false"),
        ("min.insync.replicas", "2", "1"),
        ("retention.ms", "1000", "604800000"),
        ("max.message.bytes", "100000", "16777216"),
    ],
)
async def test_a_harmful_setting_is_refused_with_the_command_that_mends_it(kafka, setting, value, remedy):
    connection = kafka.connection(partitions=1)
    await create(connection, "journal", 1, **{setting: value})
    with pytest.raises(BadInput, match=f"journal has {setting}={value}, .* --add-config {setting}={remedy}$"):
        await ensure_topics(connection)


async def test_the_journal_is_read_by_cluster_range_and_time_and_a_gap_is_never_skipped(connection):
    with pytest.raises(BadInput, match="there is no topic"):
        await extent(connection, "east")
    await ensure_topics(connection)
    neighbour = next(name for name in "abcdefgh" if partition_of(name, 2) == partition_of("east", 2))
    future_ms = 4_000_000_000_000
    async with connection.producer() as producer:
        for cluster in ("east", neighbour, "east", "east"):
            entry = Entry(cluster, -1, 0).encode()
            stored = await producer.send_and_wait(connection.topic("journal"), entry, key=cluster.encode())
            assert stored.partition == partition_of(cluster, 2)
            await asyncio.sleep(0.002)

    async def offsets(**range):
        return [entry.offset async for entry in read_entries(connection, "east", **range)]

    assert await offsets() == [0, 2, 3]
    assert await offsets(start=1, end=3) == [2]
    assert await offsets(since=stored.timestamp * 1000) == [3]
    assert await offsets(since=future_ms * 1000) == []

    async with connection.admin() as admin:
        await admin.delete_records({TopicPartition(stored.topic, stored.partition): RecordsToDelete(2)})
    assert await extent(connection, "east") == (2, 4)
    with pytest.raises(HistoryGone, match=r"offset 1 is needed, but .* holds offsets 2 to 3"):
        await offsets(start=1)


@pytest.mark.parametrize("broker", ["", "http://kafka:9092", "kafka:port", "kafka:99999", "me:hunter2@kafka:9092"])
def test_a_malformed_address_is_refused_without_echoing_credentials(broker):
    with pytest.raises(BadInput, match="--broker") as refusal:
        Connection(broker)
    assert "hunter2" not in str(refusal.value)

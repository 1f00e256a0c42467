"""What the `Log` port promises, asked of Kafka and of the log in memory alike."""

import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Gone, Message, batches, bounds
from deadreckon.streams.partitions import open_partition
from deadreckon.streams.topics import ensure_topics
from tests.agents.memory import Bench
from tests.support.kafka import soon

pytestmark = pytest.mark.integration

MESSAGES = [Message(b"east", b"%d" % number, (("number", b"%d" % number),)) for number in range(8)]


@pytest.fixture(params=["kafka", "memory"])
async def filled(request, connection):
    """A log, and a topic whose partition 1 got MESSAGES, each in another millisecond, and has lost the first two."""
    topic = connection.topic("journal")
    async with KafkaLog(connection) as real:
        log = real if request.param == "kafka" else Bench()
        if log is real:
            await ensure_topics(connection)
        for message in MESSAGES:
            await log.append(topic, 1, [message])
            await asyncio.sleep(0.002)
        if log is real:
            async with connection.admin() as admin:
                await admin.delete_records({TopicPartition(topic, 1): RecordsToDelete(2)})
        else:
            log.expire(topic, 2, partition=1)
        yield log, topic


async def read(log, topic, start, end):
    return [record async for batch in batches(log, topic, 1, start, end) for record in batch]


async def test_any_retained_range_reads_as_written_and_no_other(filled):
    log, topic = filled
    assert (await bounds(log, topic, 1), await bounds(log, topic, 0)) == ((2, 8), (0, 0))
    for start, end in ((2, 8), (3, 5), (5, 6), (2, 3)):
        assert [record[:6] for record in await read(log, topic, start, end)] == [
            (topic, 1, offset, *MESSAGES[offset]) for offset in range(start, end)
        ]
    for start in (1, 9):
        with pytest.raises(Gone):
            await read(log, topic, start, 10)


async def test_a_search_by_time_finds_the_first_retained_record_that_is_no_earlier(filled):
    log, topic = filled
    times = {record.offset: record.time for record in await read(log, topic, 2, 8)}
    asked = (-1, times[4], times[4] + 1000, times[7] + 1000)
    assert [await log.offset_at(topic, 1, time) for time in asked] == [2, 4, 5, None]


async def test_a_partition_ends_where_it_did_on_opening_unless_it_is_followed(connection):
    await ensure_topics(connection)
    topic = connection.topic("journal")
    async with KafkaLog(connection) as log:
        await log.append(topic, 0, MESSAGES[:2])
        async with open_partition(connection, topic, 0) as partition:
            await log.append(topic, 0, MESSAGES[2:3])
            assert [record.offset async for batch in partition.batches() for record in batch] == [0, 1]
            following = partition.batches(partition.end, follow=True)
            assert [record.offset for record in await soon(anext(following))] == [2]
            await log.append(topic, 0, MESSAGES[3:4])
            assert [record.offset for record in await soon(anext(following))] == [3]


async def test_a_range_that_takes_several_reads_comes_whole_and_ends_where_asked(connection):
    await ensure_topics(connection)
    topic = connection.topic("journal")
    async with KafkaLog(connection) as log:
        await log.append(topic, 0, MESSAGES * 200)
    async with open_partition(connection, topic, 0) as partition:
        for start, end in ((3, 1203), (1203, 1600), (0, 500), (500, 501)):
            offsets = [record.offset async for batch in partition.batches(start, end) for record in batch]
            assert offsets == list(range(start, end))

import asyncio

import orjson
import pytest
from aiokafka.admin import NewTopic

from deadreckon.schemas.base import BadInput
from deadreckon.streams.limits import BATCH_BYTES, MAX_RECORD_BYTES
from deadreckon.streams.records import read_record
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import partition_of
from tests.support.kafka import records_of, soon

pytestmark = pytest.mark.integration


def stopped(uid, padding=0):
    return {"type": "vm.stopped", "data": {"uid": str(uid), "reason": "x" * padding}}


def uids(records):
    return [each.fact["data"]["uid"] for r in records for each in read_record(r.key, r.value, r.headers)]


async def test_a_lone_event_is_a_complete_cloudevent_on_its_topic_keyed_by_its_cluster(connection):
    async with KafkaSink(connection, "east") as sink:
        await sink.send([stopped(1), {"type": "clock.ticked"}])

    (record,) = await records_of(connection, "vms")
    event = orjson.loads(record.value)
    assert (record.key, record.partition) == (b"east", partition_of("east", 2))
    assert event.keys() == {"specversion", "id", "source", "type", "time", "datacontenttype", "cluster", "data"}
    assert (event["specversion"], event["cluster"]) == ("1.0", "east")
    (tick,) = await records_of(connection, "control")
    assert orjson.loads(tick.value)["id"] != event["id"]


async def test_concurrent_senders_share_records_of_bounded_size_and_keep_their_order(connection):
    async with KafkaSink(connection, "east") as sink:
        await soon(asyncio.gather(*(sink.send([stopped(number, 1000)]) for number in range(2000))))

    records = await records_of(connection, "vms")
    assert uids(records) == [str(number) for number in range(2000)]
    assert len(records) < 10
    assert max(len(record.value) for record in records) <= BATCH_BYTES + 2


async def test_an_event_above_the_limit_is_refused_before_any_of_its_batch_is_sent(connection):
    async with KafkaSink(connection, "east") as sink:
        with pytest.raises(BadInput, match=f"above the limit of {MAX_RECORD_BYTES}"):
            await sink.send([stopped("small"), stopped("huge", MAX_RECORD_BYTES)])
        await sink.send([stopped("large", MAX_RECORD_BYTES - 1000)])

    assert uids(await records_of(connection, "vms")) == ["large"]


async def test_the_sink_goes_on_after_a_topic_refuses_an_event(connection):
    async with connection.admin() as admin:
        await admin.create_topics([NewTopic(connection.topic("vms"), 2, 1)])
    async with KafkaSink(connection, "east") as sink:
        await sink.send([stopped("before")])
        with pytest.raises(BadInput, match=r"Kafka refused \d+ bytes for .*vms"):
            await soon(sink.send([stopped("large", 2 * 2**20)]))
        await soon(sink.send([stopped("after")]))

    assert uids(await records_of(connection, "vms")) == ["before", "after"]

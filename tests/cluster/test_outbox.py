"""What Kafka refuses for its size is published in a form that still counts."""

import asyncio
import dataclasses

import pytest

from deadreckon.cluster.outbox import Outbox
from deadreckon.schemas.objects import trim
from deadreckon.streams.limits import LEAST_MESSAGE_BYTES
from deadreckon.streams.records import read_record, to_journal
from deadreckon.streams.sink import KafkaSink
from tests.cluster.support import running
from tests.support.kafka import records_of
from tests.support.story import Story, fleet, node, pod

pytestmark = pytest.mark.integration


async def test_a_pod_too_large_for_kafka_is_still_charged_and_such_a_fleet_is_refused(connection):
    odd = pod("odd", 3, on="n1", tolerations=[{"key": f"example.com/k{number}"} for number in range(50_000)])
    odd["data"]["spec"]["containers"][0]["image"] = "x" * 1_300_000
    declared = fleet("v1", 1)
    declared["data"]["template"]["spec"]["containers"][0]["image"] = "x" * 1_300_000
    async with KafkaSink(dataclasses.replace(connection, max_message_bytes=LEAST_MESSAGE_BYTES), "test") as sink:
        outbox = Outbox(sink, 0)

        async def send():
            async with outbox.sending():
                await asyncio.Future()

        async with running(send()), asyncio.timeout(60):
            await outbox.put([{**odd, "data": trim("Pod", odd["data"])}, declared])
            await outbox.flush()
    records = [*await records_of(connection, "pods"), *await records_of(connection, "rooms")]
    facts = [{"fact": to_journal(each).fact} for record in records for each in read_record(record.key, record.value)]
    story = Story(node("n1", 4), *facts, pod("big", 2), pod("small", 1))
    assert story.placed == {"small": "n1"}
    assert {(each.name, each.code) for each in story.sent("object.warn")} == {("odd", "OverLimit"), ("duel", "Refused")}

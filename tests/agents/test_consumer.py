import asyncio
import gc

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.protocol.commit import OffsetCommitRequest

from deadreckon.agents.runtime.consumer import group_consumer
from deadreckon.streams.topics import ensure_topics
from tests.agents.rig import until

pytestmark = pytest.mark.integration


@pytest.fixture
async def expired_member(connection):
    """A consumer whose commits look, to the broker, like those of a member whose session has expired."""
    await ensure_topics(connection)
    consumer = group_consumer(connection, connection.topic("workers"), RoundRobinPartitionAssignor)
    consumer.subscribe([connection.topic("pods")])
    async with consumer:
        send = consumer._coordinator._send_req
        consumer.on_commit = lambda: None

        async def send_as_expired(request):
            if isinstance(request, OffsetCommitRequest):
                request._consumer_id = "expired"
                consumer.on_commit()
            return await send(request)

        consumer._coordinator._send_req = send_as_expired
        yield consumer


async def test_a_commit_that_is_refused_raises(expired_member, connection):
    with pytest.raises(errors.CommitFailedError):
        await expired_member.commit({TopicPartition(connection.topic("pods"), 0): 0})


async def test_a_commit_that_is_cancelled_and_then_refused_leaves_no_failure_uncollected(
    expired_member, connection, caplog
):
    uncollected, deadline = [], asyncio.timeout(None)
    asyncio.get_running_loop().set_exception_handler(lambda _, context: uncollected.append(context))
    expired_member.on_commit = lambda: deadline.reschedule(0)
    with pytest.raises(TimeoutError):
        async with deadline:
            await expired_member.commit({TopicPartition(connection.topic("pods"), 0): 0})

    async def refused():
        return "OffsetCommit failed" in caplog.text

    await until(refused, "the broker has refused it")
    await asyncio.sleep(0)
    gc.collect()
    assert uncollected == []

import asyncio
import gc

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from deadreckon.agents.runtime.consumer import group_consumer
from deadreckon.streams.topics import ensure_topics
from tests.agents.rig import until


@pytest.mark.integration
async def test_a_commit_that_is_cancelled_and_then_refused_leaves_no_failure_uncollected(connection, caplog):
    await ensure_topics(connection)
    uncollected, topic = [], connection.topic("pods")
    asyncio.get_running_loop().set_exception_handler(lambda _, context: uncollected.append(context))
    consumer = group_consumer(connection, connection.topic("workers"), RoundRobinPartitionAssignor)
    consumer.subscribe([topic])
    async with consumer:
        coordinator, offsets = consumer._coordinator, {TopicPartition(topic, 0): 0}

        deadline, send = asyncio.timeout(None), coordinator._send_req

        async def send_and_time_out(request):
            if "OffsetCommit" in type(request).__name__:
                coordinator._send_req = send
                deadline.reschedule(0)
            return await send(request)

        coordinator._send_req = send_and_time_out
        # To the broker, that is what a member is once its session has expired.
        coordinator.member_id = "expired"
        with pytest.raises(TimeoutError):
            async with deadline:
                await consumer.commit(offsets)

        async def rejoined():
            subscription = consumer._subscription.subscription
            return coordinator.member_id not in ("", "expired") and not coordinator.need_rejoin(subscription)

        await until(rejoined, "it is a member again")
        gc.collect()
        assert ("OffsetCommit failed" in caplog.text, uncollected) == (True, [])

        coordinator.member_id = "expired"
        with pytest.raises(errors.CommitFailedError):
            await consumer.commit(offsets)

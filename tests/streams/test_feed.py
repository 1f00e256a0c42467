import asyncio
import contextlib
import itertools
import subprocess
import sys
import time

import orjson
import pytest

from deadreckon.schemas.commands import Command
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.journal import extent, read_commands
from deadreckon.streams.kafka_log import KafkaLog
from deadreckon.streams.log import Message
from deadreckon.streams.shortcuts import Shortcuts
from deadreckon.streams.topics import ensure_topics, partition_of
from tests.support.kafka import soon

pytestmark = pytest.mark.integration


def bind(offset, index=0, cluster="east", *, at=None, shadow=False):
    return Command("pod.bind", {"uid": f"{offset}-{index}"}, cluster, offset, index, at or offset + 1, shadow)


async def publish(connection, *records):
    """A list becomes one record."""
    await ensure_topics(connection, audit=False)
    async with connection.producer() as producer:
        for record in records:
            several = isinstance(record, list)
            value = orjson.dumps([each.to_json() for each in record] if several else record.to_json())
            key = (record[0] if several else record).cluster.encode()
            await producer.send_and_wait(connection.topic("commands"), value, key=key)


async def take(feed, count):
    found = []
    while len(found) < count:
        found += await soon(feed.next())
    return found


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


async def test_a_new_group_gets_its_own_clusters_commands_once_and_no_shadow_ones(connection):
    neighbour = next(name for name in "abcdefgh" if partition_of(name, 2) == partition_of("east", 2))
    await publish(connection, bind(0), bind(1, cluster=neighbour), [bind(2), bind(2, 1)], bind(3, shadow=True))
    async with connection.producer() as producer:
        await producer.send_and_wait(connection.topic("commands"), b"not a command", key=b"east")
    await publish(connection, bind(0), [bind(2, 1), bind(4)])

    async with KafkaFeed(connection, "east", "actuator") as feed:
        assert await take(feed, 4) == [bind(0), bind(2), bind(2, 1), bind(4)]
        assert await feed.since(0) == [bind(0), bind(2), bind(2, 1), bind(4)]
        assert await feed.since(time.time_ns() // 1000 + 10**9) == []


async def test_a_restart_resumes_at_the_oldest_command_that_is_not_done(connection):
    await publish(connection, bind(0), [bind(1), bind(1, 1), bind(1, 2)], bind(2))
    async with KafkaFeed(connection, "east", "actuator") as feed:
        for command in await take(feed, 5):
            if command != bind(1, 1):
                feed.done(command)

    async with KafkaFeed(connection, "east", "actuator") as feed:
        again = await take(feed, 3)
        assert again == [bind(1, 1), bind(1, 2), bind(2)]
        for command in again:
            feed.done(command)

    await publish(connection, bind(1), bind(2), bind(3))
    async with KafkaFeed(connection, "east", "actuator") as feed:
        assert await take(feed, 1) == [bind(3)]


async def test_ids_of_a_journal_that_was_made_anew_are_not_taken_for_repeats(connection):
    await publish(connection, bind(50), bind(0, at=1000), bind(1, at=1000))
    async with KafkaFeed(connection, "east", "actuator") as feed:
        assert [command.offset for command in await take(feed, 3)] == [50, 0, 1]


async def test_a_second_feed_stands_by_until_the_first_leaves(connection):
    await publish(connection, bind(0), bind(1))
    first = await KafkaFeed(connection, "east", "actuator").__aenter__()
    first.done((await take(first, 2))[0])
    async with KafkaFeed(connection, "east", "actuator") as second:
        standing_by = asyncio.create_task(take(second, 2))
        await soon(until(lambda: second._assignments))
        await publish(connection, bind(2))
        assert await take(first, 1) == [bind(2)]
        assert first.leading
        assert not second.leading

        await first.__aexit__()
        assert await standing_by == [bind(1), bind(2)]


HOLDER = """
import asyncio, sys
from deadreckon.streams.connection import Connection
from deadreckon.streams.feed import KafkaFeed

async def main():
    async with KafkaFeed(Connection(sys.argv[1], sys.argv[2], session_seconds=2), "east", "actuator") as feed:
        feed.done((await feed.next())[0])
        await feed.commit()
        print("holding", flush=True)
        await asyncio.sleep(600)

asyncio.run(main())
"""


async def test_a_replacement_takes_over_from_a_feed_that_was_killed(connection):
    await publish(connection, [bind(0), bind(0, 1)])
    command = [sys.executable, "-c", HOLDER, connection.broker, connection.prefix]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        said = holder.stdout.readline()
        holder.kill()
    assert said == b"holding\n"

    async with KafkaFeed(connection, "east", "actuator") as feed:
        assert await take(feed, 1) == [bind(0, 1)]


async def test_a_reader_follows_commands_from_where_the_topic_ended(connection):
    await publish(connection, bind(0))
    _, end = await extent(connection, "east", "commands")
    following = read_commands(connection, "east", start=end, follow=True)
    await publish(connection, bind(1, shadow=True))
    assert await soon(anext(following)) == bind(1, shadow=True)
    await following.aclose()


async def test_shortcuts_skip_and_repeat_nothing_beside_another_producer_and_a_standby(connection):
    shortcuts, topic, numbers = Shortcuts(), connection.topic("commands"), itertools.count()

    async def write(count):
        sent = [bind(next(numbers)) for _ in range(count)]
        for command in sent:
            await log.append(topic, partition_of("east", 2), [Message(b"east", orjson.dumps(command.to_json()))])
        return sent

    async def write_apart():
        await publish(connection, command := bind(next(numbers)))
        return [command]

    async def applies(feed, sent):
        assert await take(feed, len(sent)) == sent
        for command in sent:
            feed.done(command)

    async with KafkaLog(connection, shortcuts=shortcuts) as log, contextlib.AsyncExitStack() as stack:
        async with KafkaFeed(connection, "east", "actuator", shortcuts=shortcuts) as feed:
            await applies(feed, await write(1))
            # Nobody polls meanwhile, so only a shortcut can have brought them.
            sent = await write(5)
            assert len(feed._fetched) == 5
            await applies(feed, sent)
            await applies(feed, await write_apart())
            await applies(feed, await write(5) + await write_apart() + await write(5))
            standby = await stack.enter_async_context(KafkaFeed(connection, "east", "actuator", shortcuts=shortcuts))
            await soon(until(lambda: standby.in_group and feed.in_group and feed.leading))
            await applies(feed, await write(5))
            assert not standby._fetched
            undone = await write(5)
        await applies(standby, undone + await write(5))

"""One cluster's journal entries and commands, read back from Kafka.

Each reader holds a consumer while it is iterated: use `contextlib.aclosing` to leave early. A range is of Kafka
offsets, `start` included and `end` not; `since` is a time, and is matched against when records were written. With no
`end`, a reader stops where the topic ended when it began, unless it is to `follow`.
"""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.commands import Command
from deadreckon.schemas.stored.entry import Entry
from deadreckon.streams.connection import Connection
from deadreckon.streams.log import Record
from deadreckon.streams.partitions import open_cluster

log = logging.getLogger(__name__)


async def read_entries(
    connection: Connection,
    cluster: str,
    *,
    start: int | None = None,
    end: int | None = None,
    since: int | None = None,
    follow: bool = False,
) -> AsyncGenerator[Entry]:
    """Raises HistoryGone if `start` is no longer retained."""
    key = cluster.encode()
    async with aclosing(_batches(connection, "journal", cluster, start, end, since, follow)) as batches:
        async for batch in batches:
            for record in batch:
                if record.key == key:
                    yield entry_in(record)


async def read_commands(
    connection: Connection,
    cluster: str,
    *,
    start: int | None = None,
    end: int | None = None,
    since: int | None = None,
    follow: bool = False,
) -> AsyncGenerator[Command]:
    """As they were published: with repeats, and with shadow commands. Offsets are those of the commands topic."""
    async with aclosing(_batches(connection, "commands", cluster, start, end, since, follow)) as batches:
        async for batch in batches:
            for command in (command for record in batch for command in commands_in(record, cluster)):
                yield command


async def _batches(
    connection: Connection,
    topic: str,
    cluster: str,
    start: int | None,
    end: int | None,
    since: int | None,
    follow: bool,
) -> AsyncGenerator[list[Record]]:
    async with open_cluster(connection, topic, cluster) as partition:
        if since is not None:
            start = max(start or 0, await partition.offset_at(since))
        async for batch in partition.batches(start, end, follow=follow):
            yield batch


async def extent(connection: Connection, cluster: str, topic: str = "journal") -> tuple[int, int]:
    """The oldest retained offset of the cluster's partition, and the next to be written."""
    async with open_cluster(connection, topic, cluster) as partition:
        return partition.first, partition.end


def entry_in(record: Record) -> Entry:
    try:
        return Entry.decode(record.value or b"", record.offset)
    except (ValueError, AttributeError) as error:
        raise BadInput("", f"{_origin(record)} is not a journal entry: {error}") from None


def commands_in(record: Record, cluster: str) -> list[Command]:
    """A record holds one command, or an array of them. Anything else is not ours, and is passed over."""
    if record.key != cluster.encode():
        return []
    try:
        stored = orjson.loads(record.value or b"")
        commands = [Command.from_json(each) for each in (stored if isinstance(stored, list) else [stored])]
    except ValueError as error:
        log.warning("ignoring %s: %s", _origin(record), error)
        return []
    return [command for command in commands if command.cluster == cluster]


def _origin(record: Record) -> str:
    return f"{record.topic} partition {record.partition} offset {record.offset}"

"""The topics: their names and settings, creating those that are missing, and refusing those that would do harm.

Any number of processes may call `ensure_topics` at once. The first record of the `layout` topic fixes the partition
count for good, because a change would move clusters away from their history.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import orjson
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.partitioner import murmur2

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.events import INPUT_TOPICS
from deadreckon.schemas.stored.rows import TABLES
from deadreckon.schemas.stored.versions import OLDEST_FORMAT
from deadreckon.streams import watchdog
from deadreckon.streams.connection import Connection
from deadreckon.streams.limits import MAX_MESSAGE_BYTES
from deadreckon.streams.replication import USUAL_REPLICAS, expected_replicas, usual_min_insync
from deadreckon.streams.retrying import Retry

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 4
TOPICS = (*INPUT_TOPICS, "journal", "commands", "snapshots", "dead-letters")
LAYOUT = "layout"

_HOUR_MS = 3_600_000
# A snapshot must outlive the journal entries that follow it; a dead letter must outlive a holiday.
_EXTRA_RETENTION_HOURS = {"snapshots": 24, "dead-letters": 23 * 24}
_LEAST_RETENTION_MS = 600_000
_KAFKA_DEFAULT_MESSAGE_BYTES = 2**20
_REMIND_SECONDS = 30
_BY_HAND = "`deadreckon kafka-setup` prints the topics and ACLs to make by hand"
# A new topic takes a moment to show in the brokers' metadata.
_UNTIL_VISIBLE = Retry((errors.UnknownTopicOrPartitionError,), first_pause=0.05, growth=1, attempts=300)


class _CannotCreateYet(Exception):
    """It takes another broker, or an administrator."""


@dataclass(frozen=True)
class Topic:
    # With its prefix.
    name: str
    # None for a compacted topic, which keeps each key's last value for ever.
    retention_ms: int | None
    max_message_bytes: int = MAX_MESSAGE_BYTES
    min_insync_replicas: int | None = None

    def settings(self, replicas: int) -> dict[str, str]:
        keeping = (
            # Compaction leaves the open segment alone, and a restore reads all of it.
            {"cleanup.policy": "compact", "segment.bytes": str(4 * MAX_MESSAGE_BYTES)}
            if self.retention_ms is None
            else {"cleanup.policy": "delete", "retention.ms": str(self.retention_ms), "retention.bytes": "-1"}
        )
        return {
            **keeping,
            "max.message.bytes": str(self.max_message_bytes),
            "min.insync.replicas": str(min(self.min_insync_replicas or usual_min_insync(replicas), replicas)),
            "unclean.leader.election.enable": "false",
        }


@lru_cache(maxsize=4096)
def partition_of(cluster: str, partitions: int) -> int:
    """Where a plain Java or aiokafka producer puts a record keyed by the cluster."""
    return int(murmur2(cluster.encode()) & 0x7FFFFFFF) % partitions


def input_topics(connection: Connection) -> list[str]:
    """The full names of what the sequencer reads."""
    return list(dict.fromkeys([*map(connection.topic, INPUT_TOPICS), *connection.extra_topics]))


def changelog_topic(connection: Connection, table: str) -> str:
    return connection.topic(f"table-{table}")


def changelog_topics(connection: Connection) -> list[str]:
    return [changelog_topic(connection, table) for table in TABLES]


def our_topics(connection: Connection, changelogs: Sequence[str] = ()) -> list[Topic]:
    hours = {name: connection.retention_hours + _EXTRA_RETENTION_HOURS.get(name, 0) for name in TOPICS}
    shared = (connection.max_message_bytes, connection.min_insync_replicas)
    logs = [Topic(connection.topic(name), int(hours[name] * _HOUR_MS), *shared) for name in TOPICS]
    return logs + [Topic(name, None, *shared) for name in (connection.topic(LAYOUT), *changelogs)]


async def ensure_topics(connection: Connection, changelogs: Sequence[str] = (), *, audit: bool = True) -> int:
    """Create what is missing and return the partition count. `changelogs` are compacted topics, by full name.

    Without `audit`, topics that all exist are taken as they are, but for their counts being equal. While topics
    cannot be made as they should be, it says so and waits, within the connection's patience.
    """

    ensure = partial(_ensure, connection, topics=our_topics(connection, changelogs), audit=audit)
    began, reminded = time.monotonic(), -float("inf")

    def remind(cause: Exception) -> None:
        nonlocal reminded
        now, wait.what = time.monotonic(), str(cause)
        if connection.patience is not None and now - began >= connection.patience:
            raise BadInput("", str(cause))
        if now - reminded >= _REMIND_SECONDS:
            reminded = now
            log.warning("waiting: %s", cause)

    patiently = Retry((_CannotCreateYet,), first_pause=0.5, longest_pause=2)
    with watchdog.waiting() as wait:
        return await patiently.run(lambda: connection.administer(ensure, "checking the topics"), remind)


async def partition_counts(connection: Connection) -> dict[str, int]:
    """Of every topic that we may see. It creates nothing."""
    found = await connection.administer(_replicas, "listing the topics")
    return {name: len(replicas) for name, replicas in found.items()}


async def _replicas(admin: AIOKafkaAdminClient) -> dict[str, list[int]]:
    """Each topic's replica count per partition. Asking by name could make the broker create a topic."""
    described = await admin.describe_topics()
    return {t["topic"]: [len(each["replicas"]) for each in t["partitions"]] for t in described if t["partitions"]}


async def _ensure(connection: Connection, admin: AIOKafkaAdminClient, topics: list[Topic], audit: bool) -> int:
    existing = await _replicas(admin)
    if audit and (absent := [name for name in connection.extra_topics if name not in existing]):
        raise BadInput("", f"the input topic {absent[0]} does not exist on {connection.broker}")
    count = _common_count(connection, topics, existing)
    if missing := [topic for topic in topics if topic.name not in existing]:
        await _create(connection, admin, missing, count)
        existing = await _UNTIL_VISIBLE.run(lambda: _replicas_including(admin, missing))
        count = _common_count(connection, topics, existing)
    if missing or audit:
        await _check_layout(connection, count)
    if audit:
        await _audit(connection, admin, topics, existing)
    return count


def _common_count(connection: Connection, topics: list[Topic], existing: Mapping[str, list[int]]) -> int:
    counts = {topic.name: len(existing[topic.name]) for topic in topics if topic.name in existing}
    if not counts:
        return connection.partitions or DEFAULT_PARTITIONS
    usual = max(counts, key=lambda name: list(counts.values()).count(counts[name]))
    for name, count in counts.items():
        if count != counts[usual]:
            raise BadInput(
                "",
                f"topic {name} has {count} partitions but {usual} has {counts[usual]}, and all must be equal: "
                f"delete {name} if it holds nothing you need, or start afresh under another --prefix",
            )
    if connection.partitions not in (None, counts[usual]):
        raise BadInput(
            "DEADRECKON_PARTITIONS",
            f"is {connection.partitions} but the topics have {counts[usual]}, and that cannot change: "
            "unset it, or start afresh under another --prefix",
        )
    return counts[usual]


async def _create(connection: Connection, admin: AIOKafkaAdminClient, topics: list[Topic], count: int) -> None:
    """A KRaft cluster also places replicas on a broker that is down, so more are tried than are known to fit."""
    least, reason = await _wanted_replicas(connection, admin)
    for replicas in range(connection.replicas or max(least, USUAL_REPLICAS), least - 1, -1):
        if (created := await _create_with(connection, admin, topics, count, replicas)) is not None:
            break
    else:
        raise _CannotCreateYet(
            f"topic {topics[0].name} should have {least} replicas ({reason or 'one for each broker'}), but Kafka at "
            f"{connection.broker} has fewer brokers: start the others, or set DEADRECKON_REPLICAS to accept fewer"
        )
    # If another process was quicker, `replicas` is only what we would have tried next.
    if (
        created
        and replicas < USUAL_REPLICAS
        and not connection.replicas
        and (replicas > 1 or "," in connection.broker or not reason)
    ):
        log.warning(
            "the new topics have a replication factor of %d, since Kafka shows no more brokers. If it has more, raise "
            "that with kafka-reassign-partitions.sh once they are up; if not, set DEADRECKON_REPLICAS=%d",
            replicas,
            replicas,
        )


async def _wanted_replicas(connection: Connection, admin: AIOKafkaAdminClient) -> tuple[int, str | None]:
    """With the reason, if there is a firm one."""
    if connection.replicas:
        return connection.replicas, f"DEADRECKON_REPLICAS is {connection.replicas}"
    expected, reason = await expected_replicas(admin)
    if (in_sync := connection.min_insync_replicas or 0) > expected:
        return in_sync, f"DEADRECKON_MIN_INSYNC_REPLICAS is {in_sync}"
    return expected, reason


async def _create_with(
    connection: Connection, admin: AIOKafkaAdminClient, topics: list[Topic], count: int, replicas: int
) -> int | None:
    """How many of them we made. None if there are too few brokers."""
    wanted = [NewTopic(topic.name, count, replicas, topic_configs=topic.settings(replicas)) for topic in topics]
    response: Any = await admin.create_topics(wanted)
    for name, code, message in response.topic_errors:
        error = errors.for_code(code)
        if error is errors.InvalidReplicationFactorError:
            return None
        if error.retriable:
            raise error(name)
        if error in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
            raise _CannotCreateYet(
                f"topic {name} is missing on {connection.broker}, or our ACLs hide it, and we are not authorized to "
                f"create it: {_BY_HAND}"
            )
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            remedy = f"set DEADRECKON_REPLICAS or DEADRECKON_MAX_MESSAGE_BYTES to what it allows; {_BY_HAND}"
            raise BadInput("", f"Kafka at {connection.broker} would not create topic {name} ({message}): {remedy}")
    return sum(errors.for_code(code) is errors.NoError for _, code, _ in response.topic_errors)


async def _replicas_including(admin: AIOKafkaAdminClient, topics: list[Topic]) -> dict[str, list[int]]:
    existing = await _replicas(admin)
    if unseen := [topic.name for topic in topics if topic.name not in existing]:
        raise errors.UnknownTopicOrPartitionError(unseen[0])
    return existing


async def _check_layout(connection: Connection, count: int) -> None:
    layout = TopicPartition(connection.topic(LAYOUT), 0)
    async with connection.consumer(fetch_max_wait_ms=20) as consumer:
        consumer.assign([layout])
        if not (await consumer.end_offsets([layout]))[layout]:
            async with connection.producer() as producer:
                record = orjson.dumps({"format": OLDEST_FORMAT, "partitions": count})
                await producer.send_and_wait(layout.topic, record, key=b"layout", partition=0)
            return
        async with asyncio.timeout(15):
            first = orjson.loads((await consumer.getone()).value or b"")["partitions"]
    if first != count:
        raise BadInput(
            "",
            f"the topics {connection.prefix}* were made with {first} partitions and now have {count}, which parts "
            "clusters from their history; Kafka cannot undo that, so start afresh under another --prefix",
        )


async def _audit(
    connection: Connection, admin: AIOKafkaAdminClient, topics: list[Topic], replicas: Mapping[str, list[int]]
) -> None:
    by_name = {topic.name: topic for topic in topics}
    doubts: dict[str, list[str]] = {}
    wanted, reason = await _wanted_replicas(connection, admin)
    for name in by_name:
        if (found := min(replicas[name])) < wanted:
            doubt = (
                f"the replication factor is {found} and should be {wanted} ({reason or 'one for each broker'}), so "
                "losing a broker can lose acknowledged records: add replicas with kafka-reassign-partitions.sh, or "
                f"accept it with DEADRECKON_REPLICAS={found}"
            )
            doubts.setdefault(doubt, []).append(name)
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in by_name]
    responses: list[Any] = await admin.describe_configs(resources)
    for response in responses:
        for code, _, _, name, entries in response.resources:
            if errors.for_code(code).retriable:
                raise errors.for_code(code)(name)
            if code:
                doubts.setdefault("settings that we may not read", []).append(name)
                continue
            settings = {entry[0]: entry[1] for entry in entries}
            _refuse_harm(by_name[name], settings, min(replicas[name]))
            for doubt in _doubts(by_name[name], settings, min(replicas[name])):
                doubts.setdefault(doubt, []).append(name)
    for doubt, names in doubts.items():
        log.warning("%s%s: %s", names[0], f" and {len(names) - 1} more topics" if names[1:] else "", doubt)


def _refuse_harm(topic: Topic, settings: Mapping[str, str], replicas: int) -> None:
    wanted = topic.settings(replicas)

    def number(name: str, default: int) -> int:
        return int(settings.get(name) or default)

    harms = {
        "cleanup.policy": (
            settings.get("cleanup.policy", wanted["cleanup.policy"]) != wanted["cleanup.policy"],
            "would discard records that are still needed",
        ),
        "unclean.leader.election.enable": (
            settings.get("unclean.leader.election.enable") == "true",
            "can lose acknowledged records",
        ),
        "min.insync.replicas": (
            number("min.insync.replicas", 1) > replicas,
            f"is more than its {replicas} replicas",
        ),
        "retention.ms": (
            "retention.ms" in wanted and 0 <= number("retention.ms", -1) < _LEAST_RETENTION_MS,
            "would not outlast a short outage",
        ),
        "max.message.bytes": (
            number("max.message.bytes", MAX_MESSAGE_BYTES) < _KAFKA_DEFAULT_MESSAGE_BYTES * 0.95,
            "is too small for our records",
        ),
    }
    for name, (harmful, why) in harms.items():
        if harmful:
            remedy = f"kafka-configs.sh --alter --topic {topic.name} --add-config {name}={wanted[name]}"
            raise BadInput("", f"topic {topic.name} has {name}={settings[name]}, which {why}: run {remedy}")


def _doubts(topic: Topic, settings: Mapping[str, str], replicas: int) -> list[str]:
    wanted = topic.settings(replicas)
    harms = {
        "max.message.bytes": "a very large object or row will be refused",
        "min.insync.replicas": "losing a broker can lose acknowledged records",
    }
    variables = {"max.message.bytes": "MAX_MESSAGE_BYTES", "min.insync.replicas": "MIN_INSYNC_REPLICAS"}
    return [
        f"{name} is below {wanted[name]}, so {harm}: run kafka-configs.sh --alter --topic TOPIC --add-config "
        f"{name}={wanted[name]}, or accept it with DEADRECKON_{variables[name]}={settings[name]}"
        for name, harm in harms.items()
        if int(settings.get(name) or wanted[name]) < int(wanted[name])
    ]

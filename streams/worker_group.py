"""The workers' consumer group, as Kafka describes it. Each member's client id says which logic it knows."""

import re
from dataclasses import dataclass

from aiokafka import errors

from deadreckon.schemas.base import BadInput
from deadreckon.streams.connection import Connection, Outage, describe, is_refusal

# The first release sends plain "deadreckon".
_CLIENT_ID = re.compile(r"deadreckon-logic-([0-9]{1,9})")
# Kafka's other states have members that are still joining, or none.
_STABLE = "Stable"


def worker_client_id(logic: int) -> str:
    return f"deadreckon-logic-{logic}"


@dataclass(frozen=True, order=True)
class GroupMember:
    # Its address, as the broker sees it.
    host: str
    # The newest that it knows.
    logic: int


@dataclass(frozen=True)
class WorkerGroup:
    members: list[GroupMember]
    is_stable: bool


async def describe_workers(connection: Connection) -> WorkerGroup:
    name = connection.topic("workers")

    async def attempt() -> WorkerGroup:
        try:
            async with connection.admin() as admin:
                (response,) = await admin.describe_consumer_groups([name])
            code, _, state, _, _, members, *_ = response.groups[0]  # type: ignore[attr-defined]
            if code:
                raise errors.for_code(code)
        except errors.KafkaError as error:
            if is_refusal(error):
                raise BadInput("", f"Kafka would not describe the group {name}: {describe(error)}") from None
            raise
        found = [GroupMember(host.removeprefix("/"), _logic_in(client_id)) for _, client_id, host, *_ in members]
        return WorkerGroup(sorted(found), state == _STABLE)

    return await Outage(connection).retry(attempt, (errors.KafkaError, OSError), f"describing the group {name}")


def _logic_in(client_id: str) -> int:
    match = _CLIENT_ID.fullmatch(client_id)
    return int(match[1]) if match else 1

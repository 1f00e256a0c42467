"""The workers' consumer group, as Kafka describes it. Each member's client id says which logic it knows."""

import re
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from deadreckon.streams.connection import Connection

# A 0.1.0 worker sends plain "deadreckon".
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
    # Those that it serves, not those that it stands by for. Kafka gives none during a rebalance.
    partitions: tuple[int, ...]

    def __str__(self) -> str:
        """Partitions tell apart the workers at one address."""
        numbers = ", ".join(map(str, self.partitions))
        served = f"partition{'s' if len(self.partitions) > 1 else ''} {numbers}" if numbers else "no partition"
        return f"{self.host} (logic {self.logic}) with {served}"


@dataclass(frozen=True)
class WorkerGroup:
    members: list[GroupMember]
    is_stable: bool


async def describe_workers(connection: Connection) -> WorkerGroup:
    name = connection.topic("workers")

    async def describe(admin: AIOKafkaAdminClient) -> WorkerGroup:
        (response,) = await admin.describe_consumer_groups([name])
        code, _, state, _, _, members, *_ = response.groups[0]  # type: ignore[attr-defined]
        if code:
            raise errors.for_code(code)
        found = [
            GroupMember(host.removeprefix("/"), _logic_in(client_id), _served(assignment, connection.topic("control")))
            for _, client_id, host, _, assignment in members
        ]
        return WorkerGroup(sorted(found), state == _STABLE)

    return await connection.administer(describe, f"describing the group {name}")


def _logic_in(client_id: str) -> int:
    match = _CLIENT_ID.fullmatch(client_id)
    return int(match[1]) if match else 1


def _served(assignment: bytes, input_topic: str) -> tuple[int, ...]:
    """A standby is assigned only changelogs, so an input topic's partitions are the active ones."""
    assigned = ConsumerProtocolMemberAssignment.decode(assignment).partitions() if assignment else []
    return tuple(sorted(each.partition for each in assigned if each.topic == input_topic))

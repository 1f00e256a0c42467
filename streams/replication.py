"""How many replicas our topics should have.

Metadata lists only the brokers that are up, so one that is down would pass for a smaller cluster. What gives it away:
replicas that it holds, the replication factors that the brokers are set up with, and its seat in the controller quorum.
"""

from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

USUAL_REPLICAS = 3

_FACTORS = ("offsets.topic.replication.factor", "default.replication.factor")
_ROLES, _VOTERS = "process.roles", "controller.quorum.voters"


def usual_min_insync(replicas: int) -> int:
    return 2 if replicas >= 3 else 1


async def expected_replicas(admin: AIOKafkaAdminClient) -> tuple[int, str | None]:
    """As many as the cluster is meant to have brokers, up to the usual number, and what shows that.

    Nothing shows it if there are fewer and we may not read the brokers' settings.
    """
    up = {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}
    if not up:
        raise errors.BrokerNotAvailableError
    if len(up) >= USUAL_REPLICAS:
        return USUAL_REPLICAS, f"{len(up)} brokers are up"
    topics = await admin.describe_topics()
    known = up.union(*(partition["replicas"] for topic in topics for partition in topic["partitions"]))
    settings = await _broker_settings(admin, min(up))
    signs = {f"{name} is {settings[name]}": int(settings[name]) for name in _FACTORS if settings.get(name)}
    if "controller" in settings.get(_ROLES, "") and (voters := settings.get(_VOTERS, "").count("@")):
        signs[f"{_VOTERS} names {voters} nodes"] = voters
    signs[f"it has {len(known)} brokers"] = len(known)
    sign = max(signs, key=signs.__getitem__)
    return min(signs[sign], USUAL_REPLICAS), sign if settings or len(known) >= USUAL_REPLICAS else None


async def _broker_settings(admin: AIOKafkaAdminClient, broker: int) -> dict[str, str]:
    """Empty without DescribeConfigs on the cluster."""
    wanted = ConfigResource(ConfigResourceType.BROKER, str(broker), dict.fromkeys((*_FACTORS, _ROLES, _VOTERS)))
    responses: list[Any] = await admin.describe_configs([wanted])
    code, _, _, _, entries = responses[0].resources[0]
    if errors.for_code(code).retriable:
        raise errors.for_code(code)
    return {entry[0]: entry[1] for entry in entries if entry[1]}

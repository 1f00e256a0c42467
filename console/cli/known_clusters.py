"""Telling an operator that a cluster's name is not one of the journal's."""

import logging
from collections.abc import Sequence

from deadreckon.schemas.base import BadInput, quoted
from deadreckon.streams.cluster_names import clusters_on
from deadreckon.streams.connection import Connection
from deadreckon.streams.kafka_log import KafkaLog, layout_of
from deadreckon.streams.log import Gone
from deadreckon.streams.partitions import count_of

logger = logging.getLogger(__name__)

_CLUSTERS_NAMED = 10


def listed(clusters: Sequence[str]) -> str:
    more = len(clusters) - _CLUSTERS_NAMED
    return ", ".join(map(quoted, clusters[:_CLUSTERS_NAMED])) + (f" and {more:,} more" if more > 0 else "")


async def warn_if_new(connection: Connection, cluster: str, before: int) -> None:
    """`before` is where the cluster's partition ended before we sent to it. The event is sent, so this never fails."""
    try:
        others = await _others_if_new(connection, cluster, before)
    except (BadInput, Gone) as error:
        logger.warning("cannot tell whether cluster %s was in the journal: %s", quoted(cluster), error)
        return
    if others:
        logger.warning(
            "cluster %s was NOT in the journal, so this adds it as a new cluster. Nothing changes for those that are: "
            "%s. If you meant one of them, run this again with its name as --cluster",
            quoted(cluster),
            listed(others),
        )
    elif others is not None:
        logger.warning("cluster %s was NOT in the journal, so this adds it. There is no other cluster", quoted(cluster))


async def _others_if_new(connection: Connection, cluster: str, before: int) -> list[str] | None:
    layout = layout_of(connection, await count_of(connection, connection.topic("journal")))
    own = layout.partition_of(cluster)
    others = set()
    async with KafkaLog(connection, fail_on_refusal=True) as log:
        async for name in clusters_on(log, layout, own, before):
            if name == cluster:
                return None
            others.add(name)
        for partition in set(range(layout.partitions)) - {own}:
            others |= {name async for name in clusters_on(log, layout, partition)}
    return sorted(others)

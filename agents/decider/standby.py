"""A standby checks its copy of the tables, and repairs it before it is needed.

The changelogs reach a standby in any order, so one look that misses the digest proves nothing. Two looks that miss it
by the same amount do: those rows are wrong and no checkpoint is replacing them. Rows keep arriving throughout, so a
repair leaves alone any row that changed after its look. It writes nothing to Kafka and may be cancelled at any point.
"""

import asyncio
import logging
from collections import defaultdict

from deadreckon.agents.decider.fold import Cluster, Fold
from deadreckon.agents.decider.recovery import rewind
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.schemas.stored.checkpoint import Checkpoint, ClusterCheckpoint
from deadreckon.streams.digests import RowDigests, row_hash, yielding
from deadreckon.streams.log import Gone, RowChange, batches, bounds

logger = logging.getLogger(__name__)


class Standby:
    def __init__(self, context: PartitionContext) -> None:
        self.context = context
        # By how much each cluster missed its digest at the last look.
        self.suspects: dict[str, int] = {}
        self._hopeless: dict[str, int] = {}

    async def check(self) -> None:
        context = self.context
        checkpoint = Checkpoint.decode(context.tables.checkpoint())
        if checkpoint is None or checkpoint.logic != context.logic:
            return
        digests_of: defaultdict[str, RowDigests] = defaultdict(RowDigests)
        async for name, key, value in yielding(context.tables.rows()):
            digests_of[name].record(key, value)
        earlier, self.suspects = self.suspects, {}
        for name, saved in checkpoint.clusters.items():
            miss = (int(digests_of[name].digest, 16) - int(saved.digest, 16)) % (1 << 128)
            if not miss or saved.lost or saved.origin == saved.position or self._hopeless.get(name) == miss:
                continue
            if earlier.get(name) != miss:
                self.suspects[name] = miss
            elif await self._repair(name, saved, digests_of[name]):
                context.counters.repairs += 1
                logger.warning("repaired the standby tables of cluster %r", name)
            else:
                self._hopeless[name] = miss
                logger.error("the standby tables of cluster %r are damaged, and the journal cannot repair them", name)

    async def _repair(self, name: str, saved: ClusterCheckpoint, seen: RowDigests) -> bool:
        context, cluster, fold = self.context, Cluster(name, saved), Fold(self.context.logic)
        fold.clusters[name] = cluster
        start, _ = await bounds(context.log, context.journal, context.partition)
        if not await rewind(context, cluster, start):
            return False
        try:
            async for batch in batches(
                context.log, context.journal, context.partition, cluster.position, saved.position
            ):
                for record in batch:
                    if record.key == name.encode():
                        fold.apply(record)
                        await asyncio.sleep(0)
        except Gone:
            return False
        if (model := cluster.model) is None:
            return False
        right = await context.offload(lambda: dict(model.rows()))
        rebuilt = RowDigests()
        async for _, key, value in yielding((name, key, value) for key, value in right.items()):
            rebuilt.record(key, value)
        if rebuilt.digest != saved.digest:
            return False
        patches: list[RowChange] = []
        for key in sorted({key for key, _ in seen.hashes.items() ^ rebuilt.hashes.items()}):
            current = context.tables.get(name, key)
            if seen.hashes.get(key) == (None if current is None else row_hash(key, current)):
                patches.append((name, key, right.get(key)))
        context.tables.patch(patches)
        return True

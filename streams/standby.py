"""A standby checks its copy of the tables, and repairs it before it is needed.

The changelogs reach a standby in any order, so one look that misses the digest proves nothing. Two looks that miss it
by the same amount do: those rows are wrong and no checkpoint is replacing them. Rows keep arriving throughout, so a
repair leaves alone any row that changed after its look. It writes nothing to Kafka and may be cancelled at any point.
"""

import asyncio
import logging
from collections import defaultdict

from deadreckon.streams.checkpoint import Ledger, Mark, Marker, row_hash, yielding
from deadreckon.streams.fold import Cluster, Fold
from deadreckon.streams.log import Gone, RowChange, batches, bounds
from deadreckon.streams.recovery import rewind
from deadreckon.streams.station import Station

logger = logging.getLogger(__name__)


class Standby:
    def __init__(self, station: Station) -> None:
        self.station = station
        # By how much each cluster missed its digest at the last look.
        self.suspects: dict[str, int] = {}
        self._hopeless: dict[str, int] = {}

    async def check(self) -> None:
        station = self.station
        marker = Marker.decode(station.tables.marker())
        if marker is None or marker.logic != station.logic:
            return
        ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)
        async for name, key, value in yielding(station.tables.rows()):
            ledgers[name].record(key, value)
        earlier, self.suspects = self.suspects, {}
        for name, mark in marker.clusters.items():
            miss = (int(ledgers[name].digest, 16) - int(mark.digest, 16)) % (1 << 128)
            if not miss or mark.lost or mark.origin == mark.position or self._hopeless.get(name) == miss:
                continue
            if earlier.get(name) != miss:
                self.suspects[name] = miss
            elif await self._repair(name, mark, ledgers[name]):
                station.counters.repairs += 1
                logger.warning("repaired the standby tables of cluster %r", name)
            else:
                self._hopeless[name] = miss
                logger.error("the standby tables of cluster %r are damaged, and the journal cannot repair them", name)

    async def _repair(self, name: str, mark: Mark, seen: Ledger) -> bool:
        station, cluster, fold = self.station, Cluster(name, mark), Fold(self.station.logic)
        fold.clusters[name] = cluster
        start, _ = await bounds(station.log, station.journal, station.partition)
        if not await rewind(station, cluster, start):
            return False
        try:
            async for batch in batches(
                station.log, station.journal, station.partition, cluster.position, mark.position
            ):
                for record in batch:
                    if record.key == name.encode():
                        fold.apply(record)
                        await asyncio.sleep(0)
        except Gone:
            return False
        if (model := cluster.model) is None:
            return False
        right = await station.offload(lambda: dict(model.rows()))
        rebuilt = Ledger()
        async for _, key, value in yielding((name, key, value) for key, value in right.items()):
            rebuilt.record(key, value)
        if rebuilt.digest != mark.digest:
            return False
        patches: list[RowChange] = []
        for key in sorted({key for key, _ in seen.hashes.items() ^ rebuilt.hashes.items()}):
            current = station.tables.get(name, key)
            if seen.hashes.get(key) == (None if current is None else row_hash(key, current)):
                patches.append((name, key, right.get(key)))
        station.tables.patch(patches)
        return True

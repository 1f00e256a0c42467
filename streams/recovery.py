"""Finding where each cluster of a partition can go on from: its tables, a snapshot, or its first entry.

Rows count only if they add up to their digest and the journal still has every entry after them.
"""

import logging
from collections import defaultdict
from functools import partial

from deadreckon.core.model import Model
from deadreckon.streams.checkpoint import Ledger, Mark, Marker, yielding
from deadreckon.streams.fold import Cluster, Fold
from deadreckon.streams.log import bounds
from deadreckon.streams.snapshots import Rows, Snapshot, newest_first, read_rows
from deadreckon.streams.station import Station

logger = logging.getLogger(__name__)


async def recover(station: Station) -> tuple[Fold, Snapshot | None]:
    """A fold that is ready to catch up, and the newest snapshot."""
    marker = Marker.decode(station.tables.marker())
    stored: defaultdict[str, Rows] = defaultdict(list)
    ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)
    async for name, key, value in yielding(station.tables.rows()):
        stored[name].append((key, value))
        ledgers[name].record(key, value)
    # Snapshots first: then no position that we know can be past the journal's end, unless the journal restarted.
    newest = await anext(newest_first(station.log, station.layout, station.partition), None)
    start, end = await bounds(station.log, station.journal, station.partition)

    fold = Fold(station.logic)
    known = marker
    if newest and (marker is None or marker.position < newest.marker.position <= end):
        known = newest.marker
    known = known or Marker(0, station.logic, {})
    fold.clusters = {name: Cluster(name, mark, publish_from=mark.position) for name, mark in known.clusters.items()}
    fold.gap, fold.gap_since = known.gap, known.gap_since
    if known.position > end:
        fold.lose_everything(f"the journal ends at offset {end}, but was read up to {known.position}", end)
    else:
        fold.position = max(start, known.position)
        if known.position < start:
            fold.gap, fold.gap_since = _gone(known.position, start), 0
        for name, cluster in fold.clusters.items():
            intact = ledgers[name].digest == cluster.mark.digest
            await _resume(station, cluster, stored.pop(name, []) if intact else None, start)
        fold.position = min([fold.position, *(each.position for each in fold.clusters.values() if each.model)])
    # A crash during a cluster's first checkpoint leaves rows that no marker mentions.
    for name, ledger in ledgers.items():
        if name in fold.clusters:
            fold.clusters[name].ledger = ledger
        else:
            fold.strays[name] = ledger
    return fold, newest


async def _resume(station: Station, cluster: Cluster, rows: Rows | None, start: int) -> None:
    mark = cluster.mark
    if mark.lost or mark.position < start:
        cluster.lose(mark.lost or _gone(mark.position, start), max(start, mark.position))
    elif mark.origin == mark.position:
        cluster.start_afresh(mark.origin)
    elif rows is not None:
        await _restore(station, cluster, mark, rows)
    else:
        logger.warning("the tables of cluster %r do not match their digest; rebuilding them", cluster.name)
        station.counters.rebuilds += 1
        if not await rewind(station, cluster, start):
            reason = f"its tables are damaged, and no snapshot covers the journal before offset {start}"
            cluster.lose(reason, mark.position)


async def rewind(station: Station, cluster: Cluster, start: int) -> bool:
    """Give the cluster the latest model at or before its mark that needs no tables. False if there is none."""
    mark = cluster.mark
    cluster.rewrite = True
    async for snapshot in newest_first(station.log, station.layout, station.partition):
        older = snapshot.marker.clusters.get(cluster.name)
        if snapshot.marker.position < max(start, mark.origin + 1):
            break
        if older and not older.lost and mark.origin == older.origin and start <= older.position <= mark.position:
            rows = await read_rows(station.log, station.layout, station.partition, snapshot, cluster.name)
            if rows:
                await _restore(station, cluster, older, rows)
                return True
    if mark.origin < start:
        return False
    cluster.model, cluster.position = Model(cluster.name), mark.origin
    return True


async def _restore(station: Station, cluster: Cluster, mark: Mark, rows: Rows) -> None:
    cluster.position, cluster.logic = mark.position, mark.logic
    try:
        cluster.model = await station.offload(partial(Model.restore, cluster.name, rows))
    except Exception as error:
        cluster.halt("its rows could not be read", error)


def _gone(position: int, start: int) -> str:
    return f"journal offsets {position} to {start - 1} were deleted before they were decided"

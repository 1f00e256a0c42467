"""Finding where each cluster of a partition can go on from: its tables, a snapshot, or its first entry.

Rows count only if they add up to their digest and the journal still has every entry after them.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from deadreckon.agents.decider.fold import Cluster, Fold
from deadreckon.agents.runtime.context import PartitionContext
from deadreckon.core.model import Model
from deadreckon.schemas.stored.checkpoint import Checkpoint, ClusterCheckpoint
from deadreckon.schemas.stored.rows import RowKey
from deadreckon.schemas.stored.versions import logic_numbered
from deadreckon.streams.digests import RowDigests, yielding
from deadreckon.streams.log import bounds
from deadreckon.streams.plugins import installed_plugin
from deadreckon.streams.snapshots import Rows, Snapshot, newest_first, read_rows

logger = logging.getLogger(__name__)


async def recover(context: PartitionContext) -> tuple[Fold, Snapshot | None]:
    """A fold that is ready to catch up, and the newest snapshot."""
    checkpoint = Checkpoint.decode(context.tables.checkpoint())
    stored: defaultdict[str, Rows] = defaultdict(list)
    digests_of: defaultdict[str, RowDigests] = defaultdict(RowDigests)
    async for name, key, value in yielding(context.tables.rows()):
        stored[name].append((key, value))
        digests_of[name].record(key, value)
    # Snapshots first: then no position that we know can be past the journal's end, unless the journal restarted.
    newest = await anext(newest_first(context.log, context.layout, context.partition), None)
    start, end = await bounds(context.log, context.journal, context.partition)

    fold = Fold(context.logic)
    fold.totals, fold.count_from = context.counters.activity, end
    known = checkpoint
    if newest and (checkpoint is None or checkpoint.position < newest.checkpoint.position <= end):
        known = newest.checkpoint
    known = known or Checkpoint(0, context.logic, {})
    fold.clusters = {
        name: Cluster(name, saved, publish_from=saved.position, logic=saved.logic)
        for name, saved in known.clusters.items()
    }
    fold.gap, fold.gap_since = known.gap, known.gap_since
    if known.position > end:
        fold.lose_everything(f"the journal ends at offset {end}, but was read up to {known.position}", end)
    else:
        fold.position = max(start, known.position)
        if known.position < start:
            fold.gap, fold.gap_since = _gone(known.position, start), 0
        for name, cluster in fold.clusters.items():
            intact = digests_of[name].digest == cluster.saved.digest
            await _resume(context, cluster, stored.pop(name, []) if intact else None, start, end)
            # Another release may spell an equal row differently, and a standby can only repair what it can spell.
            cluster.rewrite |= known.logic != context.logic
        fold.position = min([fold.position, *(each.position for each in fold.clusters.values() if each.model)])
    # A crash during a cluster's first checkpoint leaves rows that no checkpoint mentions.
    for name, digests in digests_of.items():
        if name in fold.clusters:
            fold.clusters[name].digests = digests
        else:
            fold.strays[name] = digests
    return fold, newest


async def _resume(context: PartitionContext, cluster: Cluster, rows: Rows | None, start: int, end: int) -> None:
    saved = cluster.saved
    if saved.lost:
        cluster.lose(saved.lost, max(start, saved.position))
    elif saved.position < start:
        if not await _skip_ahead(context, cluster, start, end):
            cluster.lose(_gone(saved.position, start), start)
    elif saved.origin == saved.position:
        cluster.start_afresh(saved.origin)
    elif rows is not None:
        await _restore(context, cluster, saved, rows)
    else:
        logger.warning("the tables of cluster %r do not match their digest; rebuilding them", cluster.name)
        context.counters.rebuilds += 1
        if not await rewind(context, cluster, start):
            reason = f"its tables are damaged, and no snapshot covers the journal before offset {start}"
            cluster.lose(reason, saved.position)


async def rewind(context: PartitionContext, cluster: Cluster, start: int) -> bool:
    """Give the cluster the latest model at or before its checkpoint that needs no tables. False if there is none."""
    saved = cluster.saved
    cluster.rewrite = True
    if found := await _from_snapshot(context, cluster, start, saved.position):
        await _restore(context, cluster, *found)
        return True
    if saved.origin < start:
        return False
    cluster.model, cluster.position = Model(cluster.name, plugins=installed_plugin), saved.origin
    return True


async def _skip_ahead(context: PartitionContext, cluster: Cluster, start: int, end: int) -> bool:
    """A zombie's checkpoint can land after its successor's, whose snapshot may reach the journal's start."""
    if found := await _from_snapshot(context, cluster, start, end):
        cluster.saved, rows = found
        cluster.publish_from, cluster.rewrite = cluster.saved.position, True
        await _restore(context, cluster, cluster.saved, rows)
    return found is not None


async def _from_snapshot(
    context: PartitionContext, cluster: Cluster, start: int, end: int
) -> tuple[ClusterCheckpoint, Rows] | None:
    """The last snapshot written that holds the cluster, whole, as it was between these offsets."""
    # One that was written earlier, yet reaches further, is a zombie's successor's only if its entries are later too.
    # Otherwise it is of a journal that has since started again.
    not_before = cluster.saved.time if cluster.saved.position < start else 0
    async for snapshot in newest_first(context.log, context.layout, context.partition):
        held = snapshot.checkpoint.clusters.get(cluster.name)
        if held is None or held.lost or held.origin != cluster.saved.origin:
            continue
        if held.position < start:
            not_before = max(not_before, held.time)
        if not start <= held.position <= end or held.time < not_before:
            continue
        if rows := await read_rows(context.log, context.layout, context.partition, snapshot, cluster.name):
            return held, rows
    return None


async def _restore(context: PartitionContext, cluster: Cluster, saved: ClusterCheckpoint, rows: Rows) -> None:
    cluster.position, cluster.logic = saved.position, saved.logic
    try:
        logic_numbered(saved.logic or 1, context.logic)
        cluster.model = await context.offload(partial(Model.restore, cluster.name, _given_away(rows), installed_plugin))
    except Exception as error:
        cluster.halt("its rows could not be read", error)


def _given_away(rows: Rows) -> Iterator[tuple[RowKey, bytes]]:
    """So that each is freed once it is decoded, and the model can use its memory."""
    yield from rows
    rows.clear()


def _gone(position: int, start: int) -> str:
    return f"journal offsets {position} to {start - 1} were deleted before they were decided"

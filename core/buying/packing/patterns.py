"""Fills many nodes at once, each with the pods that are worth most for the space that they take."""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.tables import HUGE, Ints, Tables


def fill(
    tables: Tables, offers: Ints, wanted: Ints, values: Ints, meter: Meter, *, by_tier: bool = False
) -> Sliced[Ints]:
    """By row of `offers` and by demand: the pods of one node, out of `wanted`. No further pod would fit.

    A resource weighs more as less of it is free, which steers each node to run out of all of them together.
    With `by_tier`, a lower priority gets only the space that the higher ones cannot use.
    """
    live = np.flatnonzero(wanted)
    needs, conflicts = tables.needs[live], tables.conflicts[live][:, live]
    worth = np.maximum((values[live] << 20) // max(int(values[live].max()), 1), 1)
    bulk = np.minimum((-(-needs // tables.units) << 20) // worth[:, None], 1 << 26).T.copy()
    tier_offsets = tables.tiers[live] << 50
    has_conflicts = conflicts.any()
    divisors = np.maximum(needs, 1)
    unneeded = np.where(needs > 0, 0, HUGE)
    need_columns = needs.T.copy()

    pods = np.zeros((len(offers), len(wanted)), np.int64)
    rows = np.arange(len(offers))
    free = tables.capacities[offers]
    allowed = np.minimum(tables.most[offers][:, live], wanted[live])
    yield from meter.spend(30, 4 * pods.size)
    # Each round adds a pod to every node that is still open.
    while True:
        fits = allowed > 0
        for resource, need in enumerate(need_columns):
            fits &= free[:, resource, None] >= need
        still_open = fits.any(axis=1)
        if not still_open.all():
            rows, free, allowed, fits = rows[still_open], free[still_open], allowed[still_open], fits[still_open]
        if not len(rows):
            return pods
        scores = ((1 << 31) // (free // tables.units + 2)) @ bulk // len(bulk)
        if by_tier:
            scores = (scores >> 7) + tier_offsets
        chosen = np.where(fits, scores, HUGE).argmin(axis=1)
        index = np.arange(len(rows))
        space = (free // divisors[chosen] + unneeded[chosen]).min(axis=1)
        taken = np.minimum((space + 2) // 3, allowed[index, chosen])
        pods[rows, live[chosen]] += taken
        allowed[index, chosen] -= taken
        free -= needs[chosen] * taken[:, None]
        if has_conflicts:
            allowed *= ~conflicts[chosen]
        yield from meter.spend(30 + 3 * len(bulk), fits.size * (5 + 2 * len(bulk)))

"""Fills many nodes at once, each with the pods that are worth most for the space that they take."""

import numpy as np

from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.noise import Noise
from deadreckon.core.buying.packing.tables import HUGE, Ints, PackTables

# Nodes filled together, so that the work between two charges of the meter stays within a slice.
_MOST_ROWS = 256
# From so many demands of a pod or two each, a round gives a node that is far from full so many pods more.
_MANY_DEMANDS, _RUNNERS_UP = 48, 7


def fill(
    tables: PackTables,
    offers: Ints,
    wanted: Ints,
    values: Ints,
    meter: Meter,
    *,
    by_tier: bool = False,
    noise: Noise | None = None,
    start: Ints | None = None,
) -> Sliced[Ints]:
    """By row of `offers` and by demand: the pods of one node, out of `wanted`. No further pod would fit.

    A resource weighs more as less of it is free, which steers each node to run out of all of them together.
    With `by_tier`, a lower priority gets only the space that the higher ones cannot use. With `noise`, rows of one
    offer come out differently. `start` gives each row pods to begin with.
    """
    pods = np.zeros((len(offers), len(wanted)), np.int64) if start is None else start.copy()
    for first in range(0, len(offers), _MOST_ROWS):
        rows = slice(first, first + _MOST_ROWS)
        yield from _fill_in_place(tables, offers[rows], pods[rows], wanted, values, meter, by_tier, noise)
    return pods


def _fill_in_place(
    tables: PackTables,
    offers: Ints,
    pods: Ints,
    wanted: Ints,
    values: Ints,
    meter: Meter,
    by_tier: bool,
    noise: Noise | None,
) -> Sliced[None]:
    live, resources = np.flatnonzero(wanted), len(tables.units)
    needs, conflicts = tables.needs[live], tables.conflicts[live][:, live]
    has_conflicts = bool(conflicts.any())
    divisors, unneeded = np.maximum(needs, 1), np.where(needs > 0, 0, HUGE)
    by_resource, by_counter = needs[:, :resources].T.copy(), needs[:, resources:].T > 0
    worth = np.maximum((values[live] << 20) // max(int(values[live].max()), 1), 1)
    # By resource and demand: what a pod takes for its worth.
    bulk = np.minimum((-(-by_resource // tables.units[:, None]) << 20) // worth, 1 << 26)
    is_varied = len(live) >= max(_MANY_DEMANDS, wanted.sum() // 2) and not (has_conflicts or len(by_counter) or by_tier)
    tier_offsets = tables.tiers[live] << 50

    # By row: what is free, and how many more of each demand the rules allow.
    rows, free = np.arange(len(offers)), tables.capacities[offers]
    allowed = np.minimum(tables.most[offers][:, live], wanted[live])
    if pods.any():
        free -= pods @ tables.needs
        allowed = (allowed - pods[:, live]) * ~((free[:, resources:] == 0) @ by_counter)
        if has_conflicts:
            allowed *= ~((pods[:, live] > 0) @ conflicts)
        yield from meter.spend(12, pods.size * (len(needs.T) + has_conflicts * len(live) // 2))
    emphasis, blur = np.full((len(rows), resources), 1 << 31), None
    if noise:
        emphasis >>= noise.below(4, *emphasis.shape)
        blur = 1024 + noise.below(60, *allowed.shape)
    yield from meter.spend(50, 30 * pods.size + conflicts.size)

    # Each round adds a pod to every node that is still open.
    while True:
        fits = allowed > 0
        for resource, need in enumerate(by_resource):
            fits &= free[:, resource, None] >= need
        is_open = fits.any(axis=1)
        if not is_open.all():
            rows, free, emphasis = rows[is_open], free[is_open], emphasis[is_open]
            allowed, fits = allowed[is_open], fits[is_open]
        if not len(rows):
            return
        # The lowest wins. Only the score of a pod that does not fit can overflow.
        scores = (emphasis // (free[:, :resources] // tables.units + 2)) @ bulk
        if blur is not None:
            scores = (scores >> 10) * blur[rows]
        if by_tier:
            scores = (scores >> 10) + tier_offsets
        scores = np.where(fits, scores, HUGE)
        chosen = scores.argmin(axis=1)
        index = np.arange(len(rows))
        space = (free // divisors[chosen] + unneeded[chosen]).min(axis=1)
        # Half of what fits, so that the next choice can even out the resources.
        taken = np.minimum((space + 1) // 2, allowed[index, chosen])
        pods[rows, live[chosen]] += taken
        allowed[index, chosen] -= taken
        free -= needs[chosen] * taken[:, None]
        if is_varied:
            scores[index, chosen] = HUGE
            roomy, others = _runners_up(scores, needs, free)
            pods[rows[roomy, None], live[others]] += 1
            allowed[roomy[:, None], others] -= 1
            free[roomy] -= needs[others].sum(axis=1)
            yield from meter.spend(20 + 2 * _RUNNERS_UP, scores.size * _RUNNERS_UP // 2)
        if has_conflicts:
            allowed *= ~conflicts[chosen]
        if len(by_counter):
            filled = np.argwhere((free[:, resources:] == 0) & by_counter.T[chosen])
            for row, counter in filled.tolist():
                allowed[row, by_counter[counter]] = 0
            yield from meter.spend(8 + len(filled), 8 * free.size)
        yield from meter.spend(30 + 3 * resources, fits.size * (5 + 2 * resources))


def _runners_up(scores: Ints, needs: Ints, free: Ints) -> tuple[Ints, Ints]:
    """The rows whose next best pods take at most half of what is free, and those pods' columns. Spoils `scores`."""
    index, others = np.arange(len(scores)), np.empty((len(scores), _RUNNERS_UP), np.int64)
    for place in range(_RUNNERS_UP):
        others[:, place] = best = scores.argmin(axis=1)
        last = scores[index, best]
        scores[index, best] = HUGE
    roomy = np.flatnonzero((last < HUGE) & (2 * needs[others].sum(axis=1) <= free).all(axis=1))
    return roomy, others[roomy]

"""Replaces two nodes by one that costs no more.

A plan ends well only once, but each set of pods with offers of its own, such as a zone's, leaves small nodes behind.
"""

import numpy as np

from deadreckon.core.buying.packing.limited import finish
from deadreckon.core.buying.packing.meter import Meter, Sliced
from deadreckon.core.buying.packing.plans import (
    NodeRun,
    Runs,
    cheapest_holder,
    copies_within,
    left_out,
    limits_left,
    rank,
)
from deadreckon.core.buying.packing.tables import Flags, Ints, PackTables

# Only so many runs take part: the cheapest, since those are the left-overs.
_MOST_RUNS = 24
_MOST_CHECKED = 3


def merge(tables: PackTables, plan: Runs, meter: Meter) -> Sliced[Runs]:
    left = limits_left(tables, plan)
    by_price = sorted(plan, key=lambda run: run.offer)
    waiting, done = by_price[:_MOST_RUNS], by_price[_MOST_RUNS:]
    suited = [_suited(tables, run) for run in waiting]
    for _ in range(2 * _MOST_RUNS):
        if not waiting or (len(waiting) == 1 and waiting[0].copies == 1):
            break
        found = yield from _best_partner(tables, waiting, np.array(suited), left, meter)
        if found is None:
            done.append(waiting[0])
            del waiting[0], suited[0]
            continue
        index, offer = found
        one, other = waiting[0], waiting[index]
        added = tables.uses[offer] - tables.uses[one.offer] - tables.uses[other.offer]
        copies = copies_within(left, added, min(one.copies, other.copies) if index else one.copies // 2)
        left = left - added * copies
        waiting.append(NodeRun(offer, one.pods + other.pods, copies))
        suited.append(_suited(tables, waiting[-1]))
        for each in (0, index):
            waiting[each] = waiting[each]._replace(copies=waiting[each].copies - copies)
        suited = [offers for offers, run in zip(suited, waiting, strict=True) if run.copies]
        waiting = [run for run in waiting if run.copies]
    if rank(tables, done + waiting) == rank(tables, plan):
        return plan
    # What it has saved of the limits may buy a node for pods that were left out.
    return (yield from finish(tables, done + waiting, meter)) if left_out(tables, plan).any() else done + waiting


def _suited(tables: PackTables, run: NodeRun) -> Flags:
    present = np.flatnonzero(run.pods)
    offers: Flags = np.logical_and.reduce(tables.most[:, present] >= run.pods[present], axis=1)
    return offers


def _best_partner(
    tables: PackTables, runs: Runs, suited: Flags, left: Ints, meter: Meter
) -> Sliced[tuple[int, int] | None]:
    """For the first run: the index of the run that saves most with it, and their common offer."""
    first, resources = runs[0], len(tables.units)
    loads = (np.array([run.pods for run in runs]) + first.pods) @ tables.needs[:, :resources]
    holds = suited & suited[0]
    holds[0] &= first.copies > 1
    for capacity, load in zip(tables.capacities.T[:resources], loads.T, strict=True):
        holds &= capacity >= load[:, None]
    before = tables.prices[[run.offer for run in runs]] + tables.prices[first.offer]
    # By resources alone, so the best few are checked against the other rules.
    hopes = np.where(holds.any(axis=1), before - tables.prices[holds.argmax(axis=1)], -1)
    yield from meter.spend(25 + len(runs), holds.size * (3 + resources))
    for index in np.argsort(-hopes, kind="stable")[:_MOST_CHECKED].tolist():
        if hopes[index] < 0:
            break
        other = runs[index]
        freed = tables.uses[first.offer] + tables.uses[other.offer]
        offer = cheapest_holder(tables, first.pods + other.pods, left + freed)
        yield from meter.spend(25, tables.most.size // 4)
        if offer is not None and tables.prices[offer] <= before[index]:
            return index, offer
    return None

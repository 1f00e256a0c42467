"""Chooses the nodes to buy for a set of pods, at the lowest price that it can find."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from deadreckon.core.buying.packing.greedy import build
from deadreckon.core.buying.packing.limited import within_limits
from deadreckon.core.buying.packing.merging import merge
from deadreckon.core.buying.packing.meter import SLICE, Meter, Sliced
from deadreckon.core.buying.packing.plans import left_out
from deadreckon.core.buying.packing.search import PlanSearch
from deadreckon.core.buying.packing.tables import tabulate
from deadreckon.core.buying.packing.values import costs_of, first_values
from deadreckon.schemas.pools.packing import PackProblem


@dataclass(slots=True)
class PackedNode:
    offer: int
    # Counts by the index of the demand.
    pods: dict[int, int]


def pack(problem: PackProblem, effort: int) -> Sliced[list[PackedNode]]:
    """Yields after about every 10 ms of work. At most `effort` of the yields go on improving the first answer."""
    if not problem.demands or not problem.prices:
        return []
    meter = Meter()
    tables = yield from tabulate(problem, meter)
    if not tables.counts.any():
        return []
    costs = costs_of(tables)
    values = yield from first_values(tables, costs, meter)
    plan = yield from build(tables, tables.counts, tables.left, costs, values, meter)
    is_limited = bool(left_out(tables, plan).any())
    if is_limited:
        plan = yield from within_limits(tables, plan, meter)
    plan = yield from merge(tables, plan, meter)
    if effort > 0:
        search = PlanSearch(tables, plan, meter)
        yield from islice(search.run(effort * SLICE, is_limited), effort)
        plan = yield from merge(tables, search.plan, meter)
    nodes: list[PackedNode] = []
    for run in plan:
        pods = {int(demand): int(run.pods[demand]) for demand in np.flatnonzero(run.pods)}
        nodes.extend(PackedNode(int(tables.origin[run.offer]), dict(pods)) for _ in range(run.copies))
        yield from meter.spend(len(pods) + run.copies // 2)
    return nodes


def packed(problem: PackProblem, effort: int) -> list[PackedNode]:
    """`pack`, run to its end."""
    slices = pack(problem, effort)
    try:
        while True:
            next(slices)
    except StopIteration as done:
        nodes: list[PackedNode] = done.value
        return nodes
